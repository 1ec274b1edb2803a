"""Tell in a few microseconds whether any of some objects has changed."""

from collections.abc import Iterable
from itertools import chain
from operator import is_
from typing import Any

import numpy as np

from mdp_lab.envs.kind_lookup import kind_of
from mdp_lab.envs.object_kinds import Holder, Kind

SMALL_ARRAY = 4096  # Bytes. Copying so many is quicker than comparing them in place.


class Sentry:
    """Lists, dicts and attributes must hold the very same objects, and are compared in one sweep."""

    def __init__(self, objects: Iterable[Any]) -> None:
        self.objects, self.rest, self.arrays = list(objects), [], []
        self.views: list[Any] = []
        for one in self.objects:
            kind = kind_of(one)
            assert kind is not None
            if type(one) is list:
                self.views.append(one)
            elif type(one) is dict:
                self.views += one, one.values()
            elif is_plain_holder(kind):
                self.views += vars(one), vars(one).values()
            elif type(one) is np.ndarray and one.nbytes <= SMALL_ARRAY and not one.dtype.hasobject:
                self.arrays.append(one)
            else:
                label, children = kind.split(one)
                self.rest.append((kind.has, one, label, tuple(children)))
        self.sizes, self.items = list(map(len, self.views)), list(chain.from_iterable(self.views))
        self.data = list(map(np.ndarray.tobytes, self.arrays))

    def is_quiet(self) -> bool:
        return (
            list(map(len, self.views)) == self.sizes
            and all(map(is_, chain.from_iterable(self.views), self.items))
            and (not self.arrays or list(map(np.ndarray.tobytes, self.arrays)) == self.data)
            and (not self.rest or all(has(one, label, children) for has, one, label, children in self.rest))
        )


def is_plain_holder(kind: Kind | None) -> bool:
    """Whether all that its objects hold is in their `__dict__`."""
    return type(kind) is Holder and kind.has_dict and not kind.slots
