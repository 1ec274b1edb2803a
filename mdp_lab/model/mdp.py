"""A finite MDP as a validated, read-only table of outcomes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_lab.arrays import Floats, Ints, as_floats, read_only, rescale
from mdp_lab.model.grid import Grid
from mdp_lab.model.labelled import by_label
from mdp_lab.model.matrices import outcome_columns
from mdp_lab.model.naming import Axis, checked_names
from mdp_lab.model.outcomes import Table, final_states, tabulate
from mdp_lab.reporting.display import Displayed, printable
from mdp_lab.validation import fraction, shown, whole_number

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DEFAULT_GAMMA = 0.99


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Table, Displayed):
    """Rows of (state, action, next_state, probability, reward, terminated). Build one with `from_*`.

    Rows are sorted by `pair = state * n_actions + action`; those of pair k are `offsets[k]:offsets[k + 1]`.
    They are never merged: two rewards on the way to one state have a variance that their mean has lost.
    `time_limit` records the limit of the environment that the model came from, and changes no value.

    >>> MDP.from_outcomes(["in", "in"], ["go", "go"], ["in", "out"], 0.5, 1, [False, True], gamma=0.9)
    model: 2 states, 1 action, 3 outcomes, gamma 0.9
    """

    gamma: float
    initial: Floats
    name: str
    time_limit: int | None
    grid: Grid | None

    def __post_init__(self) -> None:
        vars(self).update(gamma=fraction(self.gamma, "gamma"), initial=self._distribution(self.initial))
        if self.time_limit is not None:
            vars(self).update(time_limit=whole_number(self.time_limit, "time_limit"))
        if self.grid and (len(self.grid.cells) > self.n_states or len(self.grid.moves) != self.n_actions):
            raise ValueError(
                f"a grid of {len(self.grid.cells)} cells and {len(self.grid.moves)} moves does not fit "
                f"{self.n_states} states and {self.n_actions} actions"
            )
        self.__setstate__(self.__getstate__())

    @classmethod
    def from_outcomes(
        cls,
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any,
        reward: Any = 0.0,
        terminated: Any = False,
        gamma: float = DEFAULT_GAMMA,
        initial: Any = None,
        *,
        state_names: Iterable[str] | None = None,
        action_names: Iterable[str] | None = None,
        name: str = "model",
        time_limit: int | None = None,
        grid: Grid | None = None,
    ) -> "MDP":
        """Build a model from columns of equal length, with the rows in any order.

        States and actions are indices or names; names are numbered as they first appear, unless listed.
        One probability, reward or flag stands for every row. A state that only terminated rows enter
        needs no rows. `initial` is [S] probabilities, one state, or {state: probability}. By default it is
        uniform over the states that are not final. pandas columns are matched by their index.
        """
        table = tabulate(
            state, action, next_state, probability, reward, terminated, state_names, action_names
        )
        return cls(
            **vars(table), gamma=gamma, initial=initial, name=str(name), time_limit=time_limit, grid=grid
        )

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        gamma: float = DEFAULT_GAMMA,
        initial: Any = None,
        *,
        terminated: Any = None,
        **labels: Any,
    ) -> "MDP":
        """Build a model from `P[s, a, s']`, or a sparse `P[s * A + a, s']`, and `R[s, a]` or `R[s, a, s']`.

        `terminated[s']` or `terminated[s, a, s']` marks the steps that end an episode. The other keywords
        are those of `from_outcomes`.
        """
        names = [checked_names(labels.pop(f"{kind}_names", None), kind) for kind in ("state", "action")]
        columns, is_end = outcome_columns(P, R, terminated, *names)
        if initial is None and is_end.any() and not is_end.all():
            initial = ~is_end / np.count_nonzero(~is_end)
        labels.update(gamma=gamma, initial=initial, state_names=names[0], action_names=names[1])
        return cls.from_outcomes(*columns, **labels)

    @property
    def n_outcomes(self) -> int:
        return self.probability.size

    @cached_property
    def pair(self) -> Ints:
        return read_only(np.repeat(np.arange(self.offsets.size - 1, dtype=np.int32), np.diff(self.offsets)))

    @cached_property
    def state(self) -> Ints:
        return read_only(self.pair // self.n_actions)

    @cached_property
    def action(self) -> Ints:
        return read_only(self.pair % self.n_actions)

    @cached_property
    def expected_reward(self) -> Floats:
        """E[r | s, a], [S, A]."""
        sums = np.add.reduceat(self.probability * self.reward, self.offsets[:-1])
        return read_only(sums.reshape(self.n_states, self.n_actions))

    @cached_property
    def live(self) -> "csr_array[Any, tuple[int, int]]":
        """P(s', not terminated | s, a), sparse [S * A, S]."""
        from scipy.sparse import csr_array

        mass = np.where(self.terminated, 0.0, self.probability).astype(np.float64, copy=False)
        shape = self.n_states * self.n_actions, self.n_states
        matrix = csr_array((mass, self.next_state.copy(), self.offsets.copy()), shape=shape)
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        for part in matrix.data, matrix.indices, matrix.indptr:
            read_only(part)
        return matrix

    @cached_property
    def state_axis(self) -> Axis:
        return Axis("state", self.n_states, self.state_names)

    @cached_property
    def action_axis(self) -> Axis:
        return Axis("action", self.n_actions, self.action_names)

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.state_axis, self.action_axis

    def state_label(self, state: int | np.integer[Any]) -> str:
        return self.state_axis.label(int(state))

    def action_label(self, action: int | np.integer[Any]) -> str:
        return self.action_axis.label(int(action))

    def state_index(self, state: int | str) -> int:
        return self.state_axis.index(state)

    def action_index(self, action: int | str) -> int:
        return self.action_axis.index(action)

    @property
    def labels(self) -> dict[str, Any]:
        """What describes the model without changing its values, as keywords for `from_outcomes`."""
        return {key: vars(self)[key] for key in ("name", "time_limit", "state_names", "action_names", "grid")}

    def with_gamma(self, gamma: float) -> "MDP":
        """The same table, shared, with another discount."""
        return replace(self, gamma=gamma)

    def with_initial(self, initial: Any) -> "MDP":
        """The same table, shared, with another start."""
        return replace(self, initial=initial)

    def same_as(self, other: "MDP") -> bool:
        """Whether the rows, gamma, start and labels are all equal."""
        pairs = zip(self.__getstate__().values(), other.__getstate__().values(), strict=True)
        return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs)

    def __str__(self) -> str:
        counts = {"state": self.n_states, "action": self.n_actions, "outcome": self.n_outcomes}
        sizes = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        return f"{printable(self.name)}: {sizes}, gamma {self.gamma:.10g}"

    def __deepcopy__(self, memo: dict[int, Any]) -> "MDP":
        return self  # Nothing in it can change.

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: vars(self)[field.name] for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({k: read_only(v) if isinstance(v, np.ndarray) else v for k, v in state.items()})

    def _distribution(self, initial: Any) -> Floats:
        if initial is None:
            is_final = final_states(self)
            can_start = is_final if is_final.all() else ~is_final
            return np.asarray(can_start / np.count_nonzero(can_start))
        if isinstance(initial, Mapping) or np.isscalar(initial):
            shares = np.zeros(self.n_states)
            for state, share in initial.items() if isinstance(initial, Mapping) else [(initial, 1)]:
                try:
                    shares[self.state_axis.index(state)] += fraction(
                        share, f"the probability of {shown(state)}"
                    )
                except ValueError as error:
                    raise ValueError(f"initial: {error}") from None
        else:
            initial = by_label(initial, "initial", self.state_axis, optional=True)
            shares = as_floats(initial, "initial").astype(np.float64)
        if shares.shape != (self.n_states,):
            raise ValueError(f"initial has shape {shares.shape}, but there are {self.n_states} states")
        if not (shares >= 0).all():
            state = int(np.argmin(shares >= 0))
            raise ValueError(f"initial: state {self.state_label(state)} has probability {shares[state]:.10g}")
        whole = np.array([0, self.n_states])
        rescale(shares, whole, lambda _, total: ValueError(f"initial sums to {total:.10g}, not 1"))
        return shares


def require_mdp(mdp: object) -> None:
    """Refuse the usual slip of passing an id or an environment where its model is needed."""
    if not isinstance(mdp, MDP):
        raise ValueError(f"mdp must be an MDP, such as from_gym('FrozenLake-v1'), not {shown(mdp)}")
