"""Questions about which states lead to which, whatever the probabilities."""

import numpy as np
from scipy.sparse import csc_array, csgraph, csr_array

from mdp_lab.arrays import Bools, Floats, Ints


def sparse(matrix: Floats | csr_array | csc_array) -> csr_array:
    """As `csr_array`, which takes three times as long over a small dense matrix."""
    if not isinstance(matrix, np.ndarray):
        return matrix.tocsr()
    rows, columns = np.nonzero(matrix)
    starts = rows.searchsorted(np.arange(len(matrix) + 1))
    return csr_array((matrix[rows, columns], columns.astype(np.int32), starts.astype(np.int32)), matrix.shape)


def steps_to(graph: csr_array, targets: Bools) -> Floats:
    """The fewest edges from each node to a target, or inf."""
    sources = np.flatnonzero(targets)
    if not len(sources):
        return np.full(len(targets), np.inf)
    steps: Floats = csgraph.dijkstra(graph.T, indices=sources, unweighted=True, min_only=True)
    return steps


def reaches(graph: csr_array, targets: Bools) -> Bools:
    """The nodes with a path to a target, the targets included."""
    return np.isfinite(steps_to(graph, targets))


def classes(graph: csr_array) -> Ints:
    """A label for each node, shared by nodes that lead to one another."""
    return csgraph.connected_components(graph, connection="strong")[1]


def throughout(labels: Ints, holds: Bools) -> Bools:
    """Whether `holds` is true of every node in each node's class."""
    everywhere: Bools = np.bincount(labels, ~holds)[labels] == 0
    return everywhere


def sources(graph: csr_array) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(graph.shape[0], dtype=np.int32), np.diff(graph.indptr))


def keeping(graph: csr_array, entries: Bools) -> csr_array:
    """A copy with only the chosen stored entries."""
    kept = graph.copy()
    kept.data[~entries] = 0
    kept.eliminate_zeros()
    return kept


def between_states(pairs: csr_array) -> csr_array:
    """[S, S] from [S * A, S], by summing over each state's actions."""
    n = pairs.shape[1]
    graph = csr_array(
        (pairs.data, pairs.indices, pairs.indptr[:: pairs.shape[0] // n]), shape=(n, n), copy=True
    )
    graph.sum_duplicates()
    return graph


def inward_order(graph: csr_array) -> Ints:
    """The nodes with neighbours close together and leaves first (reverse Cuthill-McKee), then the hubs.

    A hub is close to everything, so it would spoil the order; it would also take quadratic time.
    """
    n = graph.shape[0]
    is_hub = np.bincount(graph.indices, minlength=n) + np.diff(graph.indptr) > 4 * n**0.5
    order = csgraph.reverse_cuthill_mckee(keeping(graph, ~(is_hub[sources(graph)] | is_hub[graph.indices])))
    return np.concatenate([order[~is_hub[order]], np.flatnonzero(is_hub)])
