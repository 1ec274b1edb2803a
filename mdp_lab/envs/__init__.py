"""Gymnasium, both ways. Importing this registers the zoo as `mdp_lab/<name>-v0`."""

from mdp_lab.envs.model_env import MDPEnv, to_gym

__all__ = ["MDPEnv", "to_gym"]
