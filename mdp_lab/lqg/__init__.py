"""Linear dynamics, quadratic rewards and Gaussian noise: the truth for continuous actions.

# What `evaluate` and `optimal` return

- `v(s)`, `q(s, a)`, `advantage(s, a)`: For states `[..., n]` and actions `[..., m]`; the leading axes
  broadcast.
- `slope(s, a)`, `curvature`: dQ/da, and half of the second derivative, which is constant.
- `j`: The mean of V over the start states.
- `gradient`: The gradient of J, as `.gain`, `.offset` and `.log_std`, or all three in `.flat`.
- `error_bound`, `gradient_error_bound`: How far `j`, and each entry of `gradient`, can be from the truth,
  rounding included.
- `occupancy`: The discounted sum of `E[x x^T]`, with `x = (s, 1)`.
- `v_matrix`, `q_matrix`: V as a quadratic form in `(s, 1)`, and Q in `(s, 1, a)`.
- `policy`: For `optimal`: the Riccati gain, with no noise.

Values and occupancies solve discrete Lyapunov equations, and their residuals prove the bounds. If an entry
could be off by 1e-3 of its coordinates' own size, as when the state swells vastly before it fades,
`Uncertified` is raised. The optimum is SciPy's Riccati gain, improved by policy iteration until a step gains
only rounding; its bounds are for that gain. A policy under which the state grows by `1 / sqrt(gamma)` a step
or more has no finite value, and raises a `ValueError` with both rates. That also refuses growth in a
direction that costs nothing.

# The moments of GAE

Each moment is a polynomial in the state, whose coefficients solve a linear system with a verified bound
(Rump, 1983). These are refused:

- Estimators other than `GAE`, `TD`, `NStep` and `MonteCarlo`; `behaviour`, `rollout` and `scores`; and for
  the gradient, a window or `discount_visits=False`.
- A gradient under which the state grows by `gamma^(-1/3)` a step or more, since its variance needs sixth
  moments.
- A variance whose bound is above 1e-3 of its size, as `Uncertified`.
- With two action dimensions, more than 13 state dimensions for `moments`, or 7 for the gradient, as
  `TooLargeError`.

# A check's figures

- `j`, `noiseless_j`, the gains and `gain_error` are exact. `rmse`, `slope_rmse` and the overestimation
  compare with the exact Q at 4,096 points: states drawn from the policy's discounted visits, and its actions
  there. The two RMSEs have 95% intervals.
- `gradient_cosine` compares the gradient of J in `gain` and `offset` with the one that the critic's slopes
  imply. Near the optimum the true gradient vanishes, and the cosine's interval widens.
- TD3 is compared with the Q of its smoothed policy, and SAC with its soft Q. Both are exact too.
- With `normalise_observations`, or a wrapper that might alter a step, the closed forms may not hold, so the
  check falls back to Monte Carlo.

The tests compare V, Q, A and J with sampled returns, the gradient with finite differences, the variances with
Gauss-Hermite quadrature, and the Riccati gain with policy iteration.

# What `estimator_moments` returns

- `score`: `grad log pi(a | s) Q(s, a)`.
- `score_with_baseline`: `grad log pi(a | s) (Q(s, a) - V(s))`.
- `reparameterised`: `grad Q(s, mean + std * e)`.

All three have the mean `moments.mean`. It points along the gradient of J only if the states follow the
policy's discounted visits. `moments.error_bound` bounds the relative error of each variance's total.

# The noise of a linear actor

`q-ac` and `reparam-ac` keep the actor's noise at `min_std` (0.5) or above. The best gain is the same at any
noise, and the noise averages the critic's slope over a range of actions. With `min_std=0` it dies away, and
the actor follows the local errors of the ReLU critic.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
