"""Gymnasium, both ways. Importing this registers the zoo as `mdp_lab/<name>-v0`.

# What `from_gym` reads

- FrozenLake, CliffWalking, Taxi, with their options: Read. A subclass may edit `P`.
- Taxi with a fickle passenger: Refused: `step` changes the destination behind the table's back.
- One of those with `step` or `reset` overridden: Refused.
- Time limits, checkers, episode statistics, recorders, stable-baselines3's `Monitor`: Accepted. The shortest
  limit becomes `mdp.time_limit`.
- Any other wrapper that defines `step` or `reset`: Refused. `env.unwrapped` gives the bare table.
- Another class with a toy-text `P` and `initial_state_distrib`: A copy plays 20,000 random steps, and up to
  40,000 more that the table steers to the pairs tried least. It is refused if its starts, outcomes or their
  frequencies contradict the table. This is a sample: a table too large for it is tested in part.
- Blackjack, with its options: Made from its rules.
- CartPole, MiniGrid, vector environments: Refused: there is no table.

# A simulator's state

**A simulator's state** is what has changed since it was made (`envs/births.py`), as a graph of objects. A
`Keeper` saves and restores it, and gives a hashable key. A `Rewinder` tests that by experiment, and else
replays the seed and the actions. Tabulating one (`envs/simulation/`) keeps only the part that steps read, and
gives the simulator scripted generators and a clock that holds all times at once. Each guess has an alarm, and
real play tests the result.
"""

from mdp_lab.envs.model_env import MDPEnv, to_gym

__all__ = ["MDPEnv", "to_gym"]
