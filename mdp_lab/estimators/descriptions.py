"""Each advantage estimator, described once as arithmetic on a single step.

    estimate = c0 + w0 G'    for the first step, with (c0, w0) = first(step)
    G        = c  + w  G'    for later steps,    with (c, w)   = rest(step)

G' is 0 once the episode ends, the samples run out, or `window` steps have been used. The masks belong to
whatever runs the description: `scan` on samples, `exact.moments` on the table of outcomes, `proofs` on
symbols. So a description sticks to + - * / and `clip`, which suit floats, arrays and symbols alike.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdp_lab.arrays import is_labelled
from mdp_lab.estimators.groups import Group
from mdp_lab.validation import clip_limit, fraction, whole_number

Quantity: TypeAlias = Any  # A float, an array with one entry per step, or a sympy expression.
Terms: TypeAlias = tuple[Quantity, Quantity]


class Step(NamedTuple):
    """What an estimator may know about one transition (s, a, r, s').

    `value` is critic(s), or critic(s, a) for a Q critic. `next_value` is critic(s'), or the policy's mean of
    critic(s', .), and is 0 if the step terminated. `ratio` is policy(a | s) / behaviour(a | s). `state`
    and `next_state` are indices, or None where the samples come without them.
    """

    reward: Quantity
    value: Quantity
    next_value: Quantity
    gamma: Quantity
    ratio: Quantity = 1
    state: Quantity = None
    next_state: Quantity = None


def td_error(step: Step) -> Quantity:
    """delta = r + gamma critic' - critic."""
    return step.reward + step.gamma * step.next_value - step.value


def gae_terms(step: Step, lam: Quantity) -> Terms:
    """G = delta + gamma lam G'. A plain function, so that `ml.gae` can compile it into its scan."""
    return td_error(step), step.gamma * lam


def at_state(lam: Quantity, state: Quantity) -> Quantity:
    """lam(state), where `lam` is one number for all states or a tuple with one for each."""
    if not isinstance(lam, tuple):
        return lam
    if state is None:
        raise ValueError(
            "a lam for each state needs the steps' states: pass states= and next_states= to estimate"
        )
    if np.max(state, initial=0) >= len(lam):
        raise ValueError(f"lam has {len(lam):,} entries, but a step has state {np.max(state):,}")
    return np.take(lam, state)


def clip(ratio: Quantity, limit: Quantity) -> Quantity:
    """min(ratio, limit)."""
    if limit == math.inf:
        return ratio
    if _is_symbolic(ratio) or _is_symbolic(limit):
        return (ratio + limit - abs(ratio - limit)) / 2
    return np.minimum(ratio, limit)


class Estimator:
    """Subclass this and write `rest`; samples, exact moments and the agents then all accept it.

    >>> class Halved(Estimator):
    ...     def rest(self, step):
    ...         return td_error(step), step.gamma / 2
    >>> Halved().first(Step(reward=1.0, value=2.0, next_value=4.0, gamma=0.5))
    (1.0, 0.25)
    """

    q_critic = False  # True if the critic is [S, A] and the estimate is of Q, not of A.

    @property
    def steps(self) -> int | None:
        """The window: how many steps an estimate uses, the first included. None is all of them."""
        # Not a class attribute: a user's dataclass would take that as the default of its `window` field.
        window = getattr(self, "window", None)
        return None if window is None else whole_number(window, "window")

    def rest(self, step: Step) -> Terms:
        """(c, w) for every step after the first."""
        raise NotImplementedError(f"{type(self).__name__} must define rest(step), which returns (c, w)")

    def first(self, step: Step) -> Terms:
        """(c0, w0) for the step whose estimate this is."""
        return self.rest(step)

    def target(self, step: Step) -> Terms:
        """(c0, w0) for the critic's target, less critic(s_0); for a Q critic, the target itself."""
        return self.first(step)

    def first_weight(self, step: Step) -> Quantity:
        """What the step's term in the policy gradient is multiplied by. It is no part of the estimate."""
        return 1

    def require_states(self, count: int) -> None:
        """Refuse a model with this many states, if the estimator was made for another."""

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of those below, which are known to work step by step."""
        return type(self).__module__ == __name__

    @property
    def weighs_first(self) -> bool:
        """Whether it has a `first_weight` of its own, which then stands in for the step's plain ratio."""
        return type(self).first_weight is not Estimator.first_weight


@dataclass(frozen=True)
class MonteCarlo(Estimator):
    """The discounted return minus critic(s_0). Where samples are cut short, the critic supplies the rest."""

    def rest(self, step: Step) -> Terms:
        return gae_terms(step, 1)


@dataclass(frozen=True)
class NStep(Estimator):
    """r_0 + ... + gamma^(n-1) r_(n-1) + gamma^n critic(s_n) - critic(s_0), as a sum of n TD errors."""

    n: int

    def __post_init__(self) -> None:
        vars(self)["n"] = whole_number(self.n, "n")

    @property
    def steps(self) -> int:
        return self.n

    def rest(self, step: Step) -> Terms:
        return gae_terms(step, 1)


@dataclass(frozen=True)
class TD(Estimator):
    """The TD error of the first step."""

    def rest(self, step: Step) -> Terms:
        return gae_terms(step, 0)


class _Traced(Estimator):
    """`lam` is a number, or one for each state: the sum goes on into s with weight lam(s), or bootstraps."""

    lam: Quantity

    def __post_init__(self) -> None:
        if isinstance(self.lam, Mapping) or is_labelled(self.lam):
            raise ValueError("a lam for each state must be a list or an array, in the order of the states")
        if isinstance(self.lam, list | tuple) or np.ndim(self.lam):
            vars(self)["lam"] = tuple(fraction(lam, f"lam[{s}]") for s, lam in enumerate(self.lam))
        else:
            _accept(self, lam=fraction)

    def require_states(self, count: int) -> None:
        if isinstance(self.lam, tuple) and len(self.lam) != count:
            raise ValueError(f"lam has {len(self.lam):,} entries, but the model has {count:,} states")


@dataclass(frozen=True)
class GAE(_Traced):
    """The sum over t < window of (gamma lam)^t delta_t (Schulman et al., 2016).

    With a lam for each state, lam^t becomes lam(s_1) ... lam(s_t) (Sutton and Barto, section 12.8).
    """

    lam: Quantity
    window: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["window"] = self.steps

    def rest(self, step: Step) -> Terms:
        return gae_terms(step, at_state(self.lam, step.next_state))


@dataclass(frozen=True)
class VTrace(_Traced):
    """delta_0 + the sum over t >= 1 of (gamma lam)^t c_1 ... c_(t-1) rho_t delta_t (Espeholt et al., 2018).

    rho and c are the ratio clipped at `rho_max` and `c_max`; `math.inf` turns a clip off. The first step's
    ratio weights the gradient term and is no part of the estimate.
    """

    lam: Quantity = 1
    rho_max: float = 1
    c_max: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        _accept(self, rho_max=clip_limit, c_max=clip_limit)

    def first(self, step: Step) -> Terms:
        return gae_terms(step, at_state(self.lam, step.next_state))

    def rest(self, step: Step) -> Terms:
        delta, decay = gae_terms(step, at_state(self.lam, step.next_state))
        return clip(step.ratio, self.rho_max) * delta, clip(step.ratio, self.c_max) * decay

    def target(self, step: Step) -> Terms:
        return self.rest(step)

    def first_weight(self, step: Step) -> Quantity:
        return clip(step.ratio, self.rho_max)


@dataclass(frozen=True)
class Retrace(_Traced):
    """critic(s_0, a_0) + the sum over t of gamma^t c_1 ... c_t delta_t, with c = lam min(1, ratio).

    It takes a Q critic and estimates Q (Munos et al., 2016).
    """

    lam: Quantity = 1
    q_critic = True

    def first(self, step: Step) -> Terms:
        return step.value + td_error(step), step.gamma

    def rest(self, step: Step) -> Terms:
        trace = at_state(self.lam, step.state) * clip(step.ratio, 1)
        return trace * td_error(step), trace * step.gamma


def check_estimator(estimator: object) -> None:
    """Refuse what is not an estimator, or has a window that makes no sense."""
    if not isinstance(estimator, Estimator):
        hint = "; a Group goes to group_moments" * isinstance(estimator, Group)
        raise ValueError(f"expected an Estimator, such as GAE(0.95) or TD(), got {estimator!r}{hint}")
    if estimator.steps is not None:
        whole_number(estimator.steps, "window")


@contextmanager
def reading_terms(estimator: Estimator, expected: str = "(c, w), each") -> Iterator[None]:
    """Blame the estimator if what it returned cannot be read as numbers."""
    try:
        yield
    except (TypeError, ValueError) as error:
        name = type(estimator).__name__
        raise ValueError(f"{name} must return {expected} a number or one per step: {error}") from None


def check_number(rule: Callable[[Any, str], float], value: Quantity, name: str) -> None:
    """Hold a number to the rule. A symbol may stand for any."""
    if not _is_symbolic(value):
        rule(value, name)


def _accept(estimator: Estimator, **rules: Callable[[Any, str], float]) -> None:
    fields = vars(estimator)
    for name, rule in rules.items():
        check_number(rule, fields[name], name)
        if isinstance(fields[name], np.generic):  # A float32 would drag gamma * lam down to its precision.
            fields[name] = fields[name].item()


def _is_symbolic(value: Quantity) -> bool:
    return bool(getattr(value, "free_symbols", None)) or getattr(value, "dtype", None) == np.object_
