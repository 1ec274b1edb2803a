"""Tell early when a search will never end, and say why."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.simulation.branching import run
from mdp_lab.envs.simulation.search import Search
from mdp_lab.envs.simulation.stepper import Outcome

MOST_STATES = 200_000
FIRST_LOOK = 2048  # States. Each further look comes when they have doubled.
MOST_FLOATS = 10_000  # Different ones in states and observations, when most states bring their own.
DEEPEST = 16_000
FAR = 10**6
LEAVE_OUT = "if it does not matter, pass state=, a function of the environment that leaves it out"
GO_ON = "if the states are finite, raise max_states"


class Endless(NoTableError):
    """A counter grows for ever. It `shows` if the observations or rewards depend on it."""

    def __init__(self, message: str, shows: bool = False) -> None:
        super().__init__(message)
        self.shows = shows


class GrowthWatch:
    """A limit that the user gives is the only reason to stop."""

    def __init__(self, limit: int | None) -> None:
        self.limit, self.next_look = limit or MOST_STATES, np.inf if limit else FIRST_LOOK

    def __call__(self, search: Search) -> None:
        count = len(search.situations)
        if count > self.limit:
            raise NoTableError(
                f"it has more than {self.limit:,} states. {_widest(search)}; {LEAVE_OUT}; or pass a few "
                f"seeds=; or, {GO_ON}"
            )
        if count >= self.next_look:
            self.next_look = 2 * count
            if search.clock is None and search.stepper.describe is None:
                _refuse_counters(search)
                _refuse_logs(search)
            _refuse_continuum(search)
            if search.depth > DEEPEST:
                raise NoTableError(
                    f"new states still come {search.depth:,} steps into an episode, and {_widest(search)}. "
                    f"Bound it; {LEAVE_OUT}; {GO_ON}"
                )


def _widest(search: Search) -> str:
    sample = search.situations[:: len(search.situations) // 5000 + 1]
    parts = [search.stepper.live.parts(one.state) for one in sample]
    counts = {path: len({one[path] for one in parts}) for path in parts[0]}
    return f"{max(counts, key=counts.__getitem__)} takes the most values"


def _refuse_continuum(search: Search) -> None:
    floats = {x for observation in search.stepper.observations for x in _floats(observation)}
    floats |= {x for one in search.situations for x in one.state[0] if isinstance(x, float)}
    if len(floats) > max(MOST_FLOATS, len(search.situations) / 2):
        raise NoTableError(
            f"its state seems continuous: {len(search.situations):,} states hold {len(floats):,} different "
            f"numbers, and {_widest(search)}. deep.check can sample it instead; {GO_ON}"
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
