"""Find the numbers of a state that can grow for ever, however deep in tuples, objects or arrays they lie."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mdp_lab.envs.object_graph import Node
from mdp_lab.envs.simulation.branching import run
from mdp_lab.envs.simulation.live_state import LiveState, State
from mdp_lab.envs.simulation.search import Search
from mdp_lab.envs.simulation.stepper import Outcome, Situation, Stepper
from mdp_lab.envs.simulation.tallies import is_number

# A part of the state, as `LiveState.parts` lists them, and a way into it.
Address: TypeAlias = tuple[int, ...]
Change: TypeAlias = Callable[[Address, Any], Any]

FAR = 10**6
SAMPLE = 256  # States in which to look for numbers that take new values.
SMALL_ARRAY = 64  # The numbers of a larger one are not read.


def free_counters(search: Search, patience: int) -> dict[str, bool]:
    """The parts with numbers that alone make the states new, and that go on from wherever they are put.

    With each, whether observations or rewards show it. One that may be a clock must last `patience` steps.
    """
    live, states = search.stepper.live, [one.state for one in search.situations]
    sample = [_numbers(live, state) for state in states[:: len(states) // SAMPLE + 1]]
    counters = {}
    for address in sorted(set(sample[0]).intersection(*sample)):
        values = [numbers[address] for numbers in sample]
        if {*values} != {*values[: len(values) // 2]} and (shows := _goes_on(search, address)) is not None:
            counters[address] = shows
    if not counters:
        return {}
    rest = [_changed(live, state, lambda at, x: 0 if at in counters else x) for state in states]
    if {*rest} != {*rest[: len(rest) // 2]}:
        return {}
    # A bare attribute that ends the episode at one exact value has been found as a clock. Others have not.
    if (inner := [at for at in counters if len(at) > 1]) and not _keep_moving(search, inner, patience):
        return {}
    paths = list(live.parts(states[0]))
    return {paths[k]: any(counters[at] for at in counters if at[0] == k) for k, *_ in counters}


def walked(stepper: Stepper, here: Situation, steps: int) -> Situation:
    """After random steps. One that would end the episode is not taken."""
    for _ in range(steps):
        step = partial(stepper.step, here.state, stepper.script.rng.choice(here.legal))
        here = run(stepper.script, step).outcome.then or here
    return here


def _keep_moving(search: Search, addresses: Collection[Address], steps: int) -> bool:
    late = [walked(search.stepper, search.situations[-1], steps)]
    for _ in range(10):
        late.append(walked(search.stepper, late[-1], 20))
    numbers = [_numbers(search.stepper.live, one.state) for one in late]
    return any(len({each.get(address) for each in numbers}) > 1 for address in addresses)


def _goes_on(search: Search, address: Address) -> bool | None:
    """None if the number is no free counter, and else whether it shows."""
    stepper, live, rng = search.stepper, search.stepper.live, search.stepper.script.rng
    moves, grows, shows = set(), False, False
    for here in rng.choices(search.situations, k=60):
        action = rng.choice(here.legal)
        near = run(stepper.script, partial(stepper.step, here.state, action))
        try:
            far, moved = _far_out(live, here.state, address)
            other: Outcome = run(stepper.script, partial(stepper.step, moved, action), near.path).outcome
        except Exception:  # The simulator knows no such value.
            return None
        if near.outcome.then:
            if other.then is None or other.then.legal != near.outcome.then.legal:
                return None
            if abs(change := _numbers(live, other.then.state).get(address, 0) - far) > FAR / 2:
                return None
            moves.add(np.sign(change))
            grows |= change * far > 0
        shows |= near.outcome[1:3] != other[1:3]
    return shows if grows and not (shows and moves >= {-1, 1}) else None


def _far_out(live: LiveState, state: State, address: Address) -> tuple[Any, State]:
    value = _numbers(live, state)[address]
    far = value + (FAR if value > 0 else -FAR)
    plain, heap = _changed(live, state, lambda at, x: far if at == address else x)
    return far, (plain, live.number_of(heap))


def _numbers(live: LiveState, state: State) -> dict[Address, Any]:
    found: dict[Address, Any] = {}
    _changed(live, state, found.setdefault)
    return found


def _changed(live: LiveState, state: State, change: Change) -> tuple[tuple[Any, ...], Hashable]:
    """Its plain part and its heap, with each number passed through `change`."""

    def plain(value: Any, at: Address) -> Any:
        if type(value) is tuple:
            return tuple(plain(part, (*at, k)) for k, part in enumerate(value))
        return change(at, value) if is_number(value) else value

    def contents(label: Any, children: Sequence[Node], at: Address) -> tuple[Any, tuple[Node, ...]]:
        match label:
            case str(dtype), shape, bytes(data) if (
                np.dtype(dtype).kind in "iuf" and np.prod(shape) <= SMALL_ARRAY
            ):
                entries = plain(tuple(np.frombuffer(data, dtype).tolist()), at)
                label = dtype, shape, np.array(entries, dtype).tobytes()
        return label, tuple(node(child, (*at, k)) for k, child in enumerate(children))

    def node(value: Node, at: Address) -> Node:
        if type(value) is not tuple:
            return plain(value, at)
        return value if type(value[0]) is str else (value[0], *contents(value[1], value[2], at))

    attributes, others = live.heaps[state[1]]
    return plain(state[0], ()), (
        tuple((k, node(value, (k,))) for k, value in attributes),
        tuple(contents(label, nodes, (k,)) for k, (label, nodes) in enumerate(others, len(state[0]))),
    )
