"""The symbols and forward definitions that the theorems are written in, for your identities too."""

import sympy as sp
from sympy import Product, Sum

from proofs.language import Backward, Expr, Named, variables

__all__ = [
    "Backward",
    "Product",
    "Sum",
    "V",
    "delta",
    "gae",
    "gamma",
    "j",
    "k",
    "lam",
    "m",
    "n",
    "n_step_advantage",
    "r",
    "sequence",
    "t",
]

gamma, lam = sp.symbols("gamma lambda", real=True)
n, m, t = sp.symbols("n m t", integer=True, nonnegative=True)  # Two lengths and a time.
k, j = sp.symbols("k j", integer=True)  # To sum over.


def sequence(name: str) -> Expr:
    """An arbitrary sequence or table of real numbers: `x = sequence("x")`, then `x[t]` or `x[s, a]`."""
    return sp.IndexedBase(name, real=True)


r, V = sequence("r"), sequence("V")  # Rewards, and the critic's value of the state at each time.


def delta(time: Expr) -> Expr:
    """The TD error r[t] + gamma V[t+1] - V[t]."""
    return Named(sequence("delta")[time], r[time] + gamma * V[time + 1] - V[time])


def n_step_advantage(time: Expr, steps: Expr) -> Expr:
    """`steps` discounted rewards, plus the critic's value where they end, minus its value at the start."""
    i = _unused(time, steps)
    rewards = Sum(gamma**i * r[time + i], (i, 0, steps - 1))
    return Named(sequence("A")[time, steps], rewards + gamma**steps * V[time + steps] - V[time])


def gae(time: Expr, steps: Expr, lam: Expr = lam) -> Expr:
    """The sum of `steps` TD errors, discounted by gamma lam."""
    i = _unused(time, steps, lam)
    return Named(
        sequence("GAE")[time, steps, lam], Sum((gamma * lam) ** i * delta(time + i), (i, 0, steps - 1))
    )


def _unused(*arguments: Expr) -> Expr:
    """A variable to sum over that captures none of the caller's."""
    taken = variables(sp.Tuple(*arguments))
    return next((i for i in (k, j) if i not in taken), sp.Dummy("i", integer=True))
