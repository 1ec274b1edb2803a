"""What the agent sees in each state. Gymnasium is imported only once a space is needed."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_lab.arrays import Ints, is_labelled, read_only
from mdp_lab.model.labelled import by_label
from mdp_lab.model.naming import Axis
from mdp_lab.validation import shown

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(frozen=True, eq=False)
class ObservationTable:
    """State s shows `distinct[ids[s]]`, so two states look alike if their `ids` are equal.

    Each observation is stored once, however many states show it. Indexing by state gives a copy.

    >>> seen = ObservationTable.of([7, 7, 2])
    >>> seen[1], seen.ids.tolist(), seen.distinct, seen.space
    (7, [0, 0, 1], (7, 2), Discrete(8))
    """

    distinct: Sequence[Any]
    ids: Ints
    space: "Space[Any]"

    @classmethod
    def of(cls, observations: Iterable[Any], space: "Space[Any] | None" = None) -> "ObservationTable":
        """From one observation per state, which a generator may give. The space defaults to one that fits."""
        from mdp_lab.model.observation_spaces import fitted, space_for

        given, ids = _numbered(observations)
        space = space_for(given) if space is None else copy.deepcopy(space)

        def members() -> Iterator[Any]:
            for number, observation in enumerate(given):
                given[number] = None  # So that the two lists together hold each picture once.
                try:
                    yield fitted(observation, space)
                except (ValueError, TypeError, LookupError, OverflowError):
                    raise ValueError(
                        f"the observation of state {np.argmax(ids == number)}, {shown(observation)}, "
                        f"does not fit {space}"
                    ) from None

        distinct, merged = _numbered(members())  # Two may have become one in the space's own types.
        return cls(tuple(distinct), read_only(merged[ids]), space)

    @classmethod
    def of_states(cls, n_states: int) -> "ObservationTable":
        """Each state shows its own index."""
        from gymnasium.spaces import Discrete

        return cls(range(n_states), read_only(np.arange(n_states, dtype=np.int32)), Discrete(n_states))

    def take(self, states: Ints) -> "ObservationTable":
        """The table for a new model, whose state k looks like `states[k]` here."""
        used, ids = _numbered(self.ids[states].tolist())
        return ObservationTable(tuple(self.distinct[k] for k in used), read_only(ids), self.space)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, state: int | np.integer[Any]) -> Any:
        return copy.deepcopy(self.distinct[self.ids[state]])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ObservationTable)
            and self.space == other.space
            and np.array_equal(self.ids, other.ids)
            and all(key_of(a) == key_of(b) for a, b in zip(self.distinct, other.distinct, strict=True))
        )

    def __repr__(self) -> str:
        return f"{len(self.distinct):,} observations of {len(self):,} states, in {self.space}"


def as_observations(observations: Any, space: "Space[Any] | None", states: Axis) -> ObservationTable | None:
    """The table for a model's `observations=` and `observation_space=`."""
    if observations is None:
        if space is not None:
            raise ValueError("observation_space needs observations, one for each state")
        return None
    if is_labelled(observations):
        observations = by_label(observations, "observations", states)
    elif isinstance(observations, Mapping):
        by_state = states.indexed(observations, "observations")
        if missing := set(range(states.size)) - set(by_state):
            raise ValueError(f"observations has no entry for state {states.label(min(missing))}")
        observations = map(by_state.get, range(states.size))
    if isinstance(observations, str) or not isinstance(observations, Iterable):
        raise ValueError(f"observations must hold one for each state, not {shown(observations)}")
    if isinstance(observations, ObservationTable) and space is None:
        table = observations
    else:
        table = ObservationTable.of(observations, space)
    if len(table) != states.size:
        raise ValueError(f"there are {len(table)} observations for {states.size} states")
    return table


def key_of(observation: Any) -> Hashable:
    """What is equal for two observations of one space exactly if they are the same."""
    return _frozen(observation)[0]


def _numbered(observations: Iterable[Any]) -> tuple[list[Any], Ints]:
    """The distinct observations as they first appear, and the place of each observation among them."""
    numbers: dict[Hashable, int] = {}
    distinct: list[Any] = []
    ids = []
    for key, observation in map(_frozen, observations):
        ids.append(numbers.setdefault(key, len(numbers)))
        if len(numbers) > len(distinct):
            distinct.append(observation)
    return distinct, np.array(ids, dtype=np.int32)


def _frozen(value: Any) -> tuple[Hashable, Any]:
    """A key, and a copy that no caller can change. An array shares its bytes with its key."""
    if isinstance(value, int | float | str):
        return value, value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        data = value.tobytes()
        return (value.dtype, value.shape, data), np.ndarray(value.shape, value.dtype, data)
    if isinstance(value, Mapping):
        parts = {name: _frozen(part) for name, part in value.items()}
        key = frozenset((name, part[0]) for name, part in parts.items())
        return key, {name: part[1] for name, part in parts.items()}
    if isinstance(value, list):
        with suppress(ValueError):
            if (array := np.array(value)).dtype.kind in "biuf":
                return _frozen(array)
    if isinstance(value, tuple | list):
        pairs = [_frozen(part) for part in value]
        copies = [part for _, part in pairs]
        return tuple(key for key, _ in pairs), tuple(copies) if isinstance(value, tuple) else copies
    raise ValueError(
        f"an observation is a number, text, an array, or a tuple or dict of those, not {shown(value)}"
    )
