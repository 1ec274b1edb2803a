"""The code that `mdp_lab` ships, run on symbols and compared with the forward definitions.

The left side of every claim comes out of that code. The right side is written here, as a sum over the future.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from sympy import Product, Sum

from mdp_lab.estimators import scan
from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo, NStep, Retrace, Step, VTrace
from mdp_lab.estimators.scan_inputs import Experience
from proofs.blocks import V, delta, gae, gamma, j, k, lam, n, n_step_advantage, r, sequence, t
from proofs.identity import Identity
from proofs.language import Backward, Expr
from proofs.opaque import Flattener
from proofs.theorem import Theorem
from proofs.verdicts import Family

Forward = Callable[[Expr, Expr], Expr]  # The estimate at a time, from that many steps.

Q, U, ratio = sequence("Q"), sequence("U"), sequence("w")
rho_max, c_max = sp.symbols("rho_max c_max", real=True)
rho, c, unit = sequence("rho"), sequence("c"), sequence("u")
CLIPPED = ((rho_max, rho), (c_max, c), (1, unit))

LENGTH = 4  # The shortest batch in which a window can hold two later steps and still cut something off.
FLAGS = {"terminates": (True, False), "is truncated": (False, True), "has both flags": (True, True)}
SHOWN = "step 0, when step 1 is truncated"
SIZE = f"{LENGTH} steps, with up to two episode ends of any kind at any place"


def described(estimator: Estimator, time: Expr = t, steps: Expr = n) -> Expr:
    """What an estimator's description makes of `steps` >= 1 steps of one episode, for use in an `Identity`.

    The ratio is the sequence w. A Q critic is the sequence Q, and the policy's mean of the next Q is U.
    """

    def step(at: Expr) -> Step:
        critic = (Q[at], U[at]) if estimator.q_critic else (V[at], V[at + 1])
        return Step(r[at], *critic, gamma, ratio[at])

    i = sp.Dummy("i", integer=True)
    c0, w0 = map(_name_clips, estimator.first(step(time)))
    later, decay = map(_name_clips, estimator.rest(step(i)))
    return c0 + w0 * Backward(later, decay, (i, time + 1, time + steps - 1))


def _name_clips(expr: Expr) -> Expr:
    """Use |w - limit| = w + limit - 2 min(w, limit), where each of those minima has a name."""
    expr = sp.sympify(expr)
    names = {
        abs(w - limit): w + limit - 2 * clipped[w.indices]
        for w in expr.atoms(sp.Indexed)
        if w.base == ratio
        for limit, clipped in CLIPPED
    }
    return expr.xreplace(names)


def _vtrace(outer: Expr, inner: Expr, skip: int = 1) -> Forward:
    """With `skip`, the first step has no ratio."""

    def forward(time: Expr, steps: Expr) -> Expr:
        trace = (gamma * lam) ** (k - time) * Product(inner[j], (j, time + skip, k - 1))
        return skip * delta(time) + Sum(trace * outer[k] * delta(k), (k, time + skip, time + steps - 1))

    return forward


def _retrace(time: Expr, steps: Expr) -> Expr:
    trace = gamma ** (k - time) * Product(lam * unit[j], (j, time + 1, k))
    return Q[time] + Sum(trace * (r[k] + gamma * U[k] - Q[k]), (k, time, time + steps - 1))


def _td(time: Expr, steps: Expr) -> Expr:
    return n_step_advantage(time, 1)


def descriptions() -> Theorem:
    def claim(title: str, estimator: Estimator, forward: Forward) -> Identity:
        return Identity(described(estimator), forward(t, n), least={n: 1}, title=title)

    return Theorem(
        "Each shipped description is its forward definition",
        "The left sides are the estimators' own first and rest, called on symbols, for n steps of one "
        "episode. The ratio of the policy to the behaviour is w; clipped at rho max, c max and 1 it is "
        "rho, c and u. Retrace's critic is Q, and U is the policy's mean of the next Q.",
        [
            claim("MonteCarlo", MonteCarlo(), n_step_advantage),
            claim("NStep, whose window sets n", NStep(2), n_step_advantage),
            claim("TD", TD(), _td),
            claim("GAE", GAE(lam), gae),
            claim("VTrace", VTrace(lam, rho_max, c_max), _vtrace(rho, c)),
            claim("Retrace", Retrace(lam), _retrace),
        ],
        claim("VTrace with its two clips swapped", VTrace(lam, rho_max, c_max), _vtrace(c, rho)),
    )


class _Column(NamedTuple):
    """One environment's steps. Neighbouring columns have different symbols, so a mix-up shows."""

    start: int
    ends: dict[int, str]  # From a time to a key of FLAGS.

    def times(self) -> range:
        return range(self.start, self.start + LENGTH)

    def last(self, time: int) -> int:
        return min(end for end in (*self.ends, self.times()[-1]) if end >= time)

    def flags(self, time: int) -> tuple[bool, bool]:
        return FLAGS.get(self.ends.get(time, ""), (False, False))


def _columns() -> list[_Column]:
    patterns = [
        dict(zip(places, kinds, strict=True))
        for count in (2, 1, 0)
        for places in itertools.combinations(range(1, LENGTH + 1), count)
        for kinds in itertools.product(FLAGS, repeat=count)
    ]
    starts = itertools.cycle((0, 10))
    return [
        _Column(s, {s + p % LENGTH: kind for p, kind in ends.items()})
        for s, ends in zip(starts, patterns, strict=False)
    ]


def _table(columns: list[_Column], entry: Callable[[_Column, int], object], dtype: type = object) -> Any:
    return np.array([[entry(column, time) for time in column.times()] for column in columns], dtype).T


def _experience(columns: list[_Column], q_critic: bool = False) -> Experience:
    return Experience(
        _table(columns, lambda _, i: r[i]),
        _table(columns, lambda _, i: (Q if q_critic else V)[i]),
        _table(columns, lambda column, i: U[i] if q_critic or column.last(i) == i else V[i + 1]),
        _table(columns, lambda column, i: column.flags(i)[0], bool),
        _table(columns, lambda column, i: column.flags(i)[1], bool),
    )


def _compare(
    out: Any, columns: list[_Column], forward: Forward, window: int = LENGTH, bootstraps: bool = True
) -> Iterator[tuple[Expr, Expr, str]]:
    """Each output beside the forward definition on the rest of its episode, and the case in words."""
    written_out = cache(lambda time, steps: Flattener({}).flat(forward(sp.S(time), sp.S(steps)), {}))
    for column, outputs in zip(columns, out.T, strict=True):
        for time, output in zip(column.times(), outputs, strict=True):
            last = column.last(time)
            terminated, truncated = column.flags(last)
            final = sp.S.Zero if terminated or (truncated and not bootstraps) else U[last]
            right = written_out(time, min(window, last - time + 1)).xreplace(
                {V[last + 1]: final, U[last]: final}
            )
            yield output, right, f"step {time}, when step {last} {column.ends.get(last, 'ends the batch')}"


def _family(title: str, cases: Iterable[tuple[Expr, Expr, str]]) -> Family:
    distinct = {(left, right): words for left, right, words in sorted(cases, key=lambda x: x[2] == SHOWN)}
    members = [Identity(_name_clips(left), right, title=words) for (left, right), words in distinct.items()]
    return Family(sorted(members, key=lambda member: member.title != SHOWN), title)


def _twin(cases: Iterable[tuple[Expr, Expr, str]], title: str) -> Identity:
    left, right, _ = next(case for case in cases if case[2] == SHOWN)
    return Identity(left, right, title=title)


def _python(kernel: Any) -> Any:
    return getattr(kernel, "py_func", kernel)  # With NUMBA_DISABLE_JIT, a kernel is a plain function already.


def masks() -> Theorem:
    from mdp_lab.estimators import scan_kernels

    columns = _columns()
    ratios = _table(columns, lambda _, i: ratio[i])
    batches = {q_critic: _experience(columns, q_critic) for q_critic in (False, True)}

    def run(estimator: Estimator, target: bool = False) -> Any:
        steps = batches[estimator.q_critic]
        return scan.run_description(estimator, steps, gamma, ratios, _python(scan_kernels.scan), target)

    def claim(title: str, estimator: Estimator, forward: Forward, window: int = LENGTH) -> Family:
        return _family(title, _compare(run(estimator), columns, forward, window))

    def target(title: str, estimator: Estimator, forward: Forward) -> Family:
        return _family(
            title, _compare(run(estimator, True), columns, lambda i, steps: V[i] + forward(i, steps))
        )

    return Theorem(
        "The shipped scan stops at terminations, truncations and windows",
        "The left sides are what the masks and the scan behind ml.estimate make of arrays of symbols. At "
        "an end, the batch's next value is a new symbol U: a truncation must use it, a termination must "
        "not, and nothing from the next episode may appear. Ratios are named as in the descriptions.",
        [
            claim("MonteCarlo", MonteCarlo(), n_step_advantage),
            claim("TD", TD(), _td),
            claim("NStep(2)", NStep(2), n_step_advantage, 2),
            claim("GAE", GAE(lam), gae),
            claim("GAE with a window of 3", GAE(lam, 3), gae, 3),
            claim("VTrace", VTrace(lam, rho_max, c_max), _vtrace(rho, c)),
            claim("VTrace without clips", VTrace(lam, math.inf, math.inf), _vtrace(ratio, ratio)),
            claim("Retrace", Retrace(lam), _retrace),
            target("GAE's target for the critic", GAE(lam), gae),
            target("VTrace's target for the critic", VTrace(lam, rho_max, c_max), _vtrace(rho, c, skip=0)),
        ],
        _twin(_compare(run(GAE(lam)), columns, gae, bootstraps=False), "A truncation is a termination"),
        SIZE,
    )


def fused_gae() -> Theorem:
    from mdp_lab.estimators import scan_kernels

    def cases(width: int, forward: Forward = gae) -> Iterator[tuple[Expr, Expr, str]]:
        for first in range(0, len(every), width):
            columns = every[first : first + width]
            out = np.empty(LENGTH * len(columns), object)
            _python(scan_kernels.gae_scan)(
                *(x.ravel() for x in _experience(columns)), gamma, lam, LENGTH, out
            )
            yield from _compare(out.reshape(LENGTH, -1), columns, forward)

    every = _columns()
    return Theorem(
        "The shipped ml.gae is GAE",
        "ml.gae has a kernel of its own, with one loop for a few environments and another for many. The left "
        "sides are what each loop makes of arrays of symbols. At an end, the batch's next value is U.",
        [
            _family("A few environments", cases(scan_kernels.NARROW)),
            _family("Many environments", cases(len(every))),
        ],
        _twin(cases(len(every), n_step_advantage), "Lambda makes no difference"),
        SIZE,
    )
