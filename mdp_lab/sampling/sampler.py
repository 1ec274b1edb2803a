"""Episodes and rollouts of a policy table on an explicit model, in compiled code."""

from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import SUM_TOLERANCE, Floats, Ints
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.policies import as_policy
from mdp_lab.sampling.batch import Batch
from mdp_lab.validation import fraction, whole_number

MAX_STEPS = 200_000_000  # In one call; a step takes 34 bytes.
PATIENCE = 5_000_000  # Steps after which the episodes so far are taken to show how long the rest will be.
BLOCK = 4096  # Steps whose random numbers are drawn at once, few enough to stay in the cache.
NEVER = 2**62

Seed: TypeAlias = int | np.random.Generator | None
Aliases: TypeAlias = tuple[Floats, Ints]


class _Starts:
    """A start distribution, over the states from `first` on, ready to draw from."""

    def __init__(self, initial: Floats, first: int = 0) -> None:
        self.states = first + np.flatnonzero(initial)
        shares = initial[self.states - first]
        self.cumulative = shares.cumsum()
        self.aliases = _aliases(shares, np.array([0, shares.size], dtype=np.int32))

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        picked: Ints = self.cumulative.searchsorted(rng.random(count) * self.cumulative[-1], side="right")
        return self.states[picked]


class _Tables:
    """What the kernel reads of a model. It is built once, so that a short call stays short."""

    def __init__(self, mdp: MDP) -> None:
        # Copies, since numba would compile the kernel again for read-only arrays.
        aliases = _aliases(mdp.probability.copy(), mdp.offsets.copy())
        self.rows = mdp.offsets, mdp.next_state, mdp.reward, mdp.terminated, *aliases
        self.starts = _Starts(mdp.initial)
        self.policy_offsets = np.arange(0, mdp.offsets.size, mdp.n_actions, dtype=np.int32)


_tables: WeakKeyDictionary[MDP, _Tables] = WeakKeyDictionary()


@dataclass(frozen=True)
class Episodes(Batch):
    """Whole episodes, end to end in flat [T] arrays. Episode e is `lengths[e]` steps from `starts[e]`."""

    starts: Ints
    lengths: Ints

    def returns(self, gamma: float) -> Floats:
        """Each episode's discounted sum of rewards, [E]. A truncated one gets no bootstrap."""
        discounts = fraction(gamma, "gamma") ** np.arange(self.lengths.max())
        time = np.arange(self.rewards.size) - np.repeat(self.starts, self.lengths)
        return np.add.reduceat(self.rewards * discounts[time], self.starts)


class Sampler:
    """`n_envs` copies of a model, which carry on from call to call and reset themselves.

    Episodes start from `state` (one state, or anything that `initial` accepts) and take `action` first, if
    those are given. `rng`, `states` and `clocks` are all that changes, so they are all a checkpoint needs.
    """

    _policy_rows: Ints | None = None

    def __init__(
        self,
        mdp: MDP,
        n_envs: int = 1,
        *,
        seed: Seed = None,
        time_limit: int | None = None,
        state: Any = None,
        action: int | str | None = None,
    ) -> None:
        require_mdp(mdp)
        if mdp not in _tables:
            _tables[mdp] = _Tables(mdp)
        self.mdp, self._tables = mdp, _tables[mdp]
        self.rng = np.random.default_rng(whole_number(seed, "seed", 0) if np.isscalar(seed) else seed)
        self._time_limit = NEVER if time_limit is None else min(whole_number(time_limit, "time_limit"), NEVER)
        self._first_action = -1 if action is None else mdp.action_index(action)
        self._starts = self._tables.starts if state is None else _Starts(mdp.with_initial(state).initial)
        if action is not None and not (can := mdp.legal[self._starts.states, self._first_action]).all():
            raise ValueError(
                f"action {mdp.action_label(self._first_action)} is illegal in state "
                f"{mdp.state_label(self._starts.states[can.argmin()])}, where an episode may start"
            )
        self.states = self._starts.draw(self.rng, whole_number(n_envs, "n_envs", most=MAX_STEPS))
        self.clocks = np.zeros(self.states.size, dtype=np.int64)

    def rollout(self, policy: Any, steps: int) -> Batch:
        """The next `steps` steps of every copy, [T, N]. The last is flagged only if an episode ends."""
        shape = whole_number(steps, "steps"), self.states.size
        size = whole_number(shape[0] * shape[1], "the number of steps", most=MAX_STEPS)
        self._check_resumable()
        columns = _empty_columns(size)
        self._play(self._policy_aliases(policy), self._starts, self.states, self.clocks, columns, 0, NEVER)
        return Batch(*[column.reshape(shape) for column in columns])

    def episodes(self, policy: Any, episodes: int) -> Episodes:
        """That many fresh, independent episodes. The rollouts' states are left alone."""
        episodes = whole_number(episodes, "episodes", most=MAX_STEPS)
        return self._episodes(self._policy_aliases(policy), episodes, self._starts)

    def groups(self, policy: Any, groups: int, size: int) -> Episodes:
        """`size` independent episodes from each of `groups` fresh starts, in the order of the states."""
        whole_number(whole_number(groups, "groups") * whole_number(size, "size"), "episodes", most=MAX_STEPS)
        aliases = self._policy_aliases(policy)
        starts = zip(*np.unique(self._starts.draw(self.rng, groups), return_counts=True), strict=True)
        parts, steps = [], 0
        for state, count in starts:
            parts.append(self._episodes(aliases, int(count) * size, _Starts(np.ones(1), state)))
            steps = whole_number(steps + parts[-1].rewards.size, "the number of steps", most=MAX_STEPS)
        joined = {name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])}
        return Episodes(**joined | {"starts": joined["lengths"].cumsum() - joined["lengths"]})

    def _episodes(self, aliases: Aliases, wanted: int, starts: _Starts) -> Episodes:
        left = wanted
        states, clocks = starts.draw(self.rng, 1), np.zeros(1, dtype=np.int64)
        columns, step = _empty_columns(16 * min(wanted, BLOCK)), 0
        while True:
            step, left = self._play(aliases, starts, states, clocks, columns, step, left)
            if not left:
                break
            expected = step * wanted // max(wanted - left, 1)
            if clocks[0] >= PATIENCE:
                raise ValueError(
                    f"an episode is still running after {clocks[0]:,} steps, in state "
                    f"{self.mdp.state_label(states[0])}, so the policy may never end it; pass a time_limit "
                    f"of at most {PATIENCE:,}"
                )
            if step >= MAX_STEPS or (step >= PATIENCE and expected > MAX_STEPS):
                raise ValueError(
                    f"{wanted:,} episodes need about {expected:,} steps, past the limit of {MAX_STEPS:,}"
                )
            size = min(max(expected * 9 // 8, step * 3 // 2), 2 * step + PATIENCE, MAX_STEPS)
            columns = [_grown(column, size) for column in columns]
        observations, actions, rewards, following, terminated, truncated = (
            column[:step] for column in columns
        )
        ends = np.flatnonzero(terminated | truncated) + 1
        lengths = np.diff(ends, prepend=0)
        return Episodes(
            observations, actions, rewards, following, terminated, truncated, ends - lengths, lengths
        )

    def _check_resumable(self) -> None:
        """The kernel checks no bounds, and a caller may have restored these from anywhere."""
        states = self.states
        if states.dtype != np.int64 or states.ndim != 1 or self.clocks.shape != states.shape:
            raise ValueError("states and clocks must be int64 vectors of one length")
        if states.view(np.uint64).max() >= self.mdp.n_states:
            raise ValueError(f"states must be from 0 to {self.mdp.n_states - 1}, not {states}")

    def _policy_aliases(self, policy: Any) -> Aliases:
        mdp, offsets = self.mdp, self._tables.policy_offsets
        if (
            isinstance(policy, np.ndarray)
            and policy.dtype.kind == "f"
            and policy.shape == (mdp.n_states, mdp.n_actions)
            and (mdp.mask is None or not policy[~mdp.mask].any())
        ):
            try:  # The kernel checks a ready table as it goes, which saves most of a short call's time.
                return _aliases(policy.astype(np.float64).ravel(), offsets)
            except ValueError:
                pass
        return _aliases(as_policy(mdp, policy).ravel(), offsets)

    def _play(
        self,
        policy: Aliases,
        begin: _Starts,
        states: Ints,
        clocks: Ints,
        columns: list[NDArray[Any]],
        step: int,
        episodes: int,
    ) -> tuple[int, int]:
        from mdp_lab.sampling.sampler_kernels import play

        size, starts = columns[0].size, (begin.states, *begin.aliases)
        rules = self._policy_rows, self.mdp.n_actions, self._first_action, self._time_limit
        fixed: tuple[Any, ...] = *self._tables.rows, *starts, *policy, *rules, states, clocks, *columns
        while step < size and episodes:
            step, episodes = play(self.rng.random((min(BLOCK, size - step), 3)), step, episodes, *fixed)
        return step, episodes


class SharedRowsSampler(Sampler):
    """For policies with fewer rows than states. State s plays row `rows[s]`, which must be legal there."""

    def __init__(self, mdp: MDP, n_envs: int, rows: Ints, **options: Any) -> None:
        super().__init__(mdp, n_envs, **options)
        self._policy_rows = np.array(rows, np.int64).reshape(mdp.n_states)
        # Read as unsigned, a negative row asks for a table that no policy fits.
        self._shape = int(self._policy_rows.view(np.uint64).max()) + 1, mdp.n_actions

    def _policy_aliases(self, policy: Floats) -> Aliases:
        table = np.array(policy, np.float64).reshape(self._shape)  # The kernel checks no bounds.
        return _aliases(table.ravel(), np.arange(0, table.size + 1, self._shape[1], dtype=np.int32))


def sample_episodes(
    mdp: MDP,
    policy: Any,
    episodes: int,
    *,
    seed: Seed = None,
    state: Any = None,
    action: int | str | None = None,
    time_limit: int | None = None,
) -> Episodes:
    """Independent episodes, from the model's start or from `state`, taking `action` first if it is given.

    The discount never ends an episode. One that does not end by itself needs a `time_limit`.
    """
    sampler = Sampler(mdp, seed=seed, time_limit=time_limit, state=state, action=action)
    return sampler.episodes(policy, episodes)


def sample_rollout(
    mdp: MDP,
    policy: Any,
    steps: int,
    n_envs: int | None = None,
    *,
    seed: Seed = None,
    state: Any = None,
    action: int | str | None = None,
    time_limit: int | None = None,
) -> Batch:
    """`steps` steps with a reset after each episode: [T], or [T, N] if `n_envs` is given."""
    copies = 1 if n_envs is None else n_envs
    sampler = Sampler(mdp, copies, seed=seed, time_limit=time_limit, state=state, action=action)
    batch = sampler.rollout(policy, steps)
    return Batch(*(column[:, 0] for column in vars(batch).values())) if n_envs is None else batch


def _aliases(weights: Floats, offsets: Ints) -> Aliases:
    from mdp_lab.sampling.sampler_kernels import fill_aliases

    cut, alias = np.empty(weights.size), np.empty(weights.size, np.int32)
    work = np.empty_like(alias)
    if not fill_aliases(weights, offsets, cut, alias, work, SUM_TOLERANCE):
        raise ValueError("the weights are not probabilities")
    return cut, alias


def _empty_columns(size: int) -> list[NDArray[Any]]:
    """Room for the fields of a Batch."""
    return [np.empty(size, kind) for kind in (np.int64, np.int64, float, np.int64, bool, bool)]


def _grown(column: NDArray[Any], size: int) -> NDArray[Any]:
    longer = np.empty(size, column.dtype)
    longer[: column.size] = column
    return longer
