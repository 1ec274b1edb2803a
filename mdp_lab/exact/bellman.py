"""One step of look-ahead, and how much of it can be rounding error."""

from dataclasses import dataclass
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import norm

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact.linear.series import ROUNDOFF, UNDERFLOW
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import one_hot


@dataclass(frozen=True)
class Precision:
    """What a model's table allows to be proved."""

    entry_error: float  # Of a probability under a policy, relative; includes rows that sum to 1 only nearly.
    cancelled: float  # The most reward that cancels within one action's mean, and can leave rounding behind.
    leak: float  # The least share of the future that any action loses, to the discount or to termination.
    likeliest_end: float  # The highest probability with which any action terminates.

    def noise(self, size: float, earned: float | None = None) -> float:
        """The rounding error of one backup of values up to `size`, with mean rewards up to `earned`.

        By default, that of an action that is worth no more than `size` itself.
        """
        total = size + (2 * size if earned is None else earned) + self.cancelled
        return self.entry_error * total + UNDERFLOW if total else 0.0


_PRECISIONS: WeakKeyDictionary[MDP, Precision] = WeakKeyDictionary()


def precision(mdp: MDP) -> Precision:
    """Measured once for each model."""
    if mdp not in _PRECISIONS:
        # A sum of n terms is off by n roundings, and one that was checked to be 1 by 3 n.
        longest = int(np.diff(mdp.offsets).max())
        entry_error = (4 * (longest + mdp.n_actions) + 4) * ROUNDOFF
        paid = np.abs(mdp.reward)
        paid *= mdp.probability
        cancelled = np.add.reduceat(paid, mdp.offsets[:-1]) - np.abs(mdp.expected_reward.ravel())
        going_on = mdp.live @ np.ones(mdp.n_states)
        leak = 1 - mdp.gamma * min(float(going_on.max()) * (1 + entry_error), 1)
        _PRECISIONS[mdp] = Precision(entry_error, float(np.abs(cancelled).max()), leak, 1 - going_on.min())
    return _PRECISIONS[mdp]


def backup(mdp: MDP, v: Floats) -> Floats:
    """Q = E[r + gamma V' | s, a], [S, A]."""
    live = mdp.live
    is_full = len(live.data) == mdp.n_actions * mdp.n_states**2  # Then its entries are a dense matrix.
    step = live.data.reshape(live.shape) if is_full else live
    q: Floats = (step @ (mdp.gamma * v)).reshape(mdp.n_states, mdp.n_actions)
    q += mdp.expected_reward
    return q


def ending(mdp: MDP) -> Floats:
    """The probability that each pair ends the episode, [S * A]."""
    return np.add.reduceat(mdp.probability * mdp.terminated, mdp.offsets[:-1])


def best(q: Floats, temperature: float = 0.0) -> Floats:
    """The maximum over actions; with a temperature, `temperature log sum exp(q / temperature)`."""
    # numpy reduces a short last axis ten times more slowly than this.
    top: Floats = reduce(np.maximum, q.T) if q.shape[1] * 16 < len(q) else q.max(axis=1)
    return top + temperature * np.log(_odds(q, top, temperature).sum(axis=1)) if temperature else top


def greedy(q: Floats, temperature: float = 0.0) -> Floats:
    """The policy that attains `best`."""
    if not temperature:
        return one_hot(q.argmax(axis=1), q.shape[1])
    odds = _odds(q, best(q), temperature)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def chosen(q: Floats, actions: Ints) -> Floats:
    """Each state's entry for its action, [S]."""
    return np.take(q, np.arange(0, q.size, q.shape[1]) + actions)


def average(policy: Floats, x: Floats, temperature: float = 0.0) -> Floats:
    """E[x - temperature log policy] over the policy's actions, [S]."""
    if temperature:
        x = x - temperature * np.log(np.where(policy > 0, policy, 1))
    mean: Floats = np.einsum("sa,sa->s", policy, x)
    return mean


def earned(mdp: MDP, policy: Floats, temperature: float) -> float:
    """The most that one step pays under a policy, before gains and losses cancel."""
    return float(average(policy, np.abs(mdp.expected_reward)).max()) + bonus_limit(mdp, temperature)


def bonus_limit(mdp: MDP, temperature: float) -> float:
    """Bounds the entropy bonus of one step, with room for the rounding of its logarithms."""
    return temperature * (2 + 2 * float(np.log(mdp.n_actions))) if temperature else 0.0


def largest(x: Floats) -> float:
    return float(np.abs(x).max())


def length(x: Floats) -> float:
    """The Euclidean norm. BLAS scales as it sums, so no square overflows or underflows."""
    return float(norm(x.ravel(), check_finite=False))


def _odds(q: Floats, top: Floats, temperature: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp((q - top[:, None]) / temperature)
