"""Tabulate a simulator through `reset` and `step` alone. `tabulation.py` tells the whole story.

# Random draws

NumPy's `Generator` and `RandomState` and Python's `Random` are followed wherever they are held:
`self.np_random`, a nested object, a module, the global `random` and `np.random`, or a space's `sample()`.

- **Discrete draws:** `integers`, `choice`, `shuffle`, `permutation`, `binomial`, `multinomial`, `poisson`,
  `geometric`, `negative_binomial`, `hypergeometric`, and Python's `randint`, `choices`, `sample` and the
  like.
- **Uniform, normal and exponential draws** may be scaled, shifted, rounded and compared with thresholds, as
  in `int(6 * u)`, `np.searchsorted` and Gymnasium's `categorical_sample`. Any other use is continuous noise,
  and is refused.
- **Rejection loops**, such as drawing until a cell is free, are summed exactly. Experiments first show that a
  failed try leaves no trace, for as many tries as have a probability above 1e-12. An unbounded count is cut
  below 1e-17. A loop that gives up sooner, as in MiniGrid's Dynamic-Obstacles, is refused.

One step may fall in up to 30,000 ways. If `reset` has more, or is continuous, the starts come from seeds 0 to
199. Values stay exact, but J is over those starts, and `mdp.j_over` says so.

# The state

The state is every attribute that some step reads before it writes it, in the environment, its wrappers and
all that they hold. What is kept only for drawing, such as the last action, drops out. So do statistics:
numbers, and lists, dicts, arrays or plain dataclasses of them, that steps add to but never compare, convert
or show. A stand-in with no value proves that they do not matter. The state may hold what a player cannot
know, such as the order of a deck that `reset` shuffled.

With `state=`, states that get the same answer are merged. The merged states are stepped too, and the function
is refused if they go on differently. That covers all of them if they are few, and otherwise the nearest and
some long walks.

# Clocks

A clock is a whole-number attribute that every step advances alike. It is replaced by a number that holds all
times at once, so a state is stepped only once for each set of times that your code tells apart. If the time
goes into the observation or into other state, or is kept in an object that `reset` makes, every state is
stepped at every time.

# Arguments

- `state=lambda env: ...`: The environment reads more than matters, such as a step counter that it prints.
  Return numbers, text, arrays or tuples.
- `seeds=range(20)`: You want only the starts that these seeds give.
- `mask_actions=True`: `info["action_mask"]` says what is legal. A method `action_masks()` is always obeyed.
- `max_states=`: There are more than 200,000 states, not counting a clock's copies. It also turns off the
  early refusals.

Other keywords go to `gym.make`, or to your function. The command takes all of them with `-o`. `MultiDiscrete`
and `MultiBinary` actions are numbered in order, and `mdp.action_names` shows each.
"""
