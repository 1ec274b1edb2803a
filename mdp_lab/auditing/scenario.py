"""The setting in which a fault's bias is computed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from mdp_lab.model.mdp import MDP

USUAL_TIME_LIMIT = 100


@dataclass(frozen=True, eq=False)
class Scenario:
    """A policy that runs on a model episode after episode, its steps cut into rollouts at a random offset.

    `model` is an MDP, a Gymnasium id, a zoo name or a file. By default the policy is uniform, the critic is
    its exact V, and the time limit is the model's own, or 100 steps if it has none.
    """

    model: "MDP | str"
    policy: ArrayLike | None = None
    critic: ArrayLike | None = None
    lam: float = 0.95
    time_limit: int | None = None
    rollout: int = 128
