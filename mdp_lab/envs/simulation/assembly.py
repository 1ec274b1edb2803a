"""A finished search as an MDP. A state is a situation, what the agent sees in it and any time."""

from typing import Any, TypeAlias

import numpy as np

from mdp_lab.arrays import Ints, read_only
from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.simulation.search import OVER, Search
from mdp_lab.model.columns import MAX_PAIRS, check_size
from mdp_lab.model.mdp import DEFAULT_GAMMA, MDP
from mdp_lab.model.observations import ObservationTable

Layer: TypeAlias = tuple[Ints, Ints]  # Some nodes, and the rows that leave them.

COLUMNS = "next_state", "probability", "reward", "terminated"
IDLE = ALWAYS = -1  # The next node and the times of the loop that stands for a final or an illegal pair.


def assemble(search: Search, space: Any, **labels: Any) -> tuple[MDP, Ints]:
    """The model, and for each state a number that it shares with itself at other times.

    The rows are laid out here as a model keeps them, since `from_outcomes` would copy and sort many millions.
    """
    observations = _observations(search.stepper.observations, space)
    looks = observations.ids.tolist()  # Two may be one in the space's own types, as 0 and np.int64(0) are.
    entered = (
        *search.starts,
        *((row.then, row.observation) for rows in search.rows.values() for row in rows),
    )
    nodes = list({(then, looks[observation]): None for then, observation in entered})
    if all(isinstance(one, int) for one in observations.distinct):
        nodes.sort(key=lambda node: observations.distinct[node[1]])
    table = _NodeTable(search, nodes, looks)
    layers: list[Layer] = (
        table.by_time() if search.clock else [(np.arange(len(nodes)), np.arange(table.node.size))]
    )
    node_of = np.concatenate([layer for layer, _ in layers])
    initial = np.zeros(node_of.size)
    np.add.at(initial, np.searchsorted(layers[0][0], table.starts), list(search.starts.values()))
    mdp = MDP(
        n_states=node_of.size,
        n_actions=table.legal.shape[1],
        **table.columns(layers),
        state_names=None,
        action_names=search.stepper.menu.names,
        mask=None if table.legal.all() else table.legal[node_of],
        gamma=DEFAULT_GAMMA,
        initial=initial,
        grid=None,
        observed=_as_first_seen(observations, np.array([look for _, look in nodes])[node_of]),
        has_clock=search.truncates or search.clock is not None,
        **labels,
    )
    return mdp, node_of


def _as_first_seen(observations: ObservationTable, looks: Ints) -> ObservationTable:
    """State s shows `distinct[looks[s]]`. They are numbered as a model that is loaded numbers them."""
    firsts = np.full(len(observations.distinct), looks.size)
    np.minimum.at(firsts, looks, np.arange(looks.size))
    order = np.argsort(firsts)
    distinct = tuple(observations.distinct[k] for k in order[firsts[order] < looks.size])
    return ObservationTable(
        distinct, read_only(np.argsort(order).astype(np.int32)[looks]), observations.space
    )


def _observations(observations: list[Any], space: Any) -> ObservationTable:
    try:
        return ObservationTable.of(observations, space)
    except ValueError:  # Many simulators stray from the space that they declare.
        return ObservationTable.of(observations)


class _NodeTable:
    """The rows between nodes, which are pairs of a situation and an observation, in the model's order."""

    def __init__(self, search: Search, nodes: list[tuple[int, int]], looks: list[int]) -> None:
        numbers, actions = {node: number for number, node in enumerate(nodes)}, search.stepper.menu.all
        self.search, self.starts = search, np.array([numbers[k, looks[seen]] for k, seen in search.starts])
        self.is_final = np.array([situation == OVER for situation, _ in nodes])
        self.legal = np.ones((len(nodes), len(actions)), bool)
        self.curves: dict[bytes, int] = {}
        rows = []
        for number, (situation, _) in enumerate(nodes):
            for row, p in search.rows.get(situation, {}).items():
                then = numbers[row.then, looks[row.observation]]
                rows.append((number, row.action, then, row.times, *self._reward(row.reward), p))
            for action in set(actions).difference(
                () if situation == OVER else search.situations[situation].legal
            ):
                rows.append((number, action, IDLE, ALWAYS, 0, 0.0, 1.0))
                self.legal[number, action] = situation == OVER
        table = np.array(rows)
        *whole, self.reward, self.probability = table[np.lexsort((table[:, 1], table[:, 0]))].T.copy()
        self.node, action_column, self.then, self.times, self.curve = np.array(whole, np.intp)
        self.pair = self.node * len(actions) + action_column
        self.ends = (self.then == IDLE) | self.is_final[self.then]

    def by_time(self) -> list[Layer]:
        """The nodes that can be reached at each time, and then the final ones, which need no time."""
        assert self.search.clock is not None
        holds = np.zeros((self.search.clock.horizon, len(self.search.time_sets) + 1), bool)
        for number, times in enumerate(self.search.time_sets):
            holds[times, number] = True
        holds[:, ALWAYS] = True
        is_here, is_entered = np.zeros((2, self.is_final.size), bool)
        is_here[self.starts] = True
        layers: list[Layer] = []
        pairs = 0
        for holds_now in holds:
            layer = np.flatnonzero(is_here), np.flatnonzero(is_here[self.node] & holds_now[self.times])
            is_repeat = layers and all(map(np.array_equal, layer, layers[-1]))
            layers.append(layers[-1] if is_repeat else layer)
            if (pairs := pairs + layer[0].size * self.legal.shape[1]) > MAX_PAIRS:
                raise NoTableError(
                    f"its {len(self.search.situations):,} states at up to {len(holds):,} times are past the "
                    f"limit of {MAX_PAIRS:,} state-action pairs; pass a few seeds=, or shorten its episodes"
                )
            then = self.then[layer[1]]
            is_here[:] = False
            is_here[then[then != IDLE]] = True
            is_entered |= is_here & self.is_final
            is_here &= ~self.is_final
        return [*layers, (np.flatnonzero(is_entered), np.flatnonzero(is_entered[self.node]))]

    def columns(self, layers: list[Layer]) -> dict[str, Any]:
        """A row that does not end the episode leads to the next layer, or with no clock to the only one."""
        firsts = np.cumsum([0, *(nodes.size for nodes, _ in layers)])
        size = sum(rows.size for _, rows in layers)
        check_size(int(firsts[-1]), self.legal.shape[1], size)
        offsets = np.full(firsts[-1] * self.legal.shape[1] + 1, size, np.int32)
        columns = [np.empty(size, kind) for kind in (np.int32, float, float, bool)]
        curves = np.array([np.zeros(len(layers)), *(np.append(np.frombuffer(x), 0) for x in self.curves)])
        state_of, end = np.zeros(self.is_final.size, np.int32), 0
        for time in -1, 0:
            state_of[layers[time][0]] = firsts[:-1][time] + np.arange(layers[time][0].size)
        for time, (_, rows) in enumerate(layers):
            then, state = self.then[rows], state_of[self.node[rows]]
            if time + 1 < len(layers):
                state_of[layers[time + 1][0]] = np.arange(firsts[time + 1], firsts[time + 2])
            reward = self.reward[rows] + curves[:, time][self.curve[rows]]
            if not np.isfinite(reward).all():
                raise NoTableError("it pays a reward that is not finite")
            parts = (
                np.where(then == IDLE, state, state_of[then]),
                self.probability[rows],
                reward,
                self.ends[rows],
            )
            for column, part in zip(columns, parts, strict=True):
                column[end : end + rows.size] = part
            begins = np.flatnonzero(np.diff(self.pair[rows], prepend=-1))
            offsets[firsts[time] * self.legal.shape[1] :][: begins.size] = end + begins
            end += rows.size
        return dict(zip(COLUMNS, columns, strict=True), offsets=offsets)

    def _reward(self, reward: float | bytes) -> tuple[int, float]:
        """The number of its curve over time, which is 0 if it has none, and else its value."""
        if isinstance(reward, bytes):
            return self.curves.setdefault(reward, len(self.curves) + 1), 0.0
        return 0, reward
