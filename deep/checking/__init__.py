"""Compare networks with the truth: exactly where there is a table, and by Monte Carlo elsewhere.

# The optimiser of a sampled update

The copy takes Adam's scales from the run, but not its momentum, which belongs to earlier batches. It uses the
run's first learning rate. `agent.save` keeps no optimiser, so there the copy learns the scales afresh, and
the report says so.

# Sampling the update

The gradient is that of the actor's loss, before any clip or optimiser. If one batch's has mean m and variance
v, a batch n times as large has a cosine of about |m| / sqrt(|m|² + v / n). That is the `alignment` of exact
gradients. |m|² comes from products of different batches' gradients, so the sample's own noise is not taken
for signal.

# How much is sampled

`report.update` is sampled when it is first read or printed, for the agent as it was at the check.
`check_every` never reads it. It takes about 1,024 steps for each of the check's `states`, fewer for a large
network, in 16 blocks of batches. The intervals take the blocks to be independent.

It is `None` for replay agents, frozen policies, LQG checks and other libraries' models. It is left out, with
the reason in `report.left_out`, for asynchronous agents, where 20 batches would take over 8 times those
steps, and where fewer than 16 episodes end. For the last two, raise `states`.

# Replay agents

The `replay` lines of a report are also in `report.findings`. Averages are over the policy's discounted
visits. Without a table, the overestimation is `report.intervals["critic_mean_error"]`, which has its
interval.

- `overestimation`: The mean of critic minus truth, at the policy's actions. Where: everywhere.
- `overestimation_anywhere`: The same over all actions. If it is lower, the policy is seeking out the critic's
  mistakes. Where: tables.
- `staleness`: The RMS gap between the V of the buffer's policy and the policy's own. Where: tables,
  `naive-replay-ac`.
- `buffer_distance`, `unseen`: The total variation between the buffer's states and the visits, and the share
  of the policy's steps whose state and action the buffer lacks. Where: tables.
- `buffer_shift`, `buffer_spread`: How far the mean visited state is from the buffer's, and how wide the
  visits are, in the buffer's standard deviations. The same distribution gives 0 and 1. Where: other
  observations.
- `slope`: The error in Q's slope along the action, which is all that a pathwise actor sees. It comes from
  pairs of rollouts with shared noise, 0.1 either side of the action, and has an interval. Where: Box actions.

On an LQG system with `linear=True`, the values and slopes are exact. Without a table, neither Q* nor the
buffer's policy can be played, so `dqn` and `naive-replay-ac` are compared with their own policy's values, and
the report says so.

# VecNormalize

`VecNormalize` is accounted for: observations are normalised as in training, values are scaled back to the
environment's rewards, and the critic is compared with the values of the rewards as its clip leaves them.

- A loaded model has no statistics of its own, so pass `VecNormalize.load(path, venv)` as `env`. Forgetting
  that is an error for PPO and A2C. A saved DQN has no record of it, so unless its last two observations look
  like a raw step, the check asks for the normaliser, or for `norm_reward=False` if there was none.
- `norm_reward=False` is also how a normaliser is set for evaluation. Unless the model's last rollout settles
  it, the check asks for `deep.check(model, env, norm_reward=...)`, as it was during training.
- `use_sde=True`, vector wrappers that change a step, and policies that mix the rows of a batch or keep a
  memory are refused.

# Monte Carlo checks

- `j`, `return`, `greedy_return`: J, and the returns as logs show them.
- `critic_rmse`, `critic_mean_error`: Against the best function of the observation, weighted by discounted
  visits with no time limit.
- `mean_value`: The mean of that function.
- `hidden_spread`: The RMS distance from a state's V to that function. No critic can remove it, and it is 0 if
  nothing is hidden.
- `state_rmse`: Only where observations do not repeat: the RMSE if they hide nothing.

The best function is the mean of V over the states that look alike, as training meets them: by undiscounted
steps within the limit. So Blackjack's hidden card is no error of the critic's.

**How much is sampled.** For each of `states`, a check plays 128 episodes or 512 steps, and at least one
episode. It plays up to 8 times as much while a figure rests on fewer than about ten episodes. Returns run
past the time limit, until gamma^t is below 0.001. Each interval supposes one more sample, beyond the furthest
that it saw, so it is lopsided where rewards are rare. If no reward at all is seen, the interval is unbounded
(`null` in JSON). A reward that is too rare to appear in any episode, among others that do vary, cannot be
allowed for: raise `states`.

**Episodes must be independent.** Each copy's generators are seeded apart. A wrapper that learns, such as a
running mean, is put back before each episode. If the same seed and actions still go differently after more
episodes, as with a curriculum or levels taken in turn, there is no one value, and the figures are left out.
Noise that `reset` draws ahead, or a home-made generator that it seeds, is hidden state: it counts in
`hidden_spread` and `state_rmse`.

**Where observations repeat**, the critic minus the return is a noisy sample of its error. The product of two,
from different copies of the environment, has the squared error as its mean. Saved states serve only for the
hidden spread.

**Where they do not**, states are saved in proportion to gamma^t, and `rollouts` returns are sampled from
each. That gives `state_rmse`, which is the most that the error can be. No experiment shows that such an
observation hides nothing, so `critic_rmse` reaches down to the part of the error that neighbouring
observations share. Its estimate is `state_rmse`'s, unless the neighbours are very close.

An environment whose state cannot be saved is taken back by replaying its seed and actions. If that fails too,
or its generator is out of reach, or a rollout outlasts 20,000 steps, the figures that need it are left out
with the reason.

Only a limit in a `TimeLimit` wrapper can be run past, and only if no wrapper outside it ends the episode
there, pays for reaching it or repeats actions. Where an environment truncates by itself, the critic's own
guess stands for the rest of the return. If that is more than 1% of it, J is left out, and the critic's error
covers only the steps up to the truncation. A smaller share widens the intervals.

# Other libraries' agents

 `env` is an id, an environment, a function that makes one, an MDP or a
`DummyVecEnv`; by default it is the model's own. An id is made with its default options, and is refused if the
agent was trained on that id with others: pass a function to mean another environment. A vector of
environments that differ is checked by Monte Carlo, over all of them. DQN's policy is the greedy one, and its
critic is compared with Q*.
"""
