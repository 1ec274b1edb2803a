"""A graph of objects as nested tuples, which can be hashed and compared, and back again.

A node is a number or a text; `(cls, label, children)`; `("constant", value)`; `("again", n)` for a second
reference to the n-th new object; or `("born", path, class name)` for one that the environment was made with.
"""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from mdp_lab.envs.kind_lookup import ATOMS, kind_of, kind_of_class
from mdp_lab.envs.object_kinds import Physics, Unsaveable
from mdp_lab.envs.special_kinds import CHANCE, FROZEN, SEALED

Node: TypeAlias = Any


class Reader:
    """Turns objects into nodes. `born` has the nodes of those that need no copy, by their id."""

    def __init__(self, born: Mapping[int, Node]) -> None:
        self.born = born
        self.seen: dict[int, tuple[int, object]] = {}  # Holding each object keeps its id from being reused.
        self.generators: list[Any] = []

    def nodes(self, values: Collection[Any]) -> tuple[Node, ...]:
        if ATOMS.issuperset(map(type, values)):
            return tuple(values)
        return tuple([value if type(value) in ATOMS else self.node(value) for value in values])

    def node(self, value: Any) -> Node:
        if (cls := type(value)) in ATOMS:
            return value
        if (key := id(value)) in self.born:
            return self.born[key]
        if key in self.seen:
            return "again", self.seen[key][0]
        if cls is tuple:  # The commonest, so it is spared the search for its kind.
            return cls, None, self.nodes(value)
        if (kind := kind_of(value)) is None:
            return "constant", value
        label, children = kind.split(value)
        if kind.mutable:
            self.seen[key] = len(self.seen), value
            if kind is CHANCE:
                self.generators.append(value)
            elif (kind is SEALED and label is None) or type(kind) is Physics:
                raise Unsaveable(f"it makes a {cls.__name__} as it runs, which cannot be copied")
        return cls, label, self.nodes(children)


class Builder:
    """Turns nodes into objects, in the order in which one `Reader` made them."""

    def __init__(self, born: Mapping[Node, Any]) -> None:
        self.born = born
        self.made: list[Any] = []
        self.generators: list[Any] = []

    def values(self, nodes: Collection[Node]) -> Collection[Any]:
        if tuple not in map(type, nodes):
            return nodes
        return [self.value(node) if type(node) is tuple else node for node in nodes]

    def value(self, node: Node) -> Any:
        if type(node) is not tuple:
            return node
        if type(cls := node[0]) is str:
            return self.born[node] if cls == "born" else self.made[node[1]] if cls == "again" else node[1]
        _, label, children = node
        kind = kind_of_class(cls)
        assert kind is not None
        if kind is FROZEN or (cls.__name__ == "ndarray" and len(label) == 4):  # The latter is a view.
            return FROZEN.make(cls, label, self.values(children))
        self.made.append(value := kind.blank(cls, label))
        if kind is CHANCE:
            self.generators.append(value)
        kind.fill(value, label, self.values(children))
        return value
