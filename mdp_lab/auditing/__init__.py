"""Compare scripts, advantage functions and collectors with the definitions, and name the bug.

A function is compared with a reference that sums each estimate forwards, and shares no code with `ml.gae`.
The inputs are seeded. They cover every pattern of flags on short rollouts, gamma and lambda from 0 to 1, up
to 10,010 steps and 4,100 columns, three float types, and magnitudes from 1e-6 to 1e9. The longest are left
out, with a note, if the function is slow.

Code is accused only if it matches a known estimator on a plain input: ten on-policy steps of one episode. A
search then finds the fewest known faults, up to four, that reproduce its outputs. What they leave over is
`unknown`. The tolerance is a few roundings for each step of a sum. V-trace's advantage passes in any of its
three usual forms.

The bias of a fault is that of a stream of episodes, cut into rollouts at a random point. A fault that is not
a wrong weight in a linear recursion gets no figure. Outcomes times the time limit may be up to 10 million,
and that times the rollout up to 5 billion.
"""

import lazy_loader

# Imported on first use, so that a function's audit loads neither Gymnasium nor SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
