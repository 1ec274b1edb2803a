"""Estimators and gradients side by side, for one model, policy and critic.

`--sample N` plays N independent episodes and puts each sampled figure, with a 95% interval, beside the exact
one. Sampled variances are taken about the exact means. Each interval allows for one more episode, with the
largest surprise that the model can give, and is unbounded where the variance is infinite. The batch-mean,
added-back and replayed gradients get no sampled figure. Episodes that never end are cut once the discount has
faded, so they give none at gamma 1, and none for a gradient without `gamma^t`.
"""

from mdp_lab.comparison.build import compare_estimators
from mdp_lab.comparison.result import Comparison

__all__ = ["Comparison", "compare_estimators"]
