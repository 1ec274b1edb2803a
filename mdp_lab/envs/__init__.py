"""Gymnasium, both ways. Importing this registers the zoo as `mdp_lab/<name>-v0`.

A simulator's state is what has changed since it was made (`births.py`). A `Keeper` saves and restores it. A
`Rewinder` tests that by experiment, and otherwise replays the seed and the actions.
"""

from mdp_lab.envs.model_env import MDPEnv, to_gym

__all__ = ["MDPEnv", "to_gym"]
