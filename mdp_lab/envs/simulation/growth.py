"""Tell early when a search will never end, and say why."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.simulation.branching import run
from mdp_lab.envs.simulation.search import Search
from mdp_lab.envs.simulation.stepper import Outcome, Situation
from mdp_lab.model.columns import MAX_PAIRS

MOST_STATES = 200_000
FIRST_LOOK = 2048  # States. Each further look comes when they have doubled.
MOST_FLOATS = 10_000  # Different ones in states and observations, when most states bring their own.
DEEPEST = 16_000
FAR = 10**6
MEETINGS, FEW_MEETINGS = 60, 10  # Of random walks: expected at least if the states fit, and too few.
WALK_END = 10  # The states of a walk that count.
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
            if ends := _walks_that_hardly_meet(search, self.limit):
                raise self._too_many(search, ends)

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


def _walks_that_hardly_meet(search: Search, limit: int) -> list[Situation]:
    """Where random walks ended, if that shows far more than `limit` states.

    Two independent draws from n states agree with a probability of at least 1 / n, as with birthdays.
    """
    ends: dict[Hashable, Situation] = {}
    length, drawn, met = 2 * WALK_END + min((len(search.situations) - FIRST_LOOK) // 100, 100), 0, 0
    while drawn**2 / 2 < MEETINGS * limit:
        last = {one.key: one for one in list(_walk(search, length))[-WALK_END:]}
        drawn, met = drawn + len(last), met + len(last.keys() & ends.keys())
        if met > FEW_MEETINGS:
            return []
        ends |= last
    return list(ends.values())


def _walk(search: Search, length: int) -> Iterator[Situation]:
    stepper, rng = search.stepper, search.stepper.script.rng
    first = rng.randrange(len(search.situations))
    here: Situation | None = search.situations[first]
    end = search.earliest[first] + length
    for time in range(search.earliest[first], min(end, search.clock.horizon) if search.clock else end):
        if here is not None:
            yield here
            stepper.times.now = np.array([time])
            here = run(stepper.script, partial(stepper.step, here.state, rng.choice(here.legal))).outcome.then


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
    """Numbers that alone make the states new, and that go on from wherever they are put."""
    states, live = [one.state for one in search.situations], search.stepper.live
    early, counters = states[: len(states) // 2], {}
    for place in range(len(live.places)):
        values = {plain[place] for plain, _ in states}
        if all(isinstance(x, int | float | np.number) for x in values):
            is_new = values != {plain[place] for plain, _ in early}
            if is_new and (shows := _goes_on(search, place)) is not None:
                counters[place] = shows

    def rest(some: list[Any]) -> int:
        return len({(*(x for k, x in enumerate(plain) if k not in counters), heap) for plain, heap in some})

    if counters and rest(states) == rest(early):
        names = " and ".join(f"{live.places[k][0].path}.{live.places[k][1]}" for k in counters)
        raise Endless(
            f"{names} can grow for ever, so the states never end. Bound it, or end the episode by it; "
            f"{LEAVE_OUT}; {GO_ON}",
            any(counters.values()),
        )


def _goes_on(search: Search, place: int) -> bool | None:
    """None if the number is no free counter, and else whether it shows."""
    stepper, rng = search.stepper, search.stepper.script.rng
    moves, shows = set(), False
    for here in rng.choices(search.situations, k=60):
        plain, heap = here.state
        far = plain[place] + (FAR if plain[place] > 0 else -FAR)
        action = rng.choice(here.legal)
        near = run(stepper.script, partial(stepper.step, here.state, action))
        moved = (*plain[:place], far, *plain[place + 1 :]), heap
        try:
            other: Outcome = run(stepper.script, partial(stepper.step, moved, action), near.path).outcome
        except Exception:  # The simulator knows no such value.
            return None
        if near.outcome.then:
            change = other.then.state[0][place] - far if other.then else FAR
            if abs(change) > FAR / 2:
                return None
            moves.add(np.sign(change))
        shows |= near.outcome[1:3] != other[1:3]
    return shows if moves - {0} and not (shows and moves >= {-1, 1}) else None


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
    stepper, here = search.stepper, search.situations[-1]
    for _ in range(1000):
        step = partial(stepper.step, here.state, stepper.script.rng.choice(here.legal))
        here = run(stepper.script, step).outcome.then or here
    return _length(stepper.live.parts(here.state)[path]) > 100
