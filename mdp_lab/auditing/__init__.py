"""Compare scripts, advantage functions and collectors with the definitions, and name the bug.

# Calling conventions

To insist on a reading of a function, declare these options of `audit`.

- `arguments`: The role of each positional parameter, from the next list. By default: From the names.
- `returns`: For each result: `advantages`, `targets` (advantages + values), `reward_to_go` (targets at lam =
  1), `weighted_advantages`, `target_errors`, or `_` to skip it. By default: Advantages, targets or both. With
  the seven arguments of `ml.gae`, or `adv` in the function's name, a lone result must be advantages, unless
  the name ends in `returns` or `targets`.
- `layout`: `T`, `TN`, `NT` (batch-major); `T1`, `TN1`, `NT1` (a trailing axis of 1). By default: By trial.
- `framework`: `numpy`, `torch`, `jax`. By default: The first that it accepts, of those already imported; then
  single numbers, or lists.
- `gamma`, `lam`, `n`, `rho_max`, `c_max`, `temperature`: A value that the function has built in. By default:
  Varied if the function takes it, and otherwise measured. A missing clip is held to 1.
- `one_episode=True`: It only ever gets one episode, so it needs no flags. By default: A function with no
  flags is an `approximation`.
- `timeout`: The most seconds to spend in it, or `None`. By default: 30, with progress on stderr every 5.

The roles in `arguments`:

- `rewards`, `values`, `next_values`: One for each step. At an episode's end, `next_values` is the value of
  its last observation.
- `last_value`, `values_and_last`: The value after the rollout: alone, or as row T of the values.
- `next_action_values`; `next_q1`, `next_q2`: Q for each next action, to be maximised; twins, to be minimised.
- `terminated`, `truncated`, `done`, `truncated_only`: Flags from `env.step`, either of them, or truncated and
  not terminated.
- `not_done`, `discounts`: 1 - done, and gamma times that. Beside `truncated`, or for one step, only
  termination counts.
- `episode_starts`, `last_done`; `starts_and_last`, `continues_and_last`: `done` one step later, and the last
  step's; both as T + 1 rows, or 1 minus that.
- `gamma`, `lam`, `n`: Numbers. A function with `n` is held to the n-step definition.
- `ratios`, `log_ratios`, `log_policy`, `log_behaviour`, `rho_max`, `c_max`: For V-trace.
- `q_values`: With ratios, for Retrace. `next_values` is then the policy's mean of the next Q.
- `next_log_probs`, `next_entropies`, `temperature`: For a soft target, whose next value gains temperature
  times the entropy.

V-trace's target is `values` plus the sum of `(gamma lam)^k c_0 ... c_(k-1) rho_k delta_k` (Espeholt et al.,
2018). Three forms of its advantage are in use, and any passes: `advantages` as in `ml.VTrace`,
`weighted_advantages` (those times the step's own rho, as in IMPALA), and `target_errors` (targets - values).

# Masks of tokens

The zeros of each role are:

- `response_mask`: Padding, or gaps such as a tool's output. Names: `response_mask`, `loss_mask`.
- `valid`; `padding`, `lengths`: Padding after the response; the same as 1 - valid, or as counts. Names:
  `mask`, `action_mask` and the like, if the code cannot take gaps. That is a caution.

Rewards are by episode or by token. Groups come from a `group_index`, a `group_size` or an axis (`layout` `NG`
or `GN`). The standard deviation may be over size or size - 1, with any epsilon up to 0.01. Groups of one
episode are not tried.

# The bias of a fault

The policy runs episode after episode, and its steps are cut into rollouts that start at a random point. A
bare model means a uniform policy, its exact V as `critic`, and the model's own time limit, or 100 steps if it
has none. Sizes are root mean squares, weighted by visits.

- `table`, `rms`: The bias, `[S, A]`, and its size.
- `action_rms`: The part that differs between a state's actions. The rest acts as a baseline and does not bend
  the gradient.
- `untrained_rms`: The size with a critic of zeros. A trace that crosses episodes adds only noise while the
  critic is exact.
- `advantage_rms`: The size of the true advantages, for scale.

Each named fault is weighed alone. For an `unknown` one, the coefficients are recovered from the function
itself. What is not a wrong weight in a linear recursion, such as a clip or a filler step, gets no figure.
Outcomes times the time limit may be up to 10 million, and that times the rollout up to 5 billion.

# The fields and options of a collector

- `observations`, `rewards`: Required. Usual short names such as `obs` work too.
- `terminated` and `truncated`, or `done`, or `episode_starts`: Required.
- `next_observations`, `actions`: Checked if present. After a termination, any next observation is right.
- `valid`: Rows where it is false are passed over, as masked filler steps should be.
- `bootstrap=`: For a collector that adds the bootstrap to a truncated step's reward: a function from an
  observation to gamma times its value.
- `ordered=`: True for a rollout, and False for a replay buffer, whose rows stand alone and need only
  `terminated`. By default the rows tell.
- `action_space=`, `model=`, `timeout=`: Actions other than `Discrete(4)`; the bias, as above; 60 seconds by
  default.

# How a function is judged

The reference sums each estimate forwards from its own step, and shares no code with `ml.gae`. The probes are
seeded. They cover:

- every pattern of flags on up to 3 steps, and on 5 steps if the function takes columns;
- gamma and lam at 0, at 1 and between; rollouts of up to 10,010 steps; up to 4,100 columns, and 256 x 512 if
  the function is vectorised;
- float64, float32, float16, mixtures, and integer rewards;
- magnitudes from 1e-6 to 1e9, zeros and ties, which show code that is not linear;
- repeated calls, and the arguments after each call.

A search then finds the fewest known faults, up to four, that reproduce the outputs. What they leave over is
`unknown`, with clues: the coefficient that is off, or the length, width, dtype or setting that it needs.

A plain input is ten on-policy steps of one episode. Code is accused only if it matches on one: at usual
settings, at lam 0, at gamma 1, or at the gamma and lam that it is measured to have.

The tolerance is a few roundings of the largest number for each step that feeds a sum, in the coarsest dtype
among inputs and outputs. float64 gets float32's allowance wherever float32 would round, because a float32
buffer inside a function does not show in its output. Terms that weigh less than 1e-7 may be dropped.

Limits:

- `correct` is evidence and not proof: a fault that needs an input unlike all the probes is missed.
- If a function raises on a whole layout or dtype but takes another, that is a note. So is a wrong shape on
  one layout, except with the seven arguments of `ml.gae`. A mask beside flags, a bootstrap or ratios is
  `undecided`.
- Longer rollouts are left out, with a note, once a call takes 0.5 s (0.1 s if the time grows faster than the
  length), or half of `timeout` has gone. Native code is stopped only when it returns to Python.

# NaN padding

`nan-leak` is masking by multiplication, which is right for all finite input. With `nan_padding=True`, which
says that your caller does pass NaN as a terminated step's next value, it is a fault.
"""

import lazy_loader

# Imported on first use, so that a function's audit loads neither Gymnasium nor SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
