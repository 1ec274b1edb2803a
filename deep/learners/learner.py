"""What the two learners share."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

from torch import Tensor

from deep.agent import Agent
from deep.learners.optimisers import Optimisers
from deep.networks.interface import Inputs
from deep.runs.parts import Part
from deep.tape.arguments import Argument, pieces
from deep.tape.taping import Taped

Result = TypeVar("Result")


class Learner(Part):
    agent: Agent
    optimisers: Optimisers

    def apply(self, gradients: dict[str, Tensor]) -> int:
        """Make one update, from a flat gradient for each optimiser that is to step."""
        for role, gradient in gradients.items():
            self.optimisers[role].apply(gradient)
        self.agent.networks.head.constrain()
        return 1

    def tensors(self) -> list[Tensor]:
        """All that an update reads or changes, apart from the agent's networks."""
        return [tensor for optimiser in self.optimisers.values() for tensor in optimiser.state.values()]

    def metrics(self) -> dict[str, float]:
        """About the latest batch, in the environment's units of reward."""
        raise NotImplementedError

    def close(self) -> None:
        """Its recordings refer back to it, so their buffers would wait for the garbage collector."""
        for name in [name for name, value in vars(self).items() if isinstance(value, Taped)]:
            delattr(self, name)

    def _in_pieces(self, step: Taped[None], size: int, rows: Sequence[Argument]) -> None:
        """Make the step for each `size` rows in turn."""
        if self.agent.model is None:
            step.in_pieces(size, rows)
        else:
            for piece in pieces(rows, size):
                step(*self._condensed(piece))

    def _condensed(self, rows: Sequence[Argument]) -> list[Any]:
        """With each of a model's observations once. The shapes then vary from piece to piece."""
        return [self.agent.distinct(part) if isinstance(part, Inputs) else part for part in rows]


def taped(method: Callable[..., Result]) -> "cached_property[Taped[Result]]":
    """Replay a learner's method of tensors from a recording, where its agent allows. It does the same."""

    def record(learner: Learner) -> Taped[Result]:
        agent = learner.agent
        return agent.taped(
            partial(method, learner), method.__qualname__, learner.tensors, agent.tapes_updates
        )

    return cached_property(record)
