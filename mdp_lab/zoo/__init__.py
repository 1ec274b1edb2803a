"""Built-in models: `zoo.make("forest", states=10)`, or `zoo.forest(states=10)`.

# The models and their sources

A map is text, a list of lines or a file's name, in upper or lower case. A row ends at a new line or `/`, and
spaces or commas may part its cells. A space is never floor.

- `jump-grid`, `corner-grid`: The 5 x 5 and 4 x 4 gridworlds. Source: Sutton and Barto, example 3.5 and figure
  4.1.
- `random-walk`: Five states; `states=19, left=-1` is the long one. The last state is the end. Source: Sutton
  and Barto, examples 6.2 and 7.1.
- `gambler`: Stakes on coin flips. A stake that is too large is cut down, or with `masked=true` is illegal.
  Source: Sutton and Barto, example 4.3.
- `short-corridor`: Three cells that look alike, where the best blind policy is random. Source: Sutton and
  Barto, example 13.1.
- `forest`: Wait or cut. Source: pymdptoolbox.
- `baird`: Off-policy TD diverges with `ml.zoo.baird_features()`. Source: Baird (1995).
- `death-state`: Four states; `explicit=true` turns the discount into a fifth. Source: After Berkeley's CS
  285, lecture 6.
- `blue-magenta`: Two paths that cross, where TD and Monte Carlo disagree. Source: After the same lecture.
- `two-arms`, `matching-steps`, `equal-branches`, `three-steps`, `treadmill`, `pay-later`, `side-room`,
  `coin-loop`, `gates`, `bait`, `sine-bandit`: Small counterexamples to rules of thumb. Source: Studies.
- `token-tree`, `long-shot`, `rambler`: Prompts, tokens and a verifier; two models on which GRPO goes wrong.
  Source: Groups.
- `gridworld`: A text map: `S` start, `G` goal, `H` hole, `#` wall, `.` or `F` floor.
- `open-grid`, `chain`, `cycle`, `random-model`: Families of any size.
"""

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
