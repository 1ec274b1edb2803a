"""Show by random play, long before a search would, that a simulator has more states than some limit."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from mdp_lab.envs.simulation.branching import run
from mdp_lab.envs.simulation.search import Search
from mdp_lab.envs.simulation.stepper import Situation

MEETINGS, FEW_MEETINGS = 60, 10  # Of random walks: expected at least if the states fit, and too few.
WALK_END = 10  # The states of a walk that count.
DIVE = 200  # Steps of counting from one known state.
STEPS_PER_FIND = 4  # Past this, on average, counting gains too little on the search.


def walks_that_hardly_meet(search: Search, length: int, limit: int) -> list[Situation]:
    """Where random walks ended, if that shows far more than `limit` states.

    Two independent draws from n states agree with a probability of at least 1 / n, as with birthdays. That
    holds for any way of drawing, so the states that are known already, where walks would meet, are left out.
    """
    ends: dict[Hashable, Situation] = {}
    known, walks, drawn, met = {one.key for one in search.situations}, 0, 0, 0
    while drawn**2 / 2 < MEETINGS * limit:
        last = {one.key: one for one in list(_walk(search, length))[-WALK_END:] if one.key not in known}
        walks, drawn, met = walks + 1, drawn + len(last), met + len(last.keys() & ends.keys())
        if met > FEW_MEETINGS or walks > drawn + FEW_MEETINGS:
            return []
        ends |= last
    return list(ends.values())


def counted_past(search: Search, limit: int) -> list[Situation]:
    """More than `limit` states, if they are easy to find: depth first, from each of those not yet stepped."""
    known = {one.key: one for one in search.situations}
    edge = [number for number in range(len(search.situations)) if number not in search.rows]
    finds, steps = Counter[int](), 0

    def visit(here: Situation, time: int) -> list[tuple[Situation, int, int]]:
        """The action that has found most states comes last, and so is tried first."""
        return [(here, action, time) for action in sorted(here.legal, key=finds.__getitem__)]

    for number in search.stepper.script.rng.sample(edge, len(edge)):
        pending, last = visit(search.situations[number], search.earliest[number]), steps + DIVE
        while pending and steps < last:
            here, action, time = pending.pop()
            steps += 1
            if (then := _after(search, here, action, time)) and then.key not in known:
                known[then.key] = then
                finds[action] += 1
                pending += visit(then, time + 1)
        if len(known) > limit:
            return list(known.values())
        if steps > STEPS_PER_FIND * (finds.total() + DIVE):
            break
    return []


def _walk(search: Search, length: int) -> Iterator[Situation]:
    rng = search.stepper.script.rng
    first = rng.randrange(len(search.situations))
    here: Situation | None = search.situations[first]
    for time in range(search.earliest[first], search.earliest[first] + length):
        if here is not None:
            yield here
            here = _after(search, here, rng.choice(here.legal), time)


def _after(search: Search, here: Situation, action: int, time: int) -> Situation | None:
    if search.clock and time >= search.clock.horizon:
        return None
    search.stepper.times.now = np.array([time])
    return run(search.stepper.script, partial(search.stepper.step, here.state, action)).outcome.then
