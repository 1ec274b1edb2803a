"""Built-in models: `zoo.make("forest", states=10)`, or `zoo.forest(states=10)`."""

from mdp_lab.zoo.catalogue import make, names
from mdp_lab.zoo.classic import baird, baird_features, blue_magenta, death_state, forest, gambler, random_walk
from mdp_lab.zoo.generated import chain, cycle, random_model
from mdp_lab.zoo.grids import corner_grid, gridworld, jump_grid, open_grid

__all__ = [
    "baird",
    "baird_features",
    "blue_magenta",
    "chain",
    "corner_grid",
    "cycle",
    "death_state",
    "forest",
    "gambler",
    "gridworld",
    "jump_grid",
    "make",
    "names",
    "open_grid",
    "random_model",
    "random_walk",
]
