"""Identities about groups of episodes, for any size G."""

import sympy as sp
from sympy import Sum

from proofs.blocks import j, k, sequence
from proofs.identity import Identity
from proofs.language import Expr, Named
from proofs.theorem import Theorem

R, Z = sequence("R"), sequence("Z")
G = sp.Symbol("G", integer=True, positive=True)


def leave_one_out() -> Theorem:
    mean, score, slope = sp.symbols("J z g", real=True)
    p, change, paid = sequence("p"), sequence("pdot"), sequence("r")

    def expected(of_score: Expr, with_own: bool = False) -> Expr:
        """E[R_j Z_k] is g if j is k, and otherwise J z, as the two episodes are independent."""
        apart = Sum(mean * of_score, (j, 0, k - 1)) + Sum(mean * of_score, (j, k + 1, G - 1))
        baseline = (apart + slope) / G if with_own else apart / (G - 1)
        return Sum(slope - baseline, (k, 0, G - 1)) / G

    chances, changes = [p[0], p[1], 1 - p[0] - p[1]], [change[0], change[1], -change[0] - change[1]]
    scores = [Named(Z[i], changes[i] / chances[i]) for i in range(3)]
    mean_score = sum(chance * z for chance, z in zip(chances, scores, strict=True))
    paired = sum(chances[i] * paid[i] * scores[i] for i in range(3))
    gradient = sum(changes[i] * paid[i] for i in range(3))
    return Theorem(
        "RLOO is unbiased",
        "An episode has the return R and the sum of scores Z, with the means J and z, and g is the mean of "
        "R Z. Another episode's return is independent of Z, so each term of the baseline has the mean J z. "
        "Probabilities sum to 1, so z is 0, and g is the derivative of J.",
        [
            Identity(
                expected(score), slope - mean * score, least={G: 2}, title="The mean of a group's gradient"
            ),
            Identity(mean_score, 0, nonzero=chances, title="z is 0"),
            Identity(paired, gradient, nonzero=chances, title="g is the derivative of J"),
        ],
        Identity(expected(0, with_own=True), slope, least={G: 2}, title="The group's mean is unbiased too"),
        "3 kinds of episode, for z and g",
    )


def group_mean() -> Theorem:
    centred = R[k] - Sum(R[j], (j, 0, G - 1)) / G
    left_out = R[k] - (Sum(R[j], (j, 0, k - 1)) + Sum(R[j], (j, k + 1, G - 1))) / (G - 1)

    def gradient(weight: Expr) -> Expr:
        return Sum(weight * Z[k], (k, 0, G - 1)) / G

    ours, theirs = gradient(centred), gradient(left_out)
    return Theorem(
        "The group's mean as a baseline is RLOO times (G - 1) / G",
        "The group's mean holds the episode's own return, with the weight 1 / G. Taking it out leaves RLOO's "
        "weight, scaled. This holds in every group, so the two have the same direction and the same noise.",
        [Identity(ours, (G - 1) / G * theirs, least={G: 2}, title="The gradient of a group of G")],
        Identity(ours, theirs, least={G: 2}, title="The two are equal"),
    )
