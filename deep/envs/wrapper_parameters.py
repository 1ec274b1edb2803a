"""Tell a wrapper's parameters from what it learned, where one object holds both.

Restoring the object brings back the old parameters too. So a value that the wrapper is now made with, and was
not before, is a new parameter, and is put back.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from mdp_lab.envs.births import Birth, Original
from mdp_lab.envs.object_kinds import Holder, Pairs

# By path, then by name, key or index. As text, NaN equals NaN.
MadeWith: TypeAlias = dict[str, dict[str, str]]

PLAIN = bool, int, float, str
LARGEST = 256  # Objects, and children of each. More than that are a table or a log.


def made_with(birth: Birth, layer: str) -> MadeWith:
    """The plain values that the layer's small objects began with, the shallowest first."""
    return {
        one.path: {key: repr(x) for key, _, x in _entries(one) if type(x) in PLAIN}
        for one in _small(birth, layer)[:LARGEST]
    }


def keep_new_parameters(birth: Birth, layer: str, before: MadeWith) -> None:
    """After a restore into `birth`'s environment, of a layer that was made with `before`."""
    edits = {
        one.path: {
            key: x for key, _, x in _entries(one) if type(x) in PLAIN and before[one.path].get(key) != repr(x)
        }
        for one in _small(birth, layer)
        if one.path in before
    }
    for one in _small(Birth(birth.env), layer) if any(edits.values()) else ():
        if edited := edits.get(one.path):
            children = list(one.children)
            for key, index, child in _entries(one):
                children[index] = edited.get(key, child)
            one.kind.fill(one.value, one.label, children)


def _small(birth: Birth, layer: str) -> list[Original]:
    held = (one for one in birth.originals.values() if one.layer == layer and one.kind.mutable)
    return [one for one in held if 0 < len(one.children) <= LARGEST]


def _entries(one: Original) -> Iterator[tuple[str, int, Any]]:
    """Each child's name, key or index, its place among the children, and itself."""
    first, keys = 0, list[Any](range(len(one.children)))
    if isinstance(one.kind, Holder):
        keys = list(one.label)
    elif isinstance(one.kind, Pairs):
        first, keys = one.label, list(one.children[: one.label])
    for index, key in enumerate(keys, first):
        yield repr(key), index, one.children[index]
