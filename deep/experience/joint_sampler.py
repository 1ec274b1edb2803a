"""Draw the actions of several like agents in one replay."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.agent import Agent


class JointSampler:
    """`Agent.sample` for each agent, on a batch like `example` of flat observations that have no masks."""

    def __init__(self, agents: Sequence[Agent], example: NDArray[Any]) -> None:
        self.agents = list(agents)
        self._scalers = [agent.standardiser for agent in agents if agent.standardiser]
        samplings = [agent.sampling for agent in agents]
        self._replay = samplings[0].together(samplings, agents[0].stored_inputs(example))
        if self._replay is not None:
            self._seen, self._actions = self._replay.inputs[0].numpy(), self._replay.result.numpy()

    def serves(self, agents: Sequence[Agent]) -> bool:
        return agents == self.agents and not (self._replay and self._replay.is_stale)

    def __call__(self, seen: NDArray[Any]) -> NDArray[Any]:
        """[agents, batch, ...] -> [agents, batch, ...]"""
        if self._replay is None:
            return np.array([agent.sample(own) for agent, own in zip(self.agents, seen, strict=True)])
        # Like agents all have a scaler, or none has.
        self._seen[:] = [scale(own) for scale, own in zip(self._scalers, seen, strict=False)] or seen
        self._replay.play()
        return np.array(self._actions)
