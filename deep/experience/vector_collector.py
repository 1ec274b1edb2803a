"""Gather experience from a vector environment, with its filler steps left out."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.envs.learned_statistics import NORMALISER, Statistics
from deep.envs.simulators import Outcomes
from deep.envs.vector_normalisers import VectorNormaliser
from deep.envs.vector_simulators import VectorSimulators
from deep.experience.batches import Steps
from deep.experience.collectors import Collector, Plan, Tally
from mdp_lab.arrays import Bools


class VectorCollector(Collector):
    """Batches are [T]: each copy's real steps in turn. Every real step is in exactly one batch.

    A copy cannot be held still while another is reset, so copies take unequal numbers of steps.
    """

    _waiting: tuple[tuple[NDArray[Any], ...], Bools] | None
    _known: Statistics  # The normaliser's, when it was last asked.

    @property
    def inexact(self) -> str:
        return f"the episodes of {self.task.name} start afresh: a vector environment's state is not saved"

    @property
    def hides_last_masks(self) -> bool:
        return self.vector.hides_last_masks

    def follow(self, plan: Plan) -> Steps:
        """For a plan of one step, that of every copy which is not being reset."""
        real = ~self.vector.filler
        (row,) = self._rows(plan)
        return self.tally.add(Steps(*row).with_copies(self._copies).rows(real), self.n_envs)

    def rollout(self, steps: int) -> Steps:
        """`steps` real steps for each copy, on average. Those of the last round that do not fit wait."""
        rows, real = ([], []) if self._waiting is None else ([self._waiting[0]], [self._waiting[1]])
        missing = steps * self.n_envs - int(np.count_nonzero(real))
        while missing > 0:
            real.append(~self.vector.filler)
            rows.append(self._advance(self.agent.sample(*self.position)))
            missing -= int(np.count_nonzero(real[-1]))
        self._waiting = None
        if missing:
            waits = real[-1] & (real[-1][::-1].cumsum()[::-1] <= -missing)
            self._waiting, real[-1] = (rows[-1], waits), real[-1] & ~waits
        return self.tally.add(
            self._end_to_end(rows, real).with_copies(np.array(real).T.nonzero()[0]), self.n_envs
        )

    def episodes(self) -> Steps:
        """One whole episode of every copy. Those that end early play on unseen, so all are then reset."""
        batch = super().episodes()
        self.position = self.vector.reset()
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self._share_statistics()
        self._reseed()

    def close(self) -> None:
        learned = self.agent.learned
        try:
            if learned.latest == self._statistics:
                learned.latest = self._known.copy
                if not sys.exception():  # The copies may be dead, or in the middle of a step.
                    learned.latest = self._statistics().copy
        finally:
            self.vector.close()

    def _statistics(self) -> Statistics:
        self._known = self._normaliser.statistics()
        return self._known

    def _share_statistics(self) -> None:
        """The normaliser goes on from what the agent has learned, and the agent keeps what it learns next."""
        self._normaliser, learned = VectorNormaliser(self.vector.env), self.agent.learned
        if isinstance((known := learned.latest()).get(NORMALISER), dict):
            if self._normaliser.count != 1:
                raise ValueError(
                    f"the agent was trained behind one {NORMALISER}, "
                    f"but the vector environment {self.task.name} has {self._normaliser.count}"
                )
            self._normaliser.restore(known)
        if self._normaliser.count:
            self._statistics()
            learned.latest = self._statistics

    def _start(self) -> None:
        self.vector, self._copies = VectorSimulators(self.task), np.arange(self.n_envs)
        try:
            self._share_statistics()
            self._reseed()
        except BaseException:
            self.close()
            raise

    def _reseed(self) -> None:
        self.tally, self.position = Tally(self.n_envs), self.vector.reset(int(self.rng.integers(2**30)))
        self._waiting = None

    def _step_copies(self, actions: NDArray[Any], active: Bools | None) -> Outcomes:
        return self.vector.step(actions)
