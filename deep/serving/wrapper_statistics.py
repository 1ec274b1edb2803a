"""Keep an agent from being used without what its environment's wrappers learned."""

from contextlib import closing

from deep.envs.learned_statistics import Learned
from deep.envs.tasks import Task
from mdp_lab.envs.births import named_layers

NORMALISER = "NormalizeObservation"


def require_normaliser(task: Task, learned: Learned) -> None:
    """Refuse an environment that lacks the normaliser behind which the agent was trained."""
    if isinstance(learned.latest().get(NORMALISER), dict):
        with closing(task.make()) as env:
            if NORMALISER not in named_layers(env):
                raise ValueError(
                    f"the agent was trained behind {NORMALISER}, which this {task.name} lacks: "
                    "pass a function that wraps it in the same way"
                )
