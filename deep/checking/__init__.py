"""Compare networks with the truth: exactly where there is a table, and by Monte Carlo elsewhere.

For each of `states`, a Monte Carlo check plays 128 episodes or 512 steps, and up to 8 times as much while a
figure rests on few episodes. Returns run past the time limit, until gamma^t is below 0.001. Each interval
supposes one more sample beyond the furthest that it saw, so it is lopsided where rewards are rare, and
unbounded if none is seen.

Where observations repeat, the critic minus the return is a noisy sample of its error. The product of two,
from different copies of the environment, has the squared error as its mean. Where they do not, states are
saved in proportion to gamma^t, and `rollouts` returns are sampled from each. A state that cannot be saved is
reached by replaying its seed and actions. Where errors still differ as the distance between observations goes
to 0, that part is taken to be hidden. This needs 64 states, and observations of at most 16 numbers.

The real update is sampled when it is first read, from about 1,024 steps for each of `states`. Its intervals
take 16 blocks of batches to be independent. The copy has the run's first learning rate and Adam's scales, but
not its momentum.
"""
