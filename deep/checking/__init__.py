"""Set networks against the truth: exactly where there is a table, and by Monte Carlo elsewhere.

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
"""
