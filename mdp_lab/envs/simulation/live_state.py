"""The part of a simulator's state that its steps can read, saved and restored quickly.

Three guesses keep it small, and each has an alarm that raises `Revised`, after which the search begins again.
An object that the simulator was made with is taken not to change, and has a sentry. An attribute is taken
never to be read before it is written, and has a tripwire; or else only to be added to, as a `Tally`.
Most steps change only numbers, and copy nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from itertools import compress
from operator import is_not
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mdp_lab.envs.births import Original, named_layers, walk
from mdp_lab.envs.gym_internals import FIXED_NAMES
from mdp_lab.envs.kind_lookup import ATOMS, kind_of
from mdp_lab.envs.object_graph import Builder, Node, Reader
from mdp_lab.envs.object_kinds import Holder, Unsaveable
from mdp_lab.envs.simulation.branching import Unfollowable
from mdp_lab.envs.simulation.lazy_draws import CONTINUOUS, Draw
from mdp_lab.envs.simulation.many_times import NoClock, Timed
from mdp_lab.envs.simulation.sentry import Sentry, is_plain_holder
from mdp_lab.envs.simulation.surroundings import Surroundings
from mdp_lab.envs.simulation.tallies import Tally, holds_only_numbers, is_number
from mdp_lab.envs.simulation.tripwires import Revised, Tripwires
from mdp_lab.envs.special_kinds import CHANCE, SEALED

# The attributes that are numbers or tuples of numbers, and the number of all the rest, which is the "heap".
State: TypeAlias = tuple[tuple[Any, ...], int]

ABSENT, IN_HEAP = object(), object()
WATCHED = 400  # Items of the objects that are taken not to change, compared per step.


class LiveState:
    """`places` has the attributes of the changing objects that the simulator was made with."""

    def __init__(self, env: gym.Env[Any, Any], outside: Surroundings, cleanup: ExitStack) -> None:
        self.outside, self._wires = outside, Tripwires(cleanup)
        self._roots = named_layers(env) | outside.roots
        self._is_tally: dict[tuple[Node, str], bool] = {}
        found = list(walk(self._roots, opaque=gym.Space))
        self._born = {id(one.value): one.name for one in found if one.kind is not CHANCE}
        self._values = {one.name: one.value for one in found}
        for spec in (x for one in found for x in one.children if isinstance(x, EnvSpec)):  # It has no hash.
            self._values[self._born.setdefault(id(spec), ("born", id(spec)))] = spec
        self._originals = [one for one in found if one.kind.mutable and _holds_state(one, outside)]
        self._moving = [one for one in self._originals if _moves_from_the_start(one)]
        self._sentry = Sentry(())
        holders = [one.value for one in self._originals if hasattr(one.value, "__dict__")]
        self._fixed = [(one, name, vars(one)[name]) for one in holders for name in FIXED_NAMES & {*vars(one)}]
        cleanup.callback(self._leave)

    def begin(self) -> None:
        """Lay out the state by what is known now. Earlier states are void."""
        self.put_back()
        moving = {id(one) for one in self._moving}
        self._holders = [one for one in self._moving if is_plain_holder(one.kind)]
        self._others = [one for one in self._moving if not any(one is held for held in self._holders)]
        for one in self._holders:
            self._wires.read_attributes(one.value)
        reader = _LiveReader(self._born, self.outside.stand_ins, vars)
        self._birth = [(one, reader.nodes(one.children)) for one in self._moving]
        known = [(one, self._wires.is_read[type(one.value)]) for one in self._holders]
        read = [(one, name) for one, names in known for name in names if names[name]]
        self.places = [(one, name) for one, name in read if not self._is_tally.get((one.name, name))]
        self._tallies = [
            (vars(one.value), name, Tally(frozenset({partial(self._matters, one.name, name)})))
            for one, name in read
            if self._is_tally.get((one.name, name))
        ]
        self._slots = [(vars(one.value), name) for one, name in self.places]
        self._known = [(vars(one.value), names.keys(), one.value) for one, names in known]
        still = [one for one in self._originals if id(one) not in moving]
        sizes = np.array([_size(one) for one in still])
        is_near = (sizes < WATCHED) & (np.cumsum(np.where(sizes < WATCHED, sizes, 0)) < WATCHED)
        self._near, self._far = (Sentry(one.value for one in compress(still, x)) for x in (is_near, ~is_near))
        self._still, self._patience, self._steps = still, 1 + int(sizes[~is_near].sum()) // WATCHED, 0
        self.heaps: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._heap, self._wires.has_tripped = -1, False

    def suspect_tallies(self, states: Sequence[State]) -> None:
        """Take what changes among these states for a tally, unless it has proved to be none."""
        heaps = [dict(self.heaps[number][0]) for number in {heap for _, heap in states}]
        changing, known = {one.name for one in self._others}, len(self._is_tally)
        for k, (one, name) in enumerate(self.places):
            values = {plain[k] for plain, _ in states if plain[k] is not IN_HEAP}
            values |= {heap[k] for heap in heaps if k in heap}
            if len(values) > 1 or values & changing:
                self._is_tally.setdefault((one.name, name), True)
        if len(self._is_tally) > known:
            raise Revised

    def blame_tallies(self) -> None:
        """After an error, which compiled code may have raised because it was given a `Tally`."""
        if self._tallies:
            self._tallies[0][2].absorb(*(tally for *_, tally in self._tallies)).trip()

    def put_back(self, scripted: bool = False) -> None:
        """As the simulator was made, with real generators or with stand-ins."""
        self._heap = -1
        builder = Builder(self._values)
        for one, nodes in self._birth if scripted else ():
            one.kind.fill(one.value, one.label, builder.values(nodes))
        for one in () if scripted else self._moving:
            one.kind.fill(one.value, one.label, one.children)
        for holder, name, value in self._fixed:
            vars(holder)[name] = value

    def check_quickly(self) -> None:
        """After every step. Large objects are looked at only now and then, so that time stays linear."""
        self._steps += 1
        if self._wires.has_tripped or not self._near.is_quiet():
            self.check()
        if self._steps % self._patience == 0 or self._steps & (self._steps - 1) == 0:
            self.check()
        self.outside.check_variables()

    def save(self) -> State:
        self.check_quickly()
        for held, names, holder in self._known:
            if not held.keys() <= names:
                known = set(names)
                if not self._wires.read_attributes(holder).keys() <= known:
                    raise Revised
        for held, name, tally in self._tallies:
            if not is_number(value := held.get(name)):  # Only reset may make a container.
                tally.first = copy(value) if self._heap < 0 and self._is_private(value) else tally.trip()
        values = [held.get(name, ABSENT) for held, name in self._slots]
        if self._heap >= 0 and self._sentry.is_quiet():
            plain = list(self._plain)
            for index in compress(range(len(values)), map(is_not, values, self._restored)):
                if plain[index] is IN_HEAP or not _is_plain(values[index]):
                    break
                plain[index] = values[index]
            else:
                return tuple(plain), self._heap
        plain = [value if _is_plain(value) else IN_HEAP for value in values]
        reader = _LiveReader(self._born, self.outside.stand_ins, self._wires.read_attributes)
        try:
            heap = (
                tuple([(k, reader.node(values[k])) for k, value in enumerate(plain) if value is IN_HEAP]),
                tuple([reader.contents(one) for one in self._others]),
            )
        except RecursionError:
            raise Unsaveable("its objects are nested too deeply") from None
        return tuple(plain), self.number_of(heap)

    def number_of(self, heap: Node) -> int:
        if (number := self._numbers.setdefault(heap, len(self.heaps))) == len(self.heaps):
            self.heaps.append(heap)
        return number

    def restore(self, state: State) -> None:
        plain, heap = state
        if heap != self._heap or not self._sentry.is_quiet():
            builder, (attributes, others) = Builder(self._values), self.heaps[heap]
            self._built = [(index, builder.value(node)) for index, node in attributes]
            for one, (label, nodes) in zip(self._others, others, strict=True):
                one.kind.fill(one.value, label, builder.values(nodes))
            self._heap, self._sentry = heap, Sentry([*builder.made, *(one.value for one in self._others)])
        self._plain, self._restored = plain, list(plain)
        for index, value in self._built:
            self._restored[index] = value
        for held, _, _ in self._known:
            held.clear()
        for (held, name), value in zip(self._slots, self._restored, strict=True):
            if value is not ABSENT:
                held[name] = value
        for held, name, tally in self._tallies:
            held[name] = tally

    def take(self, index: int) -> Any:
        """The value at one place, which is then as it was restored."""
        held, name = self._slots[index]
        value, held[name] = held.get(name), self._restored[index]
        return value

    def put(self, index: int, value: Any) -> None:
        held, name = self._slots[index]
        held[name] = value

    def check(self) -> None:
        """Raise `Revised` if an object has changed that was taken not to."""
        if not (self._near.is_quiet() and self._far.is_quiet()):
            for one in self._still:
                if not one.kind.has(one.value, one.label, one.children):
                    if one.kind is SEALED:
                        raise Unsaveable(f"{one.path} changes, and cannot be put back")
                    self._moving.append(one)
                    self._wires.has_tripped = True
            self._near, self._far = Sentry(self._near.objects), Sentry(self._far.objects)
        if self._wires.has_tripped:
            raise Revised

    def parts(self, state: State) -> dict[str, Any]:
        """Each part of a state, by its path."""
        attributes, others = self.heaps[state[1]]
        values = dict(enumerate(state[0])) | dict(attributes)
        named = {f"{one.path}.{name}": values[k] for k, (one, name) in enumerate(self.places)}
        return named | {one.path: content for one, content in zip(self._others, others, strict=True)}

    def _matters(self, holder: Node, name: str) -> None:
        self._is_tally[holder, name], self._wires.has_tripped = False, True

    def _is_private(self, value: Any) -> bool:
        """Whether it is a container of numbers that has no second name, by which it could be read."""
        held = (child for one in walk(self._roots, opaque=gym.Space) for child in one.children)
        return holds_only_numbers(value) and sum(child is value for child in held) == 1

    def _leave(self) -> None:
        self._moving = [
            one for one in self._originals if not one.kind.has(one.value, one.label, one.children)
        ]
        self.put_back()


class _LiveReader(Reader):
    """Reads any generator as its stand-in, and of an object's attributes only those that `select` gives."""

    def __init__(
        self, born: dict[int, Node], stand_ins: dict[type, Any], select: Callable[[Any], dict[str, Any]]
    ) -> None:
        super().__init__(born)
        self.stand_ins, self.select = stand_ins, select

    def node(self, value: Any) -> Node:
        if (cls := type(value)) in self.stand_ins:
            return "constant", self.stand_ins[cls]
        if cls is Draw:
            raise Unfollowable(CONTINUOUS)
        if cls is Tally:
            value.trip()
        if cls is Timed:
            raise NoClock
        if (key := id(value)) not in self.born and key not in self.seen:
            if is_plain_holder(kind := kind_of(value)):
                self.seen[key], held = (len(self.seen), value), self.select(value)
                return cls, tuple(held), self.nodes(held.values())
            if kind is CHANCE:
                raise Unfollowable(f"it makes a {cls.__module__}.{cls.__name__}, which cannot be reached")
        return super().node(value)

    def contents(self, one: Original) -> tuple[Any, tuple[Node, ...]]:
        label, children = one.kind.split(one.value)
        return label, self.nodes(children)


def _is_plain(value: Any) -> bool:
    return type(value) in ATOMS or value is ABSENT or (type(value) is tuple and all(map(_is_plain, value)))


def _size(one: Original) -> int:
    if one.kind is SEALED:
        return 10 * WATCHED
    extra = 16 + one.value.nbytes // 500 if isinstance(one.value, np.ndarray) else 1
    return extra + len(one.children) * (2 if isinstance(one.kind, Holder) else 1)


def _holds_state(one: Original, outside: Surroundings) -> bool:
    """A cache in a class or a module outlives every state. The test against real steps holds it to that."""
    is_cache = "cache" in one.path.lower() and one.path.startswith(tuple(outside.roots))
    is_compiled_function = one.kind is SEALED and callable(one.value)
    return not (one.kind is CHANCE or isinstance(one.value, gym.Space) or is_cache or is_compiled_function)


def _moves_from_the_start(one: Original) -> bool:
    """A wrapper may keep a log that changes in place, which can be a tally only among the `places`."""
    return isinstance(one.value, gym.Wrapper) or _has_generator(one.children)


def _has_generator(children: Iterable[Any]) -> bool:
    found = ((child, kind_of(child)) for child in children if type(child) not in ATOMS)
    return any(
        kind is CHANCE or (kind and not kind.mutable and _has_generator(kind.split(child)[1]))
        for child, kind in found
    )
