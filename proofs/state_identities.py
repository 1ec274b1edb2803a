"""Identities over states and actions, on a model of fixed size in which every entry is a symbol.

p[s, a, x] is the chance of going on to state x. A row may sum to less than 1: the rest terminates.
"""

import sympy as sp
from sympy import Sum

from proofs.blocks import V, gamma, lam, r, sequence
from proofs.identity import Definition, Identity, define
from proofs.language import Expr
from proofs.theorem import Theorem

s, x, a, b = sp.symbols("s x a b", integer=True)  # A state and the next; an action and the next.
p, pi, mu, Q, A, W = map(sequence, ("p", "pi", "mu", "Q", "A", "W"))

SIZE = "2 states and 2 actions"
MODEL = "The model goes from state s under action a to state x with chance p, and otherwise terminates. "


def _actions(term: Expr, action: Expr = a) -> Expr:
    return Sum(term, (action, 0, 1))


def _next(term: Expr) -> Expr:
    return Sum(p[s, a, x] * term, (x, 0, 1))


def _distribution(policy: Expr) -> Definition:
    return Definition(policy[s, 1], _actions(policy[s, a]), 1)


def _state_values(values: Expr, policy: Expr) -> Definition:
    return define(values[s], _actions(policy[s, a] * (r[s, a] + gamma * _next(values[x]))))


def _action_target(values: Expr, policy: Expr) -> Expr:
    return r[s, a] + gamma * _next(_actions(policy[x, b] * values[x, b], b))


def _truth() -> list[Definition]:
    """V and Q each solve their own Bellman equation, so how they are related is left to prove."""
    values = [_state_values(V, pi), define(Q[s, a], _action_target(Q, pi))]
    return [_distribution(pi), *values, define(A[s, a], Q[s, a] - V[s])]


def _claim(left: Expr, right: Expr, where: list[Definition], title: str = "") -> Identity:
    return Identity(left, right, where=where, sizes={s: 2, a: 2}, title=title)


def values() -> Theorem:
    start, d = sequence("rho"), sequence("d")
    visits = define(d[s], start[s] + gamma * Sum(d[x] * _actions(pi[x, a] * p[x, a, s]), (x, 0, 1)))
    where = [*_truth(), visits]
    earned = Sum(d[s] * _actions(pi[s, a] * r[s, a]), (s, 0, 1))
    return Theorem(
        "How V, Q, A and J are related",
        MODEL
        + "V and Q are defined apart, each by its own Bellman equation. J is the reward collected over the "
        "discounted visits d from the start distribution rho.",
        [
            _claim(V[s], _actions(pi[s, a] * Q[s, a]), where, "V is the mean of Q"),
            _claim(_actions(pi[s, a] * A[s, a]), 0, where, "The advantage has mean 0"),
            _claim(Q[s, a], r[s, a] + gamma * _next(V[x]), where, "Q is one reward and the next V"),
            _claim(earned, Sum(start[s] * V[s], (s, 0, 1)), where, "J is the mean of V at the start"),
        ],
        _claim(_actions(A[s, a]), 0, where, "The advantages sum to 0 without the policy's weights"),
        SIZE,
    )


def td_mean() -> Theorem:
    paid, e = sequence("R"), sequence("e")
    ends = 1 - _next(1)
    where = [define(r[s, a], _next(paid[s, a, x]) + ends * paid[s, a, 2]), *_truth()]

    def mean(here: Expr, there: Expr) -> Expr:
        return _next(paid[s, a, x] + gamma * there - here) + ends * (paid[s, a, 2] - here)

    return Theorem(
        "With the true V, the TD error's mean is the advantage",
        MODEL + "Each outcome pays its own reward R; outcome 2 is termination, and has no next value. The "
        "reward and the next value average to Q, and the value that is subtracted is not random.",
        [_claim(mean(V[s], V[x]), A[s, a], where)],
        _claim(mean(V[s] + e[s], V[x] + e[x]), A[s, a], where, "It also holds for a critic with an error e"),
        SIZE,
    )


def death_state() -> Theorem:
    def claim(last_reward: Expr, title: str) -> Identity:
        survives = gamma * (r[s, a] + _next(W[x]))
        undiscounted = define(W[s], _actions(pi[s, a] * (survives + (1 - gamma) * (last_reward + W[2]))))
        return _claim(
            W[s], V[s], [_distribution(pi), _state_values(V, pi), define(W[2], 0), undiscounted], title
        )

    return Theorem(
        "Discounting is a chance of dying",
        MODEL
        + "W is the undiscounted value when each step also leads, with chance 1 - gamma, to a state 2 that "
        "pays nothing for ever. The fatal step keeps its reward. Only the means agree, not the variances.",
        [claim(r[s, a], "")],
        claim(0, "The fatal step pays nothing"),
        SIZE + ", and the death state",
    )


def least_squares() -> Theorem:
    w, y, behaviour_v = sequence("w"), sequence("y"), sequence("U")
    guess, mean = sp.symbols("v ybar", real=True)
    sample = [Definition(w[2], Sum(w[x], (x, 0, 2)), 1), define(mean, Sum(w[x] * y[x], (x, 0, 2)))]

    def loss(value: Expr) -> Expr:
        return Sum(w[x] * (y[x] - value) ** 2, (x, 0, 2))

    fitted = Definition(W[s], _actions(mu[s, a] * (r[s, a] + gamma * _next(W[x]) - W[s])), 0)
    replay = [_distribution(mu), fitted, _state_values(behaviour_v, mu)]
    return Theorem(
        "Least squares gives the mean, so a replayed V critic learns the behaviour's value",
        "The loss of a guess v on targets y with chances w is the loss of their mean plus a square, so "
        "the mean is best. "
        + MODEL
        + "A table W fitted to replayed targets rests where its mean error is 0 under the behaviour mu. "
        "That is mu's value U, whatever the current policy is.",
        [
            _claim(loss(guess), loss(mean) + (guess - mean) ** 2, sample, "The mean has the least loss"),
            _claim(W[s], behaviour_v[s], replay, "The fixed point under replay"),
        ],
        _claim(W[s], V[s], [*replay, _distribution(pi), _state_values(V, pi)], "It learns the policy's V"),
        "3 targets; " + SIZE,
    )


def q_critic() -> Theorem:
    d = sequence("d")

    def claim(next_action: Expr, title: str) -> Identity:
        fitted = Definition(W[s, a], d[s, a] * (_action_target(W, next_action) - W[s, a]), 0)
        where = [_distribution(pi), _distribution(mu)][: 1 + (next_action == mu)]
        return _claim(W[s, a], r[s, a] + gamma * _next(V[x]), [*where, _state_values(V, pi), fitted], title)

    return Theorem(
        "A Q critic learns the current policy's Q, whoever acted",
        MODEL + "The buffer holds each pair with frequency d, and the next action is drawn afresh from the "
        "policy. A table W rests where each pair's weighted error is 0, so d cancels. That point is "
        "unique only if every pair is in the buffer.",
        [claim(pi, "")],
        claim(mu, "The next action may come from the buffer's policy mu"),
        SIZE,
    )


def gae_bias() -> Theorem:
    e, later, u = sequence("e"), sequence("M"), sequence("u")
    estimate = r[s, a] - V[s] - e[s] + gamma * _next(V[x] + e[x] + lam * later[x])
    where = [
        _distribution(pi),
        _state_values(V, pi),
        define(A[s, a], r[s, a] + gamma * _next(V[x]) - V[s]),
        define(later[s], _actions(pi[s, a] * estimate)),
        define(u[s], e[s] + gamma * lam * _actions(pi[s, a] * _next(u[x]))),
    ]
    return Theorem(
        "GAE's bias comes from the critic's error alone",
        MODEL
        + "The critic is V + e. By the backward recursion, M is GAE's mean in each state, and u sums the "
        "errors ahead at the rate gamma lambda. The bias is a baseline, which cannot move the gradient, "
        "and a part that vanishes at lambda 1.",
        [
            _claim(later[s], gamma * (1 - lam) * _actions(pi[s, a] * _next(u[x])) - e[s], where, "Given s"),
            _claim(estimate - A[s, a], gamma * (1 - lam) * _next(u[x]) - e[s], where, "Given s and a"),
        ],
        _claim(
            estimate - A[s, a], gamma * (1 - lam) * _next(e[x]) - e[s], where, "Only the next error counts"
        ),
        SIZE,
    )
