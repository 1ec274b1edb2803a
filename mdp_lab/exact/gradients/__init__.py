"""The exact mean and variance of policy-gradient estimates.

# Method and limits

The gradient from a state is the step's own term plus the gradient from the next state. Its square expands
into the means of the later gradient and of its product with the later advantage, and each of those solves a
linear system with the solver's certificate. The tests compare every result with a list of all the episodes of
small models, and with sampling.

- Tabular softmax: One per state of the largest set of states that lead to one another. Limit: S times that
  size up to 2^26, so at least 8,192 states.
- More weights than states, and up to 8,192 pairs: One per state, through the scores' Gram matrix.
- Any other array: One per weight. Limit: The array's own size.

A gradient's window may be up to 2,048 steps, and costs its square. A rollout may be up to 100,000 steps, on
up to 8,192 states (more for a tabular softmax where few lead to one another), and its cost is proportional.
`best_baseline` with an array of scores takes up to 8,192 pairs. `batch_mean_gradient` sums over time, for up
to 100,000 steps. Its `most_work=2 * 10**10` limits steps x outcomes x weights, where a tabular softmax counts
one weight per state. Past a limit, `ml.TooLargeError` gives the size.

# The whole return and the batch mean

The whole return needs episodes that end, since an absorbing state would add scores for ever.

In a batch mean, an episode that has ended counts as 0. An episode's own signal is part of the mean, which
shrinks the gradient by `(N - 1) / N` unless `leave_out=True`. The episodes are then not independent, so the
result describes that batch size only: `mse` and `alignment` refuse any other.

# Corrections

The `"action"` correction, the default, weights a step by its own ratio, and `"trajectory"` by the product of
the ratios so far. An estimator's own `first_weight`, such as V-trace's ratio clipped at `rho_max`, stands in
for each ratio, unless `ratio_max` says where to clip them. Training weights no other estimator, which is
`"none"`.

# Replay

`replay_gradient` describes one transition, so `mse(n)` is for a minibatch of n. Its states follow the
behaviour's `buffer_states`, or `states=`. It is scaled by the policy's total discounted visits, so that a
fresh action at the policy's own states has the true gradient as its mean. An `[S, A]` critic is used as Q, or
as A with `baseline=True`; an `[S]` critic gives the TD error.

# Entropy and lambda by state

`entropy=c` adds `c` times the gradient of the policy's entropy at every step, as the loss of A2C or PPO does.
No importance ratio weights the step's own bonus. `truth` stays the gradient of J, so the bonus shows up as
bias.

`GAE`, `VTrace` and `Retrace` take a lambda for each state, in the order of the states: a sum goes on into
state s with weight `lam[s]`, and otherwise bootstraps from the critic there. So give a low lambda to the
states where the critic is good. The same estimator runs on samples, given `ml.estimate(..., states=,
next_states=)`; your own can read `step.state` and `step.next_state`. The agents take one lambda only.
"""
