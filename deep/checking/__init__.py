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
"""
