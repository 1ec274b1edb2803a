"""A short recipe for each agent: a loop, a learner and a few functions.

# Conventions of the replay agents

- SAC's densities and entropies are of the environment's action, the scale of its bounds included. The default
  target is -1 per dimension for bounds of -1 and 1, and shifts with the log of the scale. For Discrete
  actions it is a quarter of the log of the number that are legal. A dimension whose bounds are equal does not
  count.
- `agent.q_values` is the mean of the two critics, where there are two.
- The critic's loss is squared error. Huber's loss would move the fixed point away from the mean.
- A replay agent steps one environment, or each copy of a vector environment in turn. A `network=` of your own
  makes the actor and each critic; for a Box, a critic's input is the observation followed by the action.
"""
