"""Tell early when a search will never end, and say why."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.simulation.counters import free_counters, walked
from mdp_lab.envs.simulation.scouting import counted_past, walks_that_hardly_meet
from mdp_lab.envs.simulation.search import Search
from mdp_lab.envs.simulation.stepper import Situation
from mdp_lab.model.columns import MAX_PAIRS

MOST_STATES = 200_000
FIRST_LOOK = 2048  # States. Each further look comes when they have doubled.
MOST_FLOATS = 10_000  # Different ones in states and observations, when most states bring their own.
DEEPEST = 16_000
COUNTABLE = 25_000  # Counting so many states costs no more than the walks do.
WALKS = 20, 50, 120  # Their lengths, which are tried in turn.
LEAVE_OUT = "if it does not matter, pass state=, a function of the environment that leaves it out"
FEWER_STARTS = "take fewer starts, as with seeds=[0]"
GO_ON = "if the states are finite, raise max_states"


class Endless(NoTableError):
    """A counter grows for ever. It `shows` if the observations or rewards depend on it."""

    def __init__(self, message: str, shows: bool = False) -> None:
        super().__init__(message)
        self.shows = shows


class GrowthWatch:
    """A limit that the user gives is the only reason to stop."""

    def __init__(self, limit: int | None) -> None:
        self.limit = self.asked = limit or MOST_STATES
        self.next_look = np.inf if limit else FIRST_LOOK
        self.is_counted = False

    def __call__(self, search: Search) -> None:
        count = len(search.situations)
        if count > self.limit:
            raise self._too_many(search, search.situations)
        if count >= self.next_look:
            self.next_look = 2 * count
            search.stepper.live.suspect_tallies([one.state for one in search.situations])
            if search.clock is None and search.stepper.describe is None:
                _refuse_counters(search)
                _refuse_logs(search)
            _refuse_continuum(search)
            if search.depth > DEEPEST:
                raise NoTableError(
                    f"new states still come {search.depth:,} steps into an episode, and "
                    f"{_widest(search, search.situations)}. Bound it; {LEAVE_OUT}; {GO_ON}"
                )
            self.limit = min(MOST_STATES, _room_beside_the_clock(search))
            if sample := self._far_too_many(search):
                _refuse_continuum(search)  # Play has shown more observations.
                raise self._too_many(search, sample)

    def _far_too_many(self, search: Search) -> list[Situation]:
        """Some states, if random play shows that the search would pass its limit."""
        if search.clock is None or self.limit > COUNTABLE:
            return next(filter(None, (walks_that_hardly_meet(search, n, self.limit) for n in WALKS)), [])
        was_counted, self.is_counted = self.is_counted, True
        return [] if was_counted else counted_past(search, self.limit)

    def _too_many(self, search: Search, sample: Sequence[Situation]) -> NoTableError:
        problem = f"it has more than {self.limit:,} states"
        if search.clock and self.limit < self.asked:
            return NoTableError(
                f"{problem}, which at {search.clock.horizon:,} times are past the limit of {MAX_PAIRS:,} "
                f"state-action pairs; {FEWER_STARTS}, or shorten its episodes"
            )
        return NoTableError(
            f"{problem}. {_widest(search, sample)}; {LEAVE_OUT}; or {FEWER_STARTS}; or, {GO_ON}"
        )


def _room_beside_the_clock(search: Search) -> int:
    """How many states a model can hold. One in which the agent can wait has a copy at each later time."""
    if search.clock is None:
        return MOST_STATES
    copies = sum(
        max([search.time_sets[row.times].size for row in rows if row.then == number], default=1)
        for number, rows in search.rows.items()
    )
    return MAX_PAIRS * len(search.rows) // (copies * len(search.stepper.menu.all))


def _widest(search: Search, situations: Sequence[Situation]) -> str:
    sample = situations[:: len(situations) // 5000 + 1]
    parts = [search.stepper.live.parts(one.state) for one in sample]
    counts = {path: len({one[path] for one in parts}) for path in parts[0]}
    return f"{max(counts, key=counts.__getitem__)} takes the most values"


def _refuse_continuum(search: Search) -> None:
    floats = {x for observation in search.stepper.observations for x in _floats(observation)}
    floats |= {x for one in search.situations for x in one.state[0] if isinstance(x, float)}
    if len(floats) > max(MOST_FLOATS, len(search.situations) / 2):
        raise NoTableError(
            f"its state seems continuous: {len(search.situations):,} states hold {len(floats):,} different "
            f"numbers, and {_widest(search, search.situations)}. deep.check can sample it instead; {GO_ON}"
        )


def _floats(observation: Any) -> Iterator[float]:
    if isinstance(observation, dict | tuple):
        for part in observation.values() if isinstance(observation, dict) else observation:
            yield from _floats(part)
    elif (array := np.asarray(observation)).dtype.kind == "f":
        yield from array.ravel()[:64].tolist()


def _refuse_counters(search: Search) -> None:
    if counters := free_counters(search, DEEPEST):
        raise Endless(
            f"{' and '.join(counters)} can grow for ever, so the states never end. Bound it, or end the "
            f"episode by it; {LEAVE_OUT}; {GO_ON}",
            any(counters.values()),
        )


def _refuse_logs(search: Search) -> None:
    """A list that only ever gets longer, and alone makes the states new."""
    parts = [search.stepper.live.parts(one.state) for one in search.situations]
    early = parts[: len(parts) // 2]
    for path in parts[0]:
        if len({one[path] for one in parts}) > len(parts) / 2 and _length(parts[-1][path]) > _length(
            parts[0][path]
        ):
            sizes = [
                len({tuple(x for p, x in one.items() if p != path) for one in some})
                for some in (parts, early)
            ]
            if sizes[0] == sizes[1] and _keeps_growing(search, path):
                raise Endless(f"{path} can grow for ever, so the states never end; {LEAVE_OUT}; {GO_ON}")


def _length(node: Any) -> int:
    return len(node[-1]) if type(node) is tuple and node and type(node[-1]) is tuple else 0


def _keeps_growing(search: Search, path: str) -> bool:
    late = walked(search.stepper, search.situations[-1], 1000)
    return _length(search.stepper.live.parts(late.state)[path]) > 100
