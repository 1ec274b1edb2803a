"""The moments of the sum of an episode's scores, Z, by kind of episode. This half never sees a group."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact.groups.paths import Expected, Paths, Sites
from mdp_lab.exact.limits import require_room
from mdp_lab.exact.rounding import resolved
from mdp_lab.exact.terms import Setting

CHUNK = 2**22  # Entries of the tables that are held at once.
CACHED = 2**14  # Pairs that are worked on together, which the processor's cache holds.


class Question(NamedTuple):
    """Z is the sum of taken(s, a) psi(s, a) / behaviour(s, a), and so is weighted step by step.

    It asks for E[factor Z; kind | start] for each kind, and for E[square |Z|^2 | start], summed over the
    starts. Those three have an entry for each ending, and none is below 0.
    """

    taken: Floats
    kind: Ints
    factor: Floats
    square: Floats


class Answer(NamedTuple):
    """`gram`, [starts, K + 1, K + 1], has the inner products of each start's means and, last, grad J."""

    gram: Floats
    square: float
    mean: Floats
    truth: Floats


class _Flow(NamedTuple):
    """How often each move is made, and what follows it, for some kinds."""

    moves: Floats
    later: Expected


def score_moments(
    setting: Setting,
    paths: Paths,
    visits: Floats,
    table: Floats | None,
    questions: list[Question],
    mix: Floats,
) -> Answer:
    """Answer all the questions. `mean` adds up their means times `mix`, [starts, K]."""
    policy, behaviour, sites = setting.policy, setting.behaviour, paths.sites
    mix = np.column_stack([mix, setting.mdp.initial[paths.starts]])
    shape = mix.shape[1], len(sites.nodes), policy.shape[1]
    require_room(
        "each kind of episode in each state",
        (shape[0], max(len(visits), math.prod(shape[1:]))),
        "use a smaller model",
    )
    firsts, seconds, kinds = [], [], (shape[0] - 1) // len(questions)
    for taken, kind, factor, square in questions:
        once = paths.flows(visits, taken)
        twice = once if taken is behaviour else paths.flows(visits, taken * _per_visit(taken, behaviour))
        firsts.append(_Flow(once, paths.expected(behaviour, factor, kind, kinds)))
        seconds.append(_Flow(twice, paths.expected(behaviour, square)))
    least = np.full(len(paths.starts), np.inf)
    np.minimum.at(least, paths.origins, paths.returns)
    gains = paths.expected(policy, paths.returns - least[paths.origins])
    firsts.append(_Flow(once if setting.on_policy else paths.flows(paths.visits(policy), policy), gains))
    if table is None and paths.loop is None:
        return _for_softmax(sites, policy, firsts, seconds, mix)

    weights = _by_pair(sites, firsts, (shape[0], shape[2], shape[1])).swapaxes(1, 2)
    squares = _by_pair(sites, seconds, (len(seconds), shape[2], shape[1])).swapaxes(1, 2)
    gram = np.zeros((len(mix), shape[0], shape[0]))
    table = _softmax_table(setting) if table is None else table
    pairs = (sites.states[:, None].astype(np.intp) * shape[2] + np.arange(shape[2])).ravel()
    psi = table.reshape(policy.size, -1)
    total = float(squares.sum(axis=0).ravel() @ np.vecdot(psi, psi)[pairs])
    rows = np.repeat(sites.starts.astype(np.intp), shape[2]) * shape[0] + np.arange(shape[0])[:, None]
    where = rows.ravel(), np.tile(pairs, shape[0])
    by_kind = csr_array((weights.ravel(), where), shape=(mix.size, policy.size))
    parts, width = [], CHUNK // max(len(visits), mix.size) + 1
    for block in np.split(psi, range(width, psi.shape[1], width), axis=1):  # Every figure is a sum over D.
        m = resolved(by_kind @ block, by_kind @ np.abs(block)).reshape(*mix.shape, -1)
        gram += m @ m.swapaxes(1, 2)
        parts.append(np.stack([np.tensordot(mix[:, :-1], m[:, :-1], 2), mix[:, -1] @ m[:, -1]]))
        for question, second in zip(questions, seconds, strict=True):
            total += _between_steps(paths, behaviour, visits, question.taken, second.later.x[0], block)
    mean, truth = np.concatenate(parts, axis=1)
    return Answer(gram, total, mean, truth)


def _by_pair(
    sites: Sites, flows: list[_Flow], shape: tuple[int, int, int], low: int = 0, least: int = 0
) -> Floats:
    """The flows' sums at the sites from `low`, [kinds, A, sites], for the kinds with the `least` reach."""
    from mdp_lab.exact.groups.path_kernels import pair_sums

    sums, row = np.zeros(shape), 0
    for moves, later in flows:
        row += pair_sums(sites.moves, moves, *later, low, least, sums[row:])
    return sums


def _for_softmax(
    sites: Sites, policy: Floats, firsts: list[_Flow], seconds: list[_Flow], mix: Floats
) -> Answer:
    """No state comes twice, so an episode's scores are orthogonal, and each site's share stands alone."""
    from mdp_lab.exact.groups.path_kernels import add_by_start, softmax_vectors

    gram, means, total = np.zeros((*mix.shape, mix.shape[1])), np.zeros((2, *policy.shape)), 0.0
    reach, step = np.concatenate([flow.later.reach for flow in firsts]), CACHED // policy.shape[1] + 1
    for low in range(0, len(sites.nodes), step):
        starts, states = sites.starts[low : low + step], sites.states[low : low + step]
        kinds, pairs = np.flatnonzero(reach > low), (policy.shape[1], len(states))
        m = _by_pair(sites, firsts, (len(kinds), *pairs), low, least=low + 1)
        total += softmax_vectors(
            states, policy, m, _by_pair(sites, seconds, (len(seconds), *pairs), low).sum(axis=0)
        )
        add_by_start(starts, states, m, kinds, mix, gram, means)
    return Answer(gram + np.tril(gram, -1).swapaxes(1, 2), total, means[0].ravel(), means[1].ravel())


def _between_steps(
    paths: Paths, behaviour: Floats, visits: Floats, taken: Floats, square: Floats, psi: Floats
) -> float:
    """The part of E[square |Z|^2] in which a score meets the sum of those before it."""
    offsets, target, pair, probability = paths.edges
    source, chance = np.repeat(np.arange(len(visits)), np.diff(offsets)), taken.ravel()[pair] * probability
    shape = len(visits), len(psi)
    arriving: Floats = csr_array((visits[source] * chance, (target, pair)), shape=shape) @ psi
    leaving: Floats = csr_array((square[target] * chance, (source, pair)), shape=shape) @ psi
    return 2 * float((paths.forward(behaviour, arriving.T.copy()) * leaving.T).sum())


def _per_visit(taken: Floats, behaviour: Floats) -> Floats:
    return np.divide(taken, behaviour, out=np.zeros_like(taken), where=behaviour > 0)


def _softmax_table(setting: Setting) -> Floats:
    policy = setting.policy
    require_room("a softmax's scores on a model with loops", (policy.size,) * 2, "pass narrower `scores`")
    states, table = np.arange(len(policy)), np.zeros((*policy.shape, *policy.shape))
    table[states, :, states] = np.eye(policy.shape[1]) - policy[:, None]
    return table.reshape(*policy.shape, -1)
