"""Every state that can be reached, breadth first, and the rows that leave each."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

import numpy as np

from mdp_lab.arrays import Ints
from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.simulation.clock_finding import by_time
from mdp_lab.envs.simulation.live_state import State
from mdp_lab.envs.simulation.many_times import NoClock
from mdp_lab.envs.simulation.stepper import Outcome, Situation, Stepper

OVER = -1  # In place of a situation's number.
MOST_SPLITS = 16  # Sets of times per pair, on average, before a clock is not worth having.
TWIN_PAIRS = 10_000  # At least so many pairs are tried in the states that `state=` calls the same.


class Row(NamedTuple):
    action: int
    times: int
    then: int
    observation: int
    reward: float | bytes


Rows: TypeAlias = dict[Row, float]


class Search:
    """`rows[k]` leave `situations[k]`. A row holds at `time_sets[row.times]`, if there is a clock."""

    def __init__(self, stepper: Stepper, starts: dict[Outcome, float]) -> None:
        self.stepper, self.clock = stepper, stepper.clock
        self.situations: list[Situation] = []
        self.rows: dict[int, Rows] = {}
        self.time_sets: list[Ints] = []
        self.truncates = False
        self.pairs = self.depth = self._splits = 0
        self.earliest: list[int] = []
        self._queue: list[tuple[int, int]] = []
        self._numbers: dict[Hashable, int] = {}
        self._set_numbers: dict[bytes, int] = {}
        self._twins: dict[Situation, None] = {}
        self._firsts = [one.then for one in starts if one.then]
        self.starts: defaultdict[tuple[int, int], float] = defaultdict(float)
        for start, probability in starts.items():
            self.starts[self._number(start.then, 0), start.observation] += probability

    def run(self, report: Callable[["Search"], None]) -> None:
        while self._queue:
            self.depth, number = heapq.heappop(self._queue)
            if number not in self.rows:
                self.rows[number] = self._expand(self.situations[number], self.earliest[number])
                report(self)
        self._test_twins()
        self.stepper.live.check()

    def _expand(self, here: Situation, earliest: int) -> Rows:
        rows: Rows = {}
        span = np.arange(earliest, self.clock.horizon) if self.clock else None
        for action in here.legal:
            self.pairs += 1
            if span is None:
                self._add(rows, action, 0, self.stepper.outcomes(here.state, action), earliest)
                continue
            for times, outcomes in by_time(self.stepper, here.state, action, span):
                self._splits += 1
                never_ends = times[-1] == span[-1] and any(outcome.then for outcome in outcomes)
                if never_ends or self._splits > MOST_SPLITS * self.pairs + 4 * span[-1]:
                    raise NoClock
                if (key := self._set_numbers.setdefault(times.tobytes(), len(self.time_sets))) == len(
                    self.time_sets
                ):
                    self.time_sets.append(times)
                self._add(rows, action, key, outcomes, int(times[0]))
        return rows

    def _add(self, rows: Rows, action: int, times: int, outcomes: dict[Outcome, float], time: int) -> None:
        for (then, observation, reward, truncated), probability in outcomes.items():
            row = Row(action, times, self._number(then, time + 1), observation, reward)
            rows[row] = rows.get(row, 0.0) + probability
            self.truncates |= truncated

    def _number(self, situation: Situation | None, time: int) -> int:
        if situation is None:
            return OVER
        number = self._numbers.setdefault((situation.key, situation.legal), len(self.situations))
        if number == len(self.situations):
            self.situations.append(situation)
            self.earliest.append(time + 1)
        elif self.stepper.describe and situation != self.situations[number]:
            self._twins[situation] = None
        if time < self.earliest[number]:
            self.earliest[number] = time
            heapq.heappush(self._queue, (time, number))
        return number

    def _test_twins(self) -> None:
        """States that `state=` calls the same must have the same rows: the nearest, and some far ones."""
        if not self._twins:
            return
        budget, rng = max(TWIN_PAIRS, 2 * self.pairs), self.stepper.script.rng
        last, tested = self.pairs + budget, set[Situation]()
        queue = deque(self._twins)
        while queue and self.pairs < last:
            self._twins = {}
            if (twin := queue.popleft()) not in tested:
                tested.add(twin)
                self._test(twin)
                queue.extend(self._twins)
        # What is left out may be a counter, which matters only late. So these walks never end by choice.
        last, here = self.pairs + budget, rng.choice(self._firsts)
        while queue and self.pairs < last:
            self._twins = {}
            rows = self._test(here)
            ahead = list(self._twins) or [self.situations[row.then] for row in rows if row.then != OVER]
            here = rng.choice(ahead or self._firsts)

    def _test(self, twin: Situation) -> Rows:
        number = self._numbers[twin.key, twin.legal]
        rows, known = self._expand(twin, self.earliest[number]), self.rows[number]
        if rows.keys() != known.keys() or not all(math.isclose(p, known[row]) for row, p in rows.items()):
            parts = ", ".join(self._differences(twin.state, self.situations[number].state))
            raise NoTableError(
                f"state= leaves out something that matters: it gives {twin.key!r:.200} for two states that "
                f"go on differently, and they differ in {parts}"
            )
        return rows

    def _differences(self, *states: State) -> list[str]:
        first, second = map(self.stepper.live.parts, states)
        return [path for path in first if repr(first[path]) != repr(second[path])]
