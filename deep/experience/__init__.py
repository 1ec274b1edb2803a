"""Collectors and the replay buffer.

# Vector environments

All three autoreset modes serve. In the default one, the step after an episode's end only resets that copy.
Such a step is never trained on or counted. A rollout goes on until it has `n_envs * rollout` real steps, and
the few of its last round that do not fit open the next batch. `reinforce` and `batch-ac` take one episode
from each copy, and reset them all.

# Models with observations

The network runs once for each distinct observation and mask. An oracle critic and a frozen table of
probabilities are by state, so they may know more than the networks do. Experience for `deep.fit` holds
states, as `ml.sample_rollout` gives it. `agent.act` needs no mask where the observation tells which actions
are legal.

# Pictures in replay

The replay buffer stores each frame once. A step of 4 x 84 x 84 takes about 7.3 KB if the four are a sliding
stack, and 29 KB if all are new. The test of whether `buffer` fits in memory assumes the latter.
"""
