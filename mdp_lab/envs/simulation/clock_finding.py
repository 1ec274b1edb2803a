"""Play a little, to learn what the state holds, and whether part of it is a clock."""

import heapq
import operator
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mdp_lab.arrays import Ints
from mdp_lab.envs.simulation.branching import Unfollowable, run
from mdp_lab.envs.simulation.live_state import State
from mdp_lab.envs.simulation.many_times import NoClock, Timed
from mdp_lab.envs.simulation.stepper import Clock, Outcome, Situation, Stepper
from mdp_lab.envs.simulation.surroundings import UNREACHED

WANDER_STEPS, WANDER_EPISODE = 200, 50
HORIZONS = 64, 1024, 16_384, 131_072  # Each is tried in turn.
SHORTEST_HORIZON = 8  # Below it, stepping at every time costs little.
MOST_SPLITS = 2_000


def wander(stepper: Stepper, starts: Sequence[Situation]) -> list[tuple[State, State]]:
    """Random steps, as the states before and after. Each is taken twice, and must come out the same."""
    script, moves = stepper.script, []
    here: Situation | None = None
    for count in range(WANDER_STEPS):
        if here is None or count % WANDER_EPISODE == 0:
            here = script.rng.choice(starts)
        step = partial(stepper.step, here.state, script.rng.choice(here.legal))
        first = run(script, step)
        if run(script, step, first.path) != first:
            raise Unfollowable(f"the same state, action and draws gave two results, so {UNREACHED}")
        if first.outcome.then:
            moves.append((here.state, first.outcome.then.state))
        here = first.outcome.then
    return moves


def find_clock(
    stepper: Stepper, starts: Sequence[Situation], moves: Sequence[tuple[State, State]]
) -> Clock | None:
    """The attributes that every move advanced alike, if at some time they end every episode."""
    start, rates = starts[0], {}
    for place, value in enumerate(start.state[0]):
        pairs = [(before[0][place], after[0][place]) for before, after in moves]
        if all(type(x) is int for pair in pairs for x in (*pair, value)):
            steps = {after - before for before, after in pairs}
            if len(steps) == 1 and 0 not in steps and all(one.state[0][place] == value for one in starts):
                rates[place] = steps.pop()
    if not rates or not all(_is_described(stepper, start, place, rate) for place, rate in rates.items()):
        return None

    def clock(horizon: int) -> Clock:
        values = {
            k: start.state[0][k] + rate * np.arange(horizon).astype(object) for k, rate in rates.items()
        }
        hands = {place: Timed(stepper.times, value) for place, value in values.items()}
        return Clock(
            [(k, hand, hand.apply(operator.add, rates[k]).values) for k, hand in hands.items()], horizon
        )

    for longest in HORIZONS:
        stepper.clock = clock(longest)
        ends = [_first_end(stepper, start.state, action, longest) for action in start.legal]
        stepper.clock = None
        if max(ends) < longest:
            return clock(max(ends) + 1) if max(ends) >= SHORTEST_HORIZON else None
    return None


def by_time(
    stepper: Stepper, state: State, action: int, times: Ints
) -> Iterator[tuple[Ints, dict[Outcome, float]]]:
    """The outcomes for each set of times that the simulator does not tell apart, earliest first."""
    waiting = [(0, times)]
    while waiting:
        stepper.times.now, stepper.times.later = heapq.heappop(waiting)[1], []
        outcomes = stepper.outcomes(state, action)
        for later in stepper.times.later:
            heapq.heappush(waiting, (later[0], later))
        yield stepper.times.now, outcomes


def _first_end(stepper: Stepper, state: State, action: int, longest: int) -> int:
    for count, (times, outcomes) in enumerate(by_time(stepper, state, action, np.arange(longest))):
        if not any(outcome.then for outcome in outcomes):
            return int(times[0])
        if count > MOST_SPLITS:
            raise NoClock
    return longest


def _is_described(stepper: Stepper, start: Situation, place: int, rate: int) -> bool:
    """Whether the user's `state=` holds the whole clock. If not, the search must show whether it matters."""
    if stepper.describe is None:
        return True
    seen = set()
    for time in range(HORIZONS[0]):
        stepper.live.restore(start.state)
        stepper.live.put(place, start.state[0][place] + rate * time)
        seen.add(stepper.description())
    return len(seen) == HORIZONS[0]
