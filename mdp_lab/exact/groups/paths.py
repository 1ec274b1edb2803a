"""Every episode of a model, as a graph whose nodes remember the start, the time and the return so far.

Episodes that agree on those and on the state share a node, so a tree has no more nodes than states, and the
endings. A model with loops has such a graph too, without the time, if no loop changes the return.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.estimators.groups import without_rounding
from mdp_lab.exact import graphs
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.limits import TooLargeError, require_room
from mdp_lab.exact.linear.series import Series
from mdp_lab.model.mdp import MDP

MOST_EDGES = 2**20  # Or four times the model's outcomes, if that is more.
NEVER = 2**62


class Classes(NamedTuple):
    """The kinds of episode from each start, [starts, K], padded with a length of -1; each ending's column.

    `batches` are the sets of starts that have the same kinds, from the one with the most kinds.
    """

    returns: Floats
    lengths: Ints
    column: Ints
    batches: Sequence[Ints]


class Expected(NamedTuple):
    """`x` is [K, nodes]. Short episodes end early, so x[k] is 0 beyond the first `reach[k]` sites."""

    x: Floats
    reach: Ints


class Sites(NamedTuple):
    """A site is the nodes that share a start and a state. Sites are in the order of their first `nodes`.

    `moves` lists the edges by site: offsets, then each one's site, action and target. `place` says
    where each edge stands among them.
    """

    nodes: Ints
    moves: tuple[Ints, Ints, Ints, Ints]
    starts: Ints
    states: Ints
    place: Ints


class Paths:
    """The episodes that take the actions `taken`, [S, A]. Node k is the start `starts[k]`.

    With `log_ratios`, [S, A], nodes remember their sum too. With `returns_only` they forget the start, and an
    episode ends once nothing more can be paid.
    """

    def __init__(
        self, mdp: MDP, taken: Bools, log_ratios: Floats | None = None, returns_only: bool = False
    ) -> None:
        from mdp_lab.exact.groups.path_kernels import ENDED, unroll

        self.taken, self.starts, self.name = taken, np.flatnonzero(mdp.initial), mdp.name
        ends, longest, self.loop = _survey(mdp, taken, returns_only)
        if log_ratios is not None:
            self.require_lengths("a sequence's ratio")
        roots, most = len(self.starts), max(MOST_EDGES, 4 * mdp.n_outcomes)
        labels, sums = np.zeros((roots + most, 3), np.int64), np.zeros((roots + most, 3))
        labels[:roots, 0], labels[:roots, 1] = 0 if returns_only else np.arange(roots), self.starts
        offsets, target, pair = (np.zeros(roots + most + 1, np.uint32) for _ in range(3))
        edges = offsets, target[:most], pair, np.empty(most)
        rows = mdp.offsets, mdp.next_state, mdp.probability, mdp.reward, ends
        ratios = np.zeros(taken.shape) if log_ratios is None else log_ratios
        nodes, is_whole = unroll(rows, taken, ratios, longest, mdp.gamma, roots, labels, sums, edges)
        if not is_whole:
            raise TooLargeError(
                f"the episodes of {mdp.name} have too many different returns or ratios to list: the search "
                f"stopped at {nodes:,} combinations with a state (its limit is {most:,} steps between them)"
            )
        used = offsets[nodes]
        self.edges = (
            offsets[: nodes + 1].copy(),
            target[:used].copy(),
            pair[:used].copy(),
            edges[3][:used].copy(),
        )
        self.start, self.state, clock = labels[:nodes].T.copy()
        self.endings = np.flatnonzero(self.state == ENDED)
        returns, self.log_ratios, gross = sums[self.endings].T
        self.returns = without_rounding(returns, gross)
        self.lengths, self.origins = clock[self.endings], self.start[self.endings]
        self._classes: dict[tuple[bool, bool], Classes] = {}

    def require_lengths(self, what: str) -> None:
        if self.loop is not None:
            raise TooLargeError(
                f"{what} takes infinitely many values, as an episode can come back to state {self.loop} any "
                "number of times; with_clock(mdp, steps) gives episodes an end"
            )

    def visits(self, acting: Floats, shares: Floats | float = 1.0) -> Floats:
        """The expected visits to each node, if each start has that share of the episodes."""
        x = np.zeros((1, len(self.state)))
        x[0, : len(self.starts)] = shares
        return np.asarray(self.forward(acting, x)[0])

    def forward(self, acting: Floats, x: Floats) -> Floats:
        """The sum of x, [K, nodes], over the way to each node, times that way's probability. It uses x up."""
        from mdp_lab.exact.groups.path_kernels import forward

        if self.loop is not None:
            return self._solve(acting, x, transpose=True)
        forward(self.edges, acting.ravel(), x)
        return x

    def expected(
        self, acting: Floats, at_endings: Floats, column: Ints | int = 0, columns: int = 1
    ) -> Expected:
        """Given each node, the mean of `at_endings` times whether the ending's `column` is k, for each k."""
        from mdp_lab.exact.groups.path_kernels import backward

        x, reach = np.zeros((columns, len(self.state))), np.zeros(columns, np.int64)
        x[column, self.endings] = at_endings
        if self.loop is not None:
            return Expected(self._solve(acting, x, transpose=False), reach + len(self.sites.nodes))
        np.maximum.at(reach, np.broadcast_to(column, self.endings.shape), self.endings)
        backward(self.edges, acting.ravel(), x, reach)
        return Expected(x, self.sites.nodes.searchsorted(reach))

    def classes(self, by_length: bool, padded: bool = False) -> Classes:
        """Episodes are of one kind if they have the same return, and `by_length` the same length.

        Starts that list the same kinds share their work, so a start may list kinds that it never meets: as
        many as the richest start has, and if `padded` some more lengths.
        """
        if (by_length, padded) not in self._classes:
            lengths = self.lengths if by_length else np.ones_like(self.lengths)
            keys = np.column_stack([self.origins, self.returns, lengths])
            kinds, kind = np.unique(keys, axis=0, return_inverse=True)
            start = kinds[:, 0].astype(np.intp)
            column = np.arange(len(kinds)) - start.searchsorted(start)
            union, place = np.unique(kinds[:, 1:], axis=0, return_inverse=True)
            can_pad = padded and len(np.unique(union[:, 0])) == self.classes(False).returns.shape[1]
            is_shared = len(union) <= (column.max() + 1) * (1 + can_pad)
            column = place.ravel() if is_shared else column
            shape = len(self.starts), int(column.max()) + 1
            require_room("the returns from each start", shape, "use fewer starts")
            returns, lengths = np.zeros(shape), np.full(shape, -1)
            at = np.s_[:] if is_shared else (start, column)
            returns[at], lengths[at] = (union if is_shared else kinds[:, 1:]).T
            alike = np.unique(np.hstack([returns, lengths]), axis=0, return_inverse=True)[1].ravel()
            batches = np.split(alike.argsort(kind="stable"), np.bincount(alike).cumsum()[:-1])
            batches.sort(key=lambda rows: -np.count_nonzero(lengths[rows[0]] > 0))
            self._classes[by_length, padded] = Classes(returns, lengths, column[kind.ravel()], batches)
        return self._classes[by_length, padded]

    @cached_property
    def sites(self) -> Sites:
        offsets, target, pair, _ = self.edges
        nodes = np.flatnonzero(self.state >= 0)
        keys = self.start[nodes] * len(self.taken) + self.state[nodes]
        _, first, site = np.unique(keys, return_index=True, return_inverse=True)
        leaders, site = np.unique(nodes[first[site]], return_inverse=True)
        site = np.repeat(site, np.diff(offsets)[nodes])
        order, first_move = site.argsort(kind="stable"), np.append(0, np.bincount(site).cumsum())
        unsigned = partial(np.asarray, dtype=np.uint32)  # So that a kernel tests for no negative index.
        moves = unsigned(first_move), unsigned(site[order]), pair[order] % self.taken.shape[1], target[order]
        labels = self.start[leaders], self.state[leaders], order.argsort(kind="stable")
        return Sites(leaders, moves, *map(unsigned, labels))

    def flows(self, visits: Floats, taken: Floats) -> Floats:
        """How often each of the `sites.moves` is made, if each pair has the weight `taken`."""
        from mdp_lab.exact.groups.path_kernels import flows

        return flows(self.edges, self.sites.place, visits, taken.ravel())

    def _solve(self, acting: Floats, x: Floats, transpose: bool) -> Floats:
        offsets, target, pair, probability = self.edges
        parts = acting.ravel()[pair] * probability, target.astype(np.int32), offsets.astype(np.int32)
        matrix = csr_array(parts, shape=(len(self.state),) * 2)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        solution = Series(matrix).solve(x.T, transpose)
        if not np.isfinite(solution.x).all():
            raise Divergent(f"an episode of {self.name} may never end, so it has no return to compare")
        if solution.error_bound == np.inf:
            raise Uncertified(f"the episodes of {self.name} are too long for double precision")
        return np.ascontiguousarray(solution.x.T)


_LATEST: WeakKeyDictionary[MDP, tuple[Bools, Paths | str]] = WeakKeyDictionary()


def paths_of(mdp: MDP, acting: Floats) -> Paths:
    """The graph, or the reason that there is none, is kept: it serves any policy with the same actions."""
    taken = acting > 0
    if mdp not in _LATEST or not np.array_equal(_LATEST[mdp][0], taken):
        try:
            _LATEST[mdp] = taken, Paths(mdp, taken)
        except TooLargeError as error:
            _LATEST[mdp] = taken, str(error)
    if isinstance(paths := _LATEST[mdp][1], str):
        raise TooLargeError(paths)
    return paths


def _survey(mdp: MDP, taken: Bools, returns_only: bool) -> tuple[Bools, Ints, str | None]:
    """The rows that end a path, how far the clock must count in each state, and a state on a loop."""
    rows = taken.ravel()[mdp.pair] & (mdp.probability > 0)
    live, shape = rows & ~mdp.terminated, (mdp.n_states,) * 2
    graph = csr_array((np.ones(np.count_nonzero(live)), (mdp.state[live], mdp.next_state[live])), shape=shape)
    reached, classes = graphs.reaches(graph.T.tocsr(), mdp.initial > 0), graphs.classes(graph)
    can_pay = graphs.reaches(graph, np.bincount(mdp.state[rows & (mdp.reward != 0)], minlength=shape[0]) > 0)
    can_pay &= mdp.gamma > 0
    ends = mdp.terminated | (returns_only & ~can_pay[mdp.next_state])
    loops = rows & ~ends & reached[mdp.state] & (classes[mdp.state] == classes[mdp.next_state])
    if not loops.any():
        return ends, np.full(shape[0], NEVER), None
    if mdp.gamma < 1:
        changes = loops & can_pay[mdp.state]
    else:  # Rewards of both signs may cancel around every loop, which the search finds out.
        gains, losses = (
            np.bincount(classes[mdp.state], loops & side) > 0 for side in (mdp.reward > 0, mdp.reward < 0)
        )
        changes = loops & (gains != losses)[classes[mdp.state]]
    if changes.any():
        raise TooLargeError(
            f"the returns of {mdp.name} cannot be listed: an episode can come back to state "
            f"{mdp.state_label(mdp.state[changes.argmax()])} any number of times, and its rewards depend on "
            "how many; with_clock(mdp, steps) gives episodes an end"
        )
    longest = np.where(can_pay, NEVER, 1) * (mdp.gamma < 1)
    return ends, longest, mdp.state_label(mdp.state[loops.argmax()])
