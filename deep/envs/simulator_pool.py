"""Synchronous workers: environments in several processes, stepped in lockstep."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.envs.learned_statistics import Statistics
from deep.envs.processes import Workers
from deep.envs.simulators import Outcomes, Position, Simulators
from deep.envs.tasks import Task
from mdp_lab.arrays import Bools
from mdp_lab.envs.object_kinds import Unsaveable


class SimulatorPool:
    """`Simulators`, dealt out among processes. The results do not depend on how many there are."""

    def __init__(self, task: Task, seeds: Sequence[int], workers: int) -> None:
        if workers > len(seeds):
            raise ValueError(
                f"workers={workers} is more than the {len(seeds)} environments that there are to step"
            )
        edges = [len(seeds) * index // workers for index in range(workers + 1)]
        self.shares = [slice(*pair) for pair in pairwise(edges)]
        self.workers = Workers(
            [partial(Simulators, task, seeds[share], share.start) for share in self.shares],
            [seeds[share.start] for share in self.shares],
        )

    def reset(self, statistics: Statistics | None = None) -> Position:
        return Position(*_joined(self.workers.call("reset", [(statistics,)] * len(self.shares))))

    def statistics(self) -> Statistics:
        self.workers.request(0, "statistics")
        return dict(self.workers.receive(0))

    def step(self, actions: NDArray[Any], active: Bools | None = None) -> Outcomes:
        arguments = [(actions[share], None if active is None else active[share]) for share in self.shares]
        return Outcomes(*_joined(self.workers.call("step", arguments)))

    def snapshots(self) -> list[Any]:
        return list(chain.from_iterable(self.workers.call("snapshots")))

    def restore(self, snapshots: Sequence[Any]) -> Position | Unsaveable:
        replies = self.workers.call("restore", [(snapshots[share],) for share in self.shares])
        refusals = [reply for reply in replies if isinstance(reply, Unsaveable)]
        return refusals[0] if refusals else Position(*_joined(replies))

    def close(self) -> None:
        self.workers.close()


def _joined(replies: Sequence[Any]) -> list[Any]:
    return [None if parts[0] is None else np.concatenate(parts) for parts in zip(*replies, strict=True)]
