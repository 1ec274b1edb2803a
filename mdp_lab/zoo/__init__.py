"""Built-in models: `zoo.make("forest", states=10)`, or `zoo.forest(states=10)`."""

from mdp_lab.zoo.catalogue import make, names
from mdp_lab.zoo.classic import (
    baird,
    baird_features,
    blue_magenta,
    death_state,
    forest,
    gambler,
    random_walk,
    short_corridor,
)
from mdp_lab.zoo.counterexamples import (
    equal_branches,
    matching_steps,
    pay_later,
    side_room,
    sine_actions,
    sine_bandit,
    three_steps,
    treadmill,
    two_arms,
)
from mdp_lab.zoo.generated import chain, cycle, random_model
from mdp_lab.zoo.grids import corner_grid, gridworld, jump_grid, open_grid
from mdp_lab.zoo.token_trees import long_shot, rambler, token_tree

__all__ = [
    "baird",
    "baird_features",
    "blue_magenta",
    "chain",
    "corner_grid",
    "cycle",
    "death_state",
    "equal_branches",
    "forest",
    "gambler",
    "gridworld",
    "jump_grid",
    "long_shot",
    "make",
    "matching_steps",
    "names",
    "open_grid",
    "pay_later",
    "rambler",
    "random_model",
    "random_walk",
    "short_corridor",
    "side_room",
    "sine_actions",
    "sine_bandit",
    "three_steps",
    "token_tree",
    "treadmill",
    "two_arms",
]
