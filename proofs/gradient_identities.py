"""Identities about the policy gradient, in any one parameter of any differentiable policy."""

import sympy as sp
from sympy import Sum

from proofs.blocks import j, k, n, r, sequence, t
from proofs.identity import Definition, Identity, define
from proofs.language import Expr, Named
from proofs.theorem import Theorem

a, b = sp.symbols("a b", integer=True)
pi, slope, psi = sequence("pi"), sequence("pidot"), sequence("psi")

SCORE = "The score psi is the derivative of log pi. Probabilities sum to 1, so their derivatives sum to 0. "


def _policy(actions: int, *history: Expr) -> list[Definition]:
    last, each = (*history, actions - 1), (*history, b)
    return [
        Definition(pi[last], Sum(pi[each], (b, 0, actions - 1)), 1),
        Definition(slope[last], Sum(slope[each], (b, 0, actions - 1)), 0),
        define(psi[each], slope[each] / pi[each]),
    ]


def baseline() -> Theorem:
    q, value = sequence("Q"), sp.Symbol("v", real=True)

    def claim(left: Expr, right: Expr, title: str) -> Identity:
        mean = Sum(pi[a] * psi[a] * left, (a, 0, 2))
        return Identity(mean, right, where=_policy(3), sizes={b: 3}, nonzero=[pi], title=title)

    return Theorem(
        "A state's baseline has mean zero under the gradient",
        SCORE
        + "A baseline v that is the same for every action comes out of the mean, and multiplies that 0.",
        [
            claim(value, 0, "The baseline's term"),
            claim(
                q[a] - value, Sum(slope[a] * q[a], (a, 0, 2)), "What is left is the derivative of the mean"
            ),
        ],
        claim(sequence("u")[a], 0, "The baseline may depend on the action"),
        "3 actions",
    )


def causality() -> Theorem:
    def weighted(first: Expr, last: Expr) -> Expr:
        return Sum(psi[j] * Sum(r[k], (k, first, last)), (j, 0, n - 1))

    chances, slopes = [pi[0], pi[1], 1 - pi[0] - pi[1]], [slope[0], slope[1], -slope[0] - slope[1]]
    mean_score = sum(chances[i] * Named(psi[t, i], slopes[i] / chances[i]) for i in range(3))

    # Two steps, in full. The second policy and the second reward depend on the first action.
    def two_steps(term: Expr, title: str) -> Identity:
        mean = Sum(pi[a] * pi[a, b] * term, (b, 0, 1), (a, 0, 1))
        gradient = Sum((slope[a] * pi[a, b] + pi[a] * slope[a, b]) * (r[a] + r[a, b]), (b, 0, 1), (a, 0, 1))
        where = [*_policy(2), *_policy(2, a)]
        return Identity(mean, gradient, where=where, sizes={a: 2, b: 2}, nonzero=[pi], title=title)

    return Theorem(
        "Past rewards drop out of the gradient",
        SCORE
        + "Split each step's return into past and future. Given the history, the past is a constant, and "
        "so a baseline. What is 0 for every history is 0 on average.",
        [
            Identity(weighted(0, n - 1), weighted(j, n - 1) + weighted(0, j - 1), title="The split"),
            Identity(
                mean_score * Sum(r[k], (k, 0, t - 1)), 0, nonzero=chances, title="The past, given any history"
            ),
            two_steps(psi[a] * (r[a] + r[a, b]) + psi[a, b] * r[a, b], "Rewards to go give J's derivative"),
        ],
        two_steps(psi[a] * r[a] + psi[a, b] * r[a, b], "Future rewards drop out too"),
        "3 actions at any time; all paths of 2 steps with 2 actions",
    )


def reparameterisation() -> Theorem:
    mean, sigma, noise, action, centre = sp.symbols("mu sigma epsilon action centre", real=True)
    q, moment, degree = sequence("q"), sequence("M"), 5
    value = sp.Add(*(q[i] * (action - centre) ** i for i in range(degree + 1)))
    log_density = -((action - mean) ** 2) / (2 * sigma**2) - sp.log(sigma)
    drawn = {action: mean + sigma * noise}
    where = [define(moment[0], 1), define(moment[1], 0), define(moment[k + 2], (k + 1) * moment[k])]

    def expectation(expr: Expr) -> Expr:
        powers = sp.Poly(sp.expand(expr.xreplace({centre: mean})), noise)
        return sum(factor * moment[power] for (power,), factor in powers.terms())

    def claim(scored: Expr, moved: Expr, title: str) -> Identity:
        score = expectation((log_density.diff(scored) * value).xreplace(drawn))
        path = expectation(value.xreplace(drawn).diff(moved))
        return Identity(score, path, where=where, sizes={k: degree + 1}, nonzero=[sigma], title=title)

    return Theorem(
        "The score-function and reparameterised gradients have the same mean",
        "The action is mu + sigma epsilon, and M holds the moments of the standard normal epsilon. Q is a "
        "polynomial with coefficients q about the current mean. The left side is the mean of Q times the "
        "score, and the right side is the mean of Q's derivative along the drawn action.",
        [claim(mean, mean, "In mu"), claim(sigma, sigma, "In sigma")],
        claim(sigma, mean, "Sigma's gradient needs no factor epsilon"),
        f"one action, Q of degree {degree}",
    )
