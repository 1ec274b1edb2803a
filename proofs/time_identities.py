"""Identities over time: for every length, every sequence of rewards and every critic."""

from sympy import Product, Sum

from proofs.asymptotics import Limit
from proofs.blocks import V, delta, gae, gamma, j, k, lam, n, n_step_advantage, r, sequence, t
from proofs.identity import Identity
from proofs.language import Backward, Expr, Named
from proofs.theorem import Cancellation, Theorem


def telescoping() -> Theorem:
    def errors(steps: Expr) -> Expr:
        return Sum(gamma**k * delta(t + k), (k, 0, steps - 1))

    rows = [[gamma**i * term for term in (r[t + i], gamma * V[t + i + 1], -V[t + i])] for i in range(4)]
    return Theorem(
        "The n-step advantage is a discounted sum of TD errors",
        "Each TD error subtracts the value that the one before it added. Only the rewards, the first "
        "value and the last value are left.",
        [Identity(errors(n), n_step_advantage(t, n))],
        Identity(errors(n + 1), n_step_advantage(t, n), title="One TD error too many"),
        picture=Cancellation("Written out for four steps; terms of one colour cancel.", errors(4), rows),
    )


def weights() -> Theorem:
    def leading(count: Expr) -> Expr:
        return Sum((1 - lam) * lam ** (j - 1), (j, 1, count))

    return Theorem(
        "GAE's weights sum to 1",
        "The j-step advantage gets a share that shrinks geometrically. With n steps left, the longest one "
        "also takes the shares of those that do not exist. Nothing is divided, so lambda = 1 is covered.",
        [
            Identity(leading(n - 1) + lam ** (n - 1), 1, least={n: 1}, title="With n steps left"),
            Limit(leading(n), 1, -(lam**n), n, lam, title="With no end"),
        ],
        Identity(leading(n - 1) + lam**n, 1, least={n: 1}, title="The last weight has one lambda too many"),
    )


def mixture() -> Theorem:
    def leading(count: Expr) -> Expr:
        return Sum((1 - lam) * lam ** (j - 1) * n_step_advantage(t, j), (j, 1, count))

    def whole(count: Expr) -> Expr:
        return leading(count - 1) + lam ** (count - 1) * n_step_advantage(t, count)

    increment = (gamma * lam) ** n * gamma * lam * delta(t + n + 1)
    return Theorem(
        "The mixture of n-step advantages is GAE",
        "A TD error that is k steps ahead occurs in every advantage longer than k, and their weights add up "
        "to lambda to the k. When gamma lambda < 1, the changes from one length to the next shrink "
        "geometrically, so the mixtures converge, to GAE's infinite sum. Without its last weight the mixture "
        "has the same limit only if lambda < 1: at lambda = 1 it is 0.",
        [
            Identity(whole(n), gae(t, n), least={n: 1}, title="With n steps left"),
            Limit(whole(n + 2), whole(n + 1), increment, n, gamma * lam, title="The mixtures converge"),
            Limit(leading(n), gae(t, n), -(lam**n) * n_step_advantage(t, n), n, lam, title="With no end"),
        ],
        Identity(leading(n), gae(t, n), least={n: 1}, title="The infinite mixture, simply cut off"),
    )


def nested() -> Theorem:
    def form(end: Expr) -> Expr:
        return Backward(r[k] + gamma * (1 - lam) * V[k + 1], gamma * lam, (k, t, t + n - 1), end) - V[t]

    return Theorem(
        "The nested form of GAE",
        "After each reward, trust the critic with weight 1 - lambda and the rest of the trajectory with "
        "weight lambda. The innermost bracket has only the critic to trust.",
        [Identity(form(V[t + n]), gae(t, n))],
        Identity(form(0), gae(t, n), least={n: 1}, title="Nothing in the innermost bracket"),
    )


def recursion() -> Theorem:
    return Theorem(
        "The backward recursion computes GAE",
        "Take the first TD error out of the sum. The rest is the next step's estimate, times gamma lambda.",
        [
            Identity(gae(t, n + 1), delta(t) + gamma * lam * gae(t + 1, n), title="One step"),
            Identity(Backward(delta(k), gamma * lam, (k, t, t + n - 1)), gae(t, n), title="The whole loop"),
        ],
        Identity(gae(t, n + 1), delta(t) + lam * gae(t + 1, n), title="The trace decays by lambda alone"),
    )


def varying_traces() -> Theorem:
    c, w, end = sequence("c"), sequence("w"), sequence("e")[t + n]

    def products(first: Expr, lag: int) -> Expr:
        return Sum(Product(w[j], (j, first, k - lag)) * c[k], (k, first, first + n - 1))

    whole = products(t, 1) + Product(w[j], (j, t, t + n - 1)) * end
    return Theorem(
        "The backward recursion with a different trace at each step",
        "Each term c is multiplied by every trace w before it, and the end by all of them. Retrace and "
        "V-trace are this recursion, with w = gamma lambda times a clipped ratio.",
        [Identity(Backward(c[k], w[k], (k, t, t + n - 1), end), whole)],
        Identity(
            Backward(c[k], w[k], (k, t, t + n - 1)), products(t, 0), title="A term meets its own trace too"
        ),
    )


def endpoints() -> Theorem:
    rewards = Sum(gamma**k * r[t + k], (k, 0, n - 1))
    return Theorem(
        "Lambda 0 is the TD error, and lambda 1 is the return minus the critic",
        "At lambda 0 only the first term is left. At lambda 1 the sum telescopes; its last value is 0 if the "
        "episode terminated, and otherwise stands for the rewards that were not seen.",
        [
            Identity(gae(t, n, 0), delta(t), least={n: 1}, title="Lambda 0"),
            Identity(gae(t, n, 1), rewards + gamma**n * V[t + n] - V[t], title="Lambda 1"),
        ],
        Identity(gae(t, n, 1), rewards - V[t], least={n: 1}, title="A truncated episode needs no last value"),
    )


def traces() -> Theorem:
    g = sequence("g")

    def backward_view(lag: int) -> Expr:
        trace = Named(sequence("z")[t], Sum((gamma * lam) ** (t - j) * g[j], (j, 0, t - lag)))
        return Sum(delta(t) * trace, (t, 0, n - 1))

    forward_view = Sum(g[t] * gae(t, n - t), (t, 0, n - 1))
    trace = Sum((gamma * lam) ** (t - j) * g[j], (j, 0, t))
    earlier = Sum((gamma * lam) ** (t - 1 - j) * g[j], (j, 0, t - 1))
    return Theorem(
        "Eligibility traces make the forward view's update",
        "Let g be any one coordinate of the critic's gradient at each step. Both views add the same "
        "products of a gradient and a later TD error, in a different order. The critic is frozen for the "
        "episode, so both see the same values.",
        [
            Identity(forward_view, backward_view(0), title="Summed over an episode of n steps"),
            Identity(trace, gamma * lam * earlier + g[t], title="The trace z can be kept step by step"),
        ],
        Identity(
            forward_view, backward_view(1), title="The trace is used before the step's gradient is added"
        ),
    )
