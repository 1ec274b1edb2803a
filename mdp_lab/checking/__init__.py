"""A policy and a critic, compared with the truth.

# The report

`report.policy` is `[S, A]`, `report.critic` is `[S]` or `[S, A]`, and `report.truth` is what `ml.evaluate`
returns. `report.draw(axes)` draws onto three matplotlib Axes of your own.

Every check returns a `CheckReport`, whose `kind` is `"exact"`, `"monte-carlo"` or `"lqg"`. Each kind has
`diagnosis`, `j`, `rmse`, `faults`, `intervals`, `findings`, `notes`, `left_out` and `plot(path)`.
`report.to_json()` has those figures, `kind`, `model`, `gamma`, `time_limit`, `should_equal` (what the critic
is compared with) and `"version": 2`, and beside them the figures and tables of its own kind. Only an exact
check looks for faults.

# The diagnosis

An exact check gives the first of these that holds. They are rules of thumb on exact figures.

- `critic-fault`: The critic sits at a known fault's values. Advice: The fix for that fault.
- `optimal`: J is within 5% of the optimum. Advice: None.
- `hidden-state`: No policy of the observation that a search finds closes a fifth of the gap to the optimum.
  Advice: Add to the observation.
- `collapsed`: It takes its likeliest action 90% of the time, and the better ones under 2%. Advice: An entropy
  bonus, and smaller steps.
- `rare-reward`: It meets the optimum's kind of reward under 5% as often as the optimum, and less than once a
  batch. Advice: If a random policy does better, a mask or an entropy bonus. Else larger batches, or shaping.
- `critic-lag`: The critic's error is half the size of the values, or turns the mean gradient to a cosine
  under 0.8. If it has settled and hidden state turns the gradient, that is `hidden-state`. Advice: A faster
  critic.
- `noisy-batches`: A batch's variance is over 3 times its squared mean. Advice: The batch at which they are
  equal, `gradient_error.episodes_needed`.
- `too-random`: Its greedy policy is optimal. This comes straight after `hidden-state` once J is 80% of the
  way from a random policy's. Advice: Act deterministically.
- `learning`: None of these. Advice: Train for longer.

Where a random policy meets the reward in under one batch in ten, and nothing else pays, `collapsed`,
`rare-reward` and `noisy-batches` all give PPO the same advice: batches 4 times as large, `anneal`, and raw
advantages with a faint entropy bonus. Until a reward is met the advantages are only noise, and standardising
them makes the policy drift.

# Hidden state and clocks

Where states look alike, the report keeps apart:

- `rmse`: The critic's distance from the best function of the observation: the mean of V over the states that
  look alike, weighted by undiscounted steps within the limit, as training meets them.
- `hidden_spread`: The RMS distance from a state's V to that function. No critic can remove it.
- `lag`: The distance from the fixed point of the critic's own target (`resting`). A target that bootstraps
  settles away from the best function, so only this counts as lag, or as a fault.
- `optimal_j`: The optimum of a policy that sees the state: an upper bound.
- `blind_j`: The highest J that a local search finds among policies of the observation: a lower bound on the
  best of them.

If the clock is part of the task (`mdp.has_clock`), true values end when time runs out. Most agents bootstrap
there. That shows in `rmse`, but `lag` is from the nearer of the two fixed points, with the bootstrap and
without.

With hidden state or a clock, the faults tried are `truncation-as-termination`, `termination-ignored`,
`clipped-rewards` and `wrong-gamma`. A Q critic or a soft one then has no `lag` and no faults.

# Naming a fault

The time-limit faults are tried with lambda 0, 0.9, 0.95, 1 and the estimator's own. A fault is named only if
all of these hold:

- The critic is at least 10 times closer to the fault's values than to the truth, and than those values are to
  0.
- A half-trained critic does not explain it better. That is any mixture of the truth, a constant and the error
  that TD learning removes last. On a model of three states or fewer this says nothing, so the factor is 40.
- The critic is closer to them than to any of the first 500 sweeps of sound updates from 0.
- If the critic is within 5% of the truth, the factor is 400.

# Limits

A part of the report is left out when:

- The best lambda: states x outcomes is above 2 x 10^7 (with narrow `scores`, their width stands for the
  states), or the scores do not fit in memory. The gradient's noise then comes from random projections, with a
  95% interval in `gradient_error.noise_range`.
- The gradient's error: there are over 3 million outcomes. The cosine has no such limit.
- Faults, with hidden state or a clock: there are over 50,000 outcomes.
- Time-limit faults with lambda above 0: limit x states x outcomes is above 2 x 10^9.
- The advantages and the gradient: the policy never chooses between a better and a worse action, as when it is
  deterministic.
- Greedy or optimal J: it diverges, which takes gamma = 1.

# Functions

Each function takes one observation, which is the state's index unless the model has others. A policy of two
arguments is also given the mask of legal actions. The policy returns probabilities, a categorical
distribution or the one action that it always takes. The critic returns V or a row of Q, or is `critic(state,
action)`. NumPy, torch and JAX outputs all serve, with or without a batch axis of 1. A function is refused if
a second call gives another result, as when it samples an action, keeps a memory or uses dropout.

# Known faults

- `truncation-as-termination`: takes the value after a time limit to be 0.
- `truncation-bootstraps-from-reset`: at a time limit, uses the next episode's first state.
- `truncation-bootstraps-from-current`: at a time limit, uses the state that the step left.
- `termination-ignored`: bootstraps through the end of an episode.
- `termination-bootstraps-from-reset`: at the end of an episode, uses the next one's first state.
- `wrong-gamma`: uses another discount, which the report gives.
- `clipped-rewards`: sees rewards clipped to [-1, 1], or only their sign.
- `entropy-missing`: lacks the entropy, though there is a `temperature`.
- `optimal-values`: takes a maximum over next actions, which is right only for Q-learning.
"""
