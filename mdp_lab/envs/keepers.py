"""Save an environment's state, wrappers included, and put it back into the same copy or another.

A snapshot is what has changed since the environment was made, and what differs between its copies. The
objects that it was made with are changed in place, so whatever refers to them still does. The rest are built
anew, with their aliases. (`copy.deepcopy` and pickle quietly give a fresh Box2D or MuJoCo environment.)

A snapshot is a guess until `mdp_lab.envs.rewinding` has tested it.
"""

import gc
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from mdp_lab.envs.births import Birth, Original, named_layers, walk
from mdp_lab.envs.kind_lookup import ATOMS, DESCRIPTIONS
from mdp_lab.envs.object_graph import Builder, Node, Reader
from mdp_lab.envs.object_kinds import Holder, Unsaveable
from mdp_lab.envs.special_kinds import CHANCE, SEALED

_ABSENT = object()


@runtime_checkable
class SavesItself(Protocol):
    """An environment or a wrapper that says what its own state is."""

    def get_state(self) -> Any: ...

    def set_state(self, state: Any, /) -> object: ...


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`key` is the state without `positions`, those of its random generators. It can be hashed.

    Each entry of the key is an object's name, a label and nodes. For attributes, the label is their names.
    """

    key: tuple[tuple[Node, Any, tuple[Node, ...]], ...]
    positions: Sequence[Any]


class Keeper:
    """Saves and restores one copy. Its snapshots fit every copy whose birth went into `common`.

    With `own`, a layer's `get_state` and `set_state` stand in for its attributes. `only` names the layers to
    keep, if not all. With `leave_shared`, what all the copies hold is left alone, but for generators.

    >>> env = gym.make("CartPole-v1")
    >>> keeper = Keeper(Birth(env))
    >>> _ = env.reset(seed=0)
    >>> snapshot = keeper.save()
    >>> first = env.step(1)[0]
    >>> keeper.restore(snapshot)
    >>> bool((env.step(1)[0] == first).all())
    True
    """

    def __init__(
        self,
        birth: Birth,
        common: "Common | None" = None,
        own: bool = True,
        only: Collection[str] | None = None,
        leave_shared: bool = False,
    ) -> None:
        common = common or Common([birth])
        self.env = birth.env
        layers = {name: layer for name, layer in birth.layers.items() if only is None or name in only}
        self._own = {name: one for name, one in layers.items() if own and isinstance(one, SavesItself)}
        known = [one for name, one in birth.originals.items() if name in common.names]
        known = [one for one in known if one.layer not in self._own or one.path == one.layer]
        self._values = {one.name: one.value for one in known}
        self._names = {id(one.value): one.name for one in known}
        kept = [one for one in known if one.layer in layers and one.layer not in self._own]
        if leave_shared:
            kept = [one for one in kept if one.kind is CHANCE or one.name not in common.shared]
        self.asks_layers, self._contents = bool(self._own), common.contents
        self._originals = {one.name: one for one in kept}
        self._generators = [one.value for one in kept if one.kind is CHANCE]
        self.blind_spots = [one.path for one in kept if one.kind is SEALED and one.label is None]
        self._holders = [
            (one, one.kind, *_steady(one, common)) for one in kept if isinstance(one.kind, Holder)
        ]
        rest = [one for one in kept if not isinstance(one.kind, Holder) and one.kind is not CHANCE]
        self._varied = [one for one in rest if one.name not in common.contents]
        self._watch = _Watch([one for one in rest if one.name in common.contents and one.kind.mutable])

    def save(self) -> Snapshot:
        reader = Reader(self._names)
        key: list[tuple[Node, Any, tuple[Node, ...]]] = []
        try:
            for original, kind, steady, nodes in self._holders:
                held, names, changes = kind.read(original.value), [], []
                for name in [name for name, value in held.items() if steady.get(name, _ABSENT) is not value]:
                    node, was = reader.node(held[name]), nodes.get(name, _ABSENT)
                    if type(node) is not type(was) or node != was:
                        names.append(name)
                        changes.append(node)
                if not steady.keys() <= held.keys():  # Names with no node have been deleted.
                    names += [name for name in steady if name not in held]
                if names:
                    key.append((original.name, tuple(names), tuple(changes)))
            for original in (*self._varied, *self._watch.changed()):
                label, children = original.kind.split(original.value)
                if original.kind is SEALED:
                    raise Unsaveable(f"{original.path} changes, and cannot be put back")
                if (content := (label, reader.nodes(children))) != self._contents.get(original.name):
                    key.append((original.name, *content))
            for name, layer in self._own.items():
                key.append((name, None, reader.nodes([layer.get_state(), vars(layer).get("_np_random")])))
        except RecursionError:
            raise Unsaveable("its objects are nested too deeply") from None
        return Snapshot(tuple(key), [CHANCE.position(one) for one in self._generators + reader.generators])

    def restore(self, snapshot: Snapshot) -> None:
        builder = Builder(self._values)
        changes = {name: (label, builder.values(nodes)) for name, label, nodes in snapshot.key}
        for generator, position in zip(
            self._generators + builder.generators, snapshot.positions, strict=True
        ):
            CHANCE.move(generator, position)
        for original in self._watch.changed():
            if original.kind is SEALED:
                raise Unsaveable(f"{original.path} changes, and cannot be put back")
            if original.name not in changes:
                original.kind.fill(original.value, original.label, original.children)
        for original, kind, steady, _ in self._holders:
            attributes = steady.copy()
            if original.name in changes:
                names, values = changes.pop(original.name)
                attributes.update(zip(names, values, strict=False))
                for name in names[len(values) :]:
                    del attributes[name]
            kind.write(original.value, attributes)
        for name, layer in self._own.items():
            state, generator = changes.pop(name)[1]
            layer.set_state(state)
            vars(layer)["_np_random"] = generator
        for name, (label, values) in changes.items():
            self._originals[name].kind.fill(self._values[name], label, values)


class Common:
    """What some copies of an environment were all made with: objects, whole contents, and attributes."""

    def __init__(self, births: Sequence[Birth]) -> None:
        first, *others = (birth.originals for birth in births)
        self.names = {name for name in first if all(name in other for other in others)}
        self.shared = {name for name in self.names if others and others[-1][name].value is first[name].value}
        self.contents: dict[Node, tuple[Any, tuple[Node, ...]]] = {}
        self.attributes: dict[Node, dict[str, Node]] = {}
        for name in filter(self.names.__contains__, first):
            one, twins = first[name], [other[name] for other in others]
            if isinstance(one.kind, Holder):
                agreed = dict(zip(one.label, one.nodes, strict=True))
                for twin in twins:
                    theirs = dict(zip(twin.label, twin.nodes, strict=True))
                    agreed = {key: x for key, x in agreed.items() if _same(x, theirs.get(key, _ABSENT))}
                self.attributes[name] = agreed
            elif all(twin.label == one.label and _same(one.nodes, twin.nodes) for twin in twins):
                self.contents[name] = one.label, one.nodes


def generators(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """Every random generator that the environment holds now, however deeply, by its path."""
    return {one.path: one.value for one in walk(named_layers(env)) if one.kind is CHANCE}


def reseed(env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
    """Give every generator that the environment holds a new future, and change nothing else."""
    for generator in generators(env).values():
        CHANCE.seed(generator, int(rng.integers(2**63)))


def _same(node: Node, other: Node) -> bool:
    """Each copy keeps its own description, which need not be comparable."""
    if type(node) is tuple and type(other) is tuple and node[:1] == other[:1] == ("constant",):
        return type(node[1]) is type(other[1]) and (isinstance(node[1], DESCRIPTIONS) or node == other)
    return bool(node == other or (node != node and other != other))


def _steady(original: Original, common: Common) -> tuple[dict[str, Any], dict[str, Node]]:
    """The attributes that every copy was made with: this copy's values, and their nodes."""
    nodes = common.attributes[original.name]
    return {
        name: x for name, x in zip(original.label, original.children, strict=True) if name in nodes
    }, nodes


class _Watch:
    """Finds the objects that are not as they were made. A table's many lists are compared in one go."""

    def __init__(self, originals: list[Original]) -> None:
        self.originals = originals
        self._group([one for one in originals if type(one.value) in (list, dict)])

    def changed(self) -> list[Original]:
        if not self._is_quiet():
            self._group([one for one in self.quiet if one.kind.has(one.value, one.label, one.children)], True)
        return [one for one in self.single if not one.kind.has(one.value, one.label, one.children)]

    def _is_quiet(self) -> bool:
        if self.live is None:
            return False
        held = gc.get_referents(*self.nested)
        return (
            len(held) == len(self.held) and all(map(is_, held, self.held)) and _equal(self.live, self.copies)
        )

    def _group(self, quiet: list[Original], checked: bool = False) -> None:
        names = {one.name for one in quiet}
        self.quiet, self.single = quiet, [one for one in self.originals if one.name not in names]
        self.live = [one.value for one in quiet] if checked else None
        if checked:
            self.copies = [one.value.copy() for one in quiet]
            self.nested = [one.value for one in quiet if not ATOMS.issuperset(map(type, one.children))]
            self.held = gc.get_referents(*self.nested)


def _equal(live: list[Any], copies: list[Any]) -> bool:
    try:
        return live == copies
    except (ValueError, RuntimeError):  # An array has taken a number's place.
        return False
