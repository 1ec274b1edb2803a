"""Estimators and gradients side by side, for one model, policy and critic.

Sampled variances are taken about the exact means. Each interval allows for one more episode, with the largest
surprise that the model can give. Episodes that never end are cut once the discount has faded.
"""

from mdp_lab.comparison.build import compare_estimators
from mdp_lab.comparison.result import Comparison

__all__ = ["Comparison", "compare_estimators"]
