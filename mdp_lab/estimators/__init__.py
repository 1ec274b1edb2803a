"""Each estimator described once, its name as text, and the scans that run it on samples.

# What `moments` returns

- `mean`, `variance`: Of one estimate. A variance that diverges is `inf`.
- `truth`, `bias`: The true A (Q for Retrace), and `mean - truth`.
- `action_bias`: The bias, minus its mean over the policy's actions.
- `mse(n)`: `bias^2 + variance / n`.
- `weights`, `summary()`: The policy's discounted visits, and the root mean squares under them.

# Targets and rollouts

- `target_moments` describes what the critic is regressed on: `critic(s)` plus the advantage, or V-trace's own
  target, which weights the first step too. For a Q critic it is `[S, A]`, against Q.
- With `rollout=T`, the step is equally likely to be any of a rollout's T, and bootstraps at the last. For a
  step with exactly k left, use a window of k.
- `behaviour` chooses every action after the first. It must be able to take each action that the policy takes.

# Your own estimator

A step's terms must depend on that step alone. Each use tests this, by calling your methods again on the same
steps, shuffled, alone and among made-up ones. An estimator that standardises over its batch, keeps state or
draws random numbers is refused.

- A different first step: `first(step)`.
- A different first step in the critic's target: `target(step)`.
- A weight on the step's term in the gradient, as V-trace's `rho`: `first_weight(step)`, at least 0, from
  `ratio` and `value` only. Training and the exact gradients both apply it.
- A sum of at most n steps: an attribute `window = n`.
- A Q critic, and an estimate of Q: `q_critic = True`.

# Limits of an estimator

- A window or a rollout: 100,000 steps; the cost grows with each step.
- A comparison's gradients: They need a solve for each state. Past 2,048 states that lead to one another they
  are left out, and past 1,024 so are the best lambda and n (sooner with a long `rollout`), unless `--patient`
  or `patient=True`.
- `--sample`: 200,000,000 steps in all.
- A fixed point with features, or with a mishandled limit and targets of more than one step: `S x A x k` up to
  2^26, where k counts the features or the table's entries.
- A fixed point of your own estimator: `c` must be linear in the critic, and `w` independent of it.

A request past a size limit raises `ml.TooLargeError`, a `ValueError` that gives the size.

# Absorbing states

Only a terminated row ends an episode. After an absorbing state it goes on for ever, and the critic's value
there counts. At gamma 1 that value stays in `GAE(1)`'s sum of TD errors, though not in `MonteCarlo()`.
"""
