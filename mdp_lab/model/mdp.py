"""A finite MDP as a validated, read-only table of outcomes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, as_floats, read_only, rescale
from mdp_lab.model.columns import RowError
from mdp_lab.model.frames import COLUMNS, frame_arguments
from mdp_lab.model.grid import Grid
from mdp_lab.model.labelled import by_label
from mdp_lab.model.matrices import outcome_columns
from mdp_lab.model.naming import Axis, Name, checked_names
from mdp_lab.model.observations import ObservationTable, as_observations
from mdp_lab.model.outcomes import Table, final_states, tabulate
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import fraction, shown, whole_number

if TYPE_CHECKING:
    from gymnasium import Space
    from scipy.sparse import csr_array

DEFAULT_GAMMA = 0.99


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Table, Tabular):
    """Rows of (state, action, next_state, probability, reward, terminated). Build one with `from_*`.

    Rows are sorted by `pair = state * n_actions + action`; those of pair k are `offsets[k]:offsets[k + 1]`.
    They are never merged: two rewards on the way to one state have a variance that their mean has lost.
    `time_limit` records the limit of the environment that the model came from, and changes no value.
    `has_clock` says that a limit is part of the task instead: the time is in the state, and the last step
    terminates. `j_over` says what `initial` is, such as "200 sampled starts", if not the task's own starts.

    >>> MDP.from_outcomes(["in", "in"], ["go", "go"], ["in", "out"], 0.5, 1, [False, True], gamma=0.9)
    model: 2 states, 1 action, 3 outcomes, gamma 0.9
    """

    gamma: float
    initial: Floats
    name: str
    time_limit: int | None
    grid: Grid | None
    observed: ObservationTable | None = None
    has_clock: bool = False
    j_over: str | None = None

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
        legal: Any = None,
        observations: Any = None,
        observation_space: "Space[Any] | None" = None,
        state_names: Iterable[Name] | None = None,
        action_names: Iterable[Name] | None = None,
        name: str = "model",
        time_limit: int | None = None,
        grid: Grid | None = None,
        has_clock: bool = False,
        j_over: str | None = None,
    ) -> "MDP":
        """Build a model from columns of equal length, with the rows in any order.

        States and actions are indices or names; names are numbered as they first appear, unless listed.
        One probability, reward or flag stands for every row. A state that only terminated rows enter
        needs no rows. `initial` is [S] probabilities, one state, or {state: probability}. By default it is
        uniform over the states that are not final. pandas columns are matched by their index.

        `legal` is "listed", for the pairs that have rows, or [S, A] booleans; rows of other pairs are then
        ignored. `observations` holds what the agent sees in each state, as in `with_observations`.
        """
        table = tabulate(
            state, action, next_state, probability, reward, terminated, state_names, action_names, legal
        )
        states = Axis("state", table.n_states, table.state_names)
        return cls(
            **vars(table),
            gamma=gamma,
            initial=initial,
            name=str(name),
            time_limit=time_limit,
            grid=grid,
            observed=as_observations(observations, observation_space, states),
            has_clock=bool(has_clock),
            j_over=j_over,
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
        legal: Any = None,
        s_indices: Any = None,
        a_indices: Any = None,
        **labels: Any,
    ) -> "MDP":
        """Build a model from `P[s, a, s']`, or a sparse `P[s * A + a, s']`, and `R[s, a]` or `R[s, a, s']`.

        `terminated[s']` or `terminated[s, a, s']` marks the steps that end an episode. As in QuantEcon, a
        reward of -inf makes an action illegal, and `P[k, s']` and `R[k]` may go with the legal pairs
        (`s_indices[k]`, `a_indices[k]`). As in pymdptoolbox, P may be a list of sparse `P[a][s, s']`.
        The other keywords are those of `from_outcomes`.
        """
        states, actions = (
            checked_names(labels.pop(f"{kind}_names", None), kind) for kind in ("state", "action")
        )
        columns, legal, is_end = outcome_columns(
            P, R, terminated, legal, (s_indices, a_indices), (states, actions)
        )
        if initial is None and is_end.any() and not is_end.all():
            initial = ~is_end / np.count_nonzero(~is_end)
        labels.update(gamma=gamma, initial=initial, legal=legal, state_names=states, action_names=actions)
        return cls.from_outcomes(*columns, **labels)

    @classmethod
    def from_frame(
        cls, frame: Any, gamma: float | None = None, initial: Any = None, **keywords: Any
    ) -> "MDP":
        """Build a model from a DataFrame with one row per outcome. The keywords are those of `from_outcomes`.

        The columns are named as its first six arguments, or are idstatefrom, idaction, idstateto,
        probability and reward. Whole numbers that do not count up from 0 become names.
        """
        try:
            return cls.from_outcomes(
                **frame_arguments(frame, {"gamma": gamma, "initial": initial, **keywords})
            )
        except RowError as error:
            raise ValueError(f"row {shown(frame.index[error.row])}: {error}") from None

    def _sheets(self) -> dict[str, Sheet]:
        """The outcomes have no index, so that `from_frame` and a CSV file take them as they are."""
        columns = self.columns
        for title, axis in zip(COLUMNS, (*self.axes, self.state_axis), strict=False):
            columns[title] = axis.take(columns[title])
        return {"outcomes": Sheet(columns, str(self), labels=0)}

    def _figures(self) -> dict[str, object]:
        return {"model": self.name, "gamma": self.gamma, "initial": self.initial}

    @property
    def columns(self) -> dict[str, Any]:
        """The six columns by name, without the rows that hold the place of an illegal pair."""
        rows = slice(None) if self.mask is None else self.is_legal_row
        return {title: getattr(self, title)[rows] for title in COLUMNS}

    @property
    def n_outcomes(self) -> int:
        return self.probability.size

    @cached_property
    def legal(self) -> Bools:
        """Which actions each state allows, [S, A]. Every state allows at least one."""
        return read_only(np.ones((self.n_states, self.n_actions), bool)) if self.mask is None else self.mask

    @cached_property
    def is_legal_row(self) -> Bools:
        """Which rows can happen, as against those that hold the place of an illegal pair."""
        return read_only(self.legal.reshape(-1)[self.pair])

    @cached_property
    def observations(self) -> ObservationTable:
        """What the agent sees in each state. Unless the model was given others, that is the state's index."""
        return ObservationTable.of_states(self.n_states) if self.observed is None else self.observed

    @property
    def observation_space(self) -> "Space[Any]":
        return self.observations.space

    @cached_property
    def has_hidden_state(self) -> bool:
        """Whether two states in which the agent acts look alike."""
        if self.observed is None:
            return False
        return bool(np.bincount(self.observed.ids[~final_states(self)], minlength=1).max() > 1)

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

    def state_index(self, state: int | Name) -> int:
        return self.state_axis.index(state)

    def action_index(self, action: int | str) -> int:
        return self.action_axis.index(action)

    @property
    def labels(self) -> dict[str, Any]:
        """What describes the model without changing its values, as keywords for `from_outcomes`."""
        keys = "name", "time_limit", "state_names", "action_names", "grid", "has_clock", "j_over"
        return {key: getattr(self, key) for key in keys} | {"observations": self.observed}

    def with_gamma(self, gamma: float) -> "MDP":
        """The same table, shared, with another discount."""
        return replace(self, gamma=gamma)

    def with_initial(self, initial: Any) -> "MDP":
        """The same table, shared, with another start."""
        return replace(self, initial=initial, j_over=None)

    def with_observations(self, observations: Any, space: "Space[Any] | None" = None) -> "MDP":
        """The same table, shared, where the agent sees `observations[s]` in state s, or s itself for None.

        They come as a list, an array, a generator or {state: observation}. `space` defaults to one that fits.
        """
        return replace(self, observed=as_observations(observations, space, self.state_axis))

    def same_as(self, other: "MDP") -> bool:
        """Whether the rows, legal actions, gamma, start and labels are all equal."""
        pairs = zip(self.__getstate__().values(), other.__getstate__().values(), strict=True)
        return all(np.array_equal(a, b) if np.ndarray in (type(a), type(b)) else a == b for a, b in pairs)

    def __str__(self) -> str:
        counts = {"state": self.n_states, "action": self.n_actions, "outcome": self.n_outcomes}
        if self.mask is not None:
            counts["outcome"] -= (n_illegal := int(np.count_nonzero(~self.mask)))
            counts["illegal pair"] = n_illegal
        if self.observed is not None:
            counts["observation"] = len(self.observed.distinct)
        sizes = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        return f"{printable(self.name)}: {sizes}, gamma {self.gamma:.10g}"

    def __deepcopy__(self, memo: dict[int, Any]) -> "MDP":
        return self  # Nothing in it can change.

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({k: read_only(v) if isinstance(v, np.ndarray) else v for k, v in state.items()})

    def _distribution(self, initial: Any) -> Floats:
        if initial is None:
            is_final = final_states(self)
            can_start = is_final if is_final.all() else ~is_final
            return np.asarray(can_start / np.count_nonzero(can_start))
        is_name = isinstance(initial, tuple) and self.state_axis.has_name(initial)
        if isinstance(initial, Mapping) or np.isscalar(initial) or is_name:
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
