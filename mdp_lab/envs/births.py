"""Every object that an environment holds just after it is made, and what was in each."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym

from mdp_lab.envs.gym_internals import layers
from mdp_lab.envs.kind_lookup import ATOMS, kind_of
from mdp_lab.envs.object_graph import Node, Reader
from mdp_lab.envs.object_kinds import Holder, Kind, Pairs, Parts

LONG_TUPLE = 64  # A longer one is known by its place, like a list, so that no snapshot reads it again.


@dataclass(slots=True)
class Original:
    """An object as it was. `name` is its node, which is the same in every copy of the environment."""

    name: Node
    value: Any
    kind: Kind
    label: Any
    children: tuple[Any, ...]
    nodes: tuple[Node, ...] = ()

    @property
    def path(self) -> str:
        """Such as `Battle.units[0]`."""
        return str(self.name[1])

    @property
    def layer(self) -> str:
        return self.path.partition(".")[0]


class Birth:
    """Take it before the first reset. What is equal in the birth `like` is held in memory only once.

    Taking it only notes what each object holds. Paths and nodes, which cost far more, wait for a first use.
    """

    def __init__(self, env: gym.Env[Any, Any], like: "Birth | None" = None) -> None:
        self.env, self.layers = env, named_layers(env)
        self._labels: dict[Any, Any] = like._labels if like else {}
        self._held: dict[int, Any] = {}  # A copy of a list or a dict, and else a label and children.
        level: list[Any] = list(self.layers.values())
        while level:
            below: list[Any] = []
            for value in level:
                if (cls := type(value)) is tuple:
                    below += value
                elif id(value) in self._held:
                    continue
                elif cls is list or cls is dict:
                    self._held[id(value)] = value.copy()
                    below += value if cls is list else (*value, *value.values())
                elif kind := kind_of(value):
                    label, children = kind.split(value)
                    self._held[id(value)] = self._labels.setdefault(label, label), tuple(children)
                    below += children
            level = [value for value in below if type(value) not in ATOMS]

    @cached_property
    def originals(self) -> dict[Node, Original]:
        found = {original.name: original for original in walk(self.layers, split=self._as_it_was)}
        reader = Reader({id(original.value): name for name, original in found.items()})
        for original in found.values():
            original.nodes = reader.nodes(original.children)
        return found

    def _as_it_was(self, kind: Kind, value: Any) -> Parts:
        held = value if type(value) is tuple else self._held[id(value)]
        return kind.split(held) if type(value) in (tuple, list, dict) else held


def births_of(envs: Sequence[gym.Env[Any, Any]]) -> list[Birth]:
    first = Birth(envs[0])
    return [first, *(Birth(env, first) for env in envs[1:])]


def named_layers(env: gym.Env[Any, Any]) -> dict[str, gym.Env[Any, Any]]:
    """From the inside out, by class, so that a further wrapper renames none."""
    found, counts = {}, Counter[str]()
    for layer in reversed(list(layers(env))):
        counts[name := type(layer).__name__] += 1
        found[name if counts[name] == 1 else f"{name}#{counts[name]}"] = layer
    return found


def walk(
    roots: dict[str, Any],
    opaque: type | tuple[type, ...] = (),
    split: Callable[[Kind, Any], Parts] = lambda kind, value: kind.split(value),
) -> Iterator[Original]:
    """Each object that can change and is reached from `roots`, by its shortest path, not through `opaque`."""
    queue, seen = list(roots.items()), set()
    for path, value in queue:
        if type(value) in ATOMS or id(value) in seen or (kind := kind_of(value)) is None:
            continue
        seen.add(id(value))
        label, children = split(kind, value)
        if kind.mutable or len(children) > LONG_TUPLE:
            yield Original(("born", path, type(value).__name__), value, kind, label, tuple(children))
        if not (
            isinstance(value, opaque) or ATOMS.issuperset(map(type, children)) or all(map(_is_row, children))
        ):
            steps = zip(_steps(kind, label, children), children, strict=True)
            queue += [(path + step, child) for step, child in steps if type(child) not in ATOMS]


def _is_row(value: Any) -> bool:
    """A short tuple of numbers, of which a table has thousands. There is nothing to find in one."""
    return type(value) is tuple and len(value) <= LONG_TUPLE and ATOMS.issuperset(map(type, value))


def _steps(kind: Kind, label: Any, children: Collection[Any]) -> list[str]:
    if isinstance(kind, Holder):
        return [f".{name}" for name in label]
    steps = [f"[{index}]" for index in range(len(children))]
    if isinstance(kind, Pairs):
        for index, key in zip(range(label), children, strict=False):
            steps[label + index] = f"[{key!r}]" if type(key) is str else f"[{index}]"
            steps[index] = f"[key {index}]"
        steps[2 * label :] = [".default_factory"] * (len(children) - 2 * label)
    return steps
