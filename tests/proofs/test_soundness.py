"""False statements are never proved, by the rules themselves and not thanks to the search for examples."""

import itertools
import math
import random
from fractions import Fraction

import pytest
import sympy as sp
from sympy import Product, Sum

from proofs import Definition, Identity, algebra, define, prove
from proofs.asymptotics import Limit
from proofs.blocks import Backward, V, delta, gae, gamma, j, k, lam, m, n, n_step_advantage, r, sequence, t
from proofs.induction import find_proof
from proofs.language import Undecidable
from proofs.verdicts import Family, decide

x, y = sp.symbols("x y", real=True)
s = sp.Symbol("s", integer=True)
errors = Sum(gamma**k * delta(t + k), (k, 0, n - 1))
geometric = Sum(lam**k, (k, 0, n - 1))


@pytest.fixture(autouse=True)
def _give_up_sooner(monkeypatch):
    monkeypatch.setattr(algebra, "BUDGET", algebra.BUDGET // 5)


def rules_prove(identity):
    try:
        return bool(find_proof(identity))
    except Undecidable:
        return False


def telescoping_plus(extra):
    return Identity(errors, n_step_advantage(t, n) + extra)


FALSE = {
    "a polynomial that is 0 up to 20": telescoping_plus(sp.prod(n - i for i in range(21))),
    "a product that is 0 up to 20": telescoping_plus(Product(n - k, (k, 0, 20))),
    "a floor that is 0 up to 20": telescoping_plus(sp.floor(n / 21)),
    "a binomial that is 0 up to 20": telescoping_plus(sp.binomial(n, 21)),
    "a case that is 0 up to 20": telescoping_plus(sp.Piecewise((0, n <= 20), (1, True))),
    "a sum that stops at 20": Identity(Sum(r[k], (k, 0, sp.Min(n, 20))), Sum(r[k], (k, 0, n))),
    "right step, wrong base": telescoping_plus(1),
    "right step with a multiplier, wrong base": Identity(
        gamma**n * Sum(r[k], (k, 0, n)), gamma**n * (Sum(r[k], (k, 0, n)) + 1)
    ),
    "right base, wrong step": telescoping_plus(n),
    "true at t = 0 only": Identity(Sum(r[t + k], (k, 0, n)), Sum(r[k], (k, 0, n))),
    "true on both axes only": Identity(n * m, 0),
    "false at 0 only": Identity(0**n, 0),
    "a division that hides lambda = 1": Identity(geometric, (1 - lam**n) / (1 - lam)),
    "a division on both sides": Identity(1 / x, 1 / x),
    "another divisor is assumed": Identity(geometric, (1 - lam**n) / (1 - lam), nonzero=[lam]),
    "a negative power at n = 0": Identity(Sum(lam ** (k - 1), (k, 0, n)), Sum(lam ** (k - 1), (k, 0, n))),
    "a division by n": Identity((n**2 + n) / n, n + 1),
    "only one entry is assumed": Identity(
        Sum((r[k] + 1) / r[k], (k, 0, n)), n + 1 + Sum(1 / r[k], (k, 0, n)), nonzero=[r[n]]
    ),
    "a hidden zero divides": Identity(x / ((y + 1) ** 2 - y**2 - 2 * y - 1), 0),
    "a captured variable": Identity(
        Sum(Sum(r[j] * V[k], (j, 0, n)), (k, 0, n)), Sum(Sum(r[k] * V[k], (j, 0, n)), (k, 0, n))
    ),
    "transposed indices": Identity(Sum(r[j, k], (j, 0, n), (k, 0, m)), Sum(r[k, j], (j, 0, n), (k, 0, m))),
    "a shadowed length": Identity(Sum(n, (n, 0, n)), n * (n + 1)),
    "a free namesake of the index": Identity(Sum(r[t], (t, 0, n)), (n + 1) * r[t]),
    "a strided sum": Identity(Sum(r[2 * k], (k, 0, n)), Sum(r[k], (k, 0, 2 * n))),
    "a sum of products": Identity(Sum(r[k] * V[k], (k, 0, n)), Sum(r[k], (k, 0, n)) * Sum(V[k], (k, 0, n))),
    "a product of sums": Identity(
        Product(r[k] + V[k], (k, 0, n)), Product(r[k], (k, 0, n)) + Product(V[k], (k, 0, n))
    ),
    "a product with a zero in it": Identity(Product(k, (k, 0, n)), Product(k, (k, 1, n))),
    "entries that coincide": Identity(Product(r[k] - r[0], (k, 0, n)), Product(r[k] - r[0], (k, 1, n))),
    "a power of a sum": Identity((x + y) ** n, x**n + y**n, least={n: 1}),
    "a sign under a power": Identity((-x) ** n, x**n),
    "a recursion's end": Identity(Backward(r[k], x, (k, 0, n), 1), Backward(r[k], x, (k, 0, n))),
    "a recursion run forwards": Identity(Backward(r[k], x, (k, 0, n)), Sum(x ** (n - k) * r[k], (k, 0, n))),
    "a root": Identity(sp.sqrt(x**2), x),
    "a tiny difference": Identity(x, x + sp.Rational(1, 10**60)),
    "false in the last case only": Identity(s * (s - 1), 0, sizes={s: 3}),
    "false for negative integers": Identity(abs(s), s),
    "a definition is not a wish": Identity(x, 1, where=[Definition(x, 2 * x, y)]),
}

NEITHER = {
    "a reversed range": Identity(Sum(r[k], (k, 0, n - 2)) + r[n - 1], Sum(r[k], (k, 0, n - 1))),
    "a range that may be reversed": Identity(Sum(1, (k, t, n)), n - t + 1),
    "a reversed inner range": Identity(Sum(Sum(1, (j, 2, k)), (k, 0, n)), Sum(k - 1, (k, 0, n))),
    "an infinite range": Identity((1 - lam) * Sum(lam**k, (k, 0, sp.oo)), 1),
    "true up to 500": Identity(sp.floor(n / 501), 0),
    "true but foreign": Identity(sp.sin(x) ** 2 + sp.cos(x) ** 2, 1),
    "nan": Identity(sp.nan, sp.nan),
    "infinity": Identity(sp.oo + x, sp.oo),
    "a length that is not whole": Identity(Sum(1, (k, 1, x)), x),
    "an assumption that cannot hold": Identity(0, 1, nonzero=[(x + 1) ** 2 - x**2 - 2 * x - 1]),
    "definitions with no solution": Identity(0, 1, where=[Definition(x, x, x + 1)]),
    "definitions with many solutions": Identity(r[0], 0, where=[Definition(r[s], r[0], r[1])], sizes={s: 2}),
    "defined twice": Identity(x, 2, where=[define(x, 1), define(x, 2)]),
    "defined after its use": Identity(x, y, where=[define(x, y + 1), define(y, x)]),
    "not linear": Identity(x, 0, where=[Definition(x, x**2, x)]),
    "defined against the assumption": Identity(0 * x, x, where=[define(x, 0)], nonzero=[x]),
    "false only where it is not claimed": Identity(
        abs(sequence("p")[0] ** 2), sequence("p")[0] ** 2 + sp.floor(sp.exp(-1 - x**2))
    ),
    "too long": Identity(Sum(r[k], (k, 0, 10**9)), 0),
}


@pytest.mark.parametrize("name", FALSE)
def test_false_statements_are_refuted(name):
    assert not rules_prove(FALSE[name])
    proof = prove(FALSE[name])
    assert (proof.verdict, bool(proof)) == ("refuted", False)
    assert "left side" in " ".join(str(proof).split())


@pytest.mark.parametrize("name", NEITHER)
def test_what_cannot_be_settled_is_unknown_and_says_why(name):
    proof = prove(NEITHER[name])
    assert proof.verdict == "unknown"
    assert proof.reason in " ".join(str(proof).split())


def test_the_counterexample_is_the_first_length_that_fails():
    found = prove(FALSE["a floor that is 0 up to 20"]).counterexample
    assert (found.values[n], found.right - found.left) == (21, 1)
    found = prove(FALSE["a division that hides lambda = 1"]).counterexample
    assert (found.values[lam], found.right) == (1, None)


def test_a_counterexample_respects_assumptions():
    positive = sp.Symbol("p", positive=True)
    assert (
        prove(
            Identity(
                sp.Max(positive + 1, x**2) + sp.Min(positive, 0, evaluate=False), sp.Max(positive + 1, x**2)
            )
        ).verdict
        == "unknown"
    )
    assert prove(Identity(abs(sp.sign(r[0])), 1, nonzero=[r])).verdict == "unknown"
    assert prove(Identity(abs(sp.sign(r[0])), 1)).verdict == "refuted"


def test_a_huge_expansion_is_given_up():
    total = sum(sp.symbols("a:h"))
    with pytest.raises(Undecidable, match="too large"):
        find_proof(Identity(total**200, total**199 * (total - x) + x * total**199))


TRUE = {
    "geometric": Identity(geometric, (1 - lam**n) / (1 - lam), nonzero=[1 - lam]),
    "squares": Identity(Sum(k**2, (k, 1, n)), n * (n + 1) * (2 * n + 1) / 6),
    "powers of two": Identity(Sum(2**k, (k, 0, n)), 2 ** (n + 1) - 1),
    "a later start": Identity(Sum(r[k], (k, 0, n - 2)) + r[n - 1], Sum(r[k], (k, 0, n - 1)), least={n: 1}),
    "a running mean": Identity(
        Sum(r[k], (k, 0, n)) / (n + 1),
        Sum(r[k], (k, 0, n - 1)) / n + (r[n] - Sum(r[k], (k, 0, n - 1)) / n) / (n + 1),
        least={n: 1},
    ),
    "a batch in two parts": Identity(gae(t, n + m), gae(t, n) + (gamma * lam) ** n * gae(t + n, m)),
    "a telescoping product": Identity(Product(r[k + 1] / r[k], (k, 0, n - 1)), r[n] / r[0], nonzero=[r]),
    "a caller's k is not captured": Identity(
        Sum(n_step_advantage(k, 1), (k, 0, n)), Sum(delta(k), (k, 0, n))
    ),
    "a shadowed length": Identity(2 * Sum(n, (n, 0, n)), n * (n + 1)),
    "a definition": Identity(x * (1 - gamma), y, where=[define(x, y + gamma * x)]),
}


@pytest.mark.parametrize("name", TRUE)
def test_true_statements_are_proved(name):
    assert prove(TRUE[name]).verdict == "proved"


@pytest.mark.parametrize(
    ("left", "remainder", "rate"),
    [
        (lam**n, lam ** (n + 1), lam),
        (n, n, lam),
        (2**n * lam**n, 2**n * lam**n, lam),
        (lam**n * Product(r[k], (k, 0, n)), lam**n * Product(r[k], (k, 0, n)), lam),
        (lam**n * Sum((1 + gamma) ** k, (k, 0, n)), lam**n * Sum((1 + gamma) ** k, (k, 0, n)), lam),
        (lam**n * r[0] ** n, lam**n * r[0] ** n, lam),
        (gamma**n, gamma**n, lam),
    ],
)
def test_a_limit_needs_a_true_remainder_that_decays(left, remainder, rate):
    assert decide(Limit(left, 0, remainder, n, rate)).verdict == "unknown"


def test_one_false_member_fails_a_family():
    assert decide(Family([Identity(x, x), Identity(x, y), Identity(y, y)], "")).verdict == "refuted"


# Each template is written once, over `total` and `product`, and is run both on symbols and on fractions.
def _telescoping(o, total, product, r, V, g, lam, n, t):
    left = total(
        lambda k: g ** (k + o[0]) * (r[t + k] + g * V[t + k + 1 + o[1]] - V[t + k]), o[2], n - 1 + o[3]
    )
    return left, total(lambda k: g**k * r[t + k + o[4]], 0, n - 1 + o[5]) + g ** (n + o[6]) * V[
        t + n + o[7]
    ] - V[t]


def _shift(o, total, product, r, V, g, lam, n, t):
    left = total(lambda k: (g * lam) ** (k + o[0]) * r[t + k + o[1]], o[2], n + o[3])
    return left, total(lambda k: (g * lam) ** (k - t + o[4]) * r[k + o[5]], t + o[6], t + n + o[7])


def _swap(o, total, product, r, V, g, lam, n, t):
    left = total(
        lambda i: V[i] * total(lambda k: g ** (k - i + o[0]) * r[k], i + o[1], n + o[2]), 0, n + o[3]
    )
    return left, total(
        lambda k: r[k + o[4]] * total(lambda i: g ** (k - i) * V[i], o[5], k + o[6]), 0, n + o[7]
    )


def _survival(o, total, product, r, V, g, lam, n, t):
    left = total(
        lambda k: (1 - r[k + o[0]]) * product(lambda i: r[i + o[1]], o[2], k - 1 + o[3]), o[4], n + o[5]
    )
    return left, 1 - product(lambda i: r[i], o[6], n + o[7])


def _on_symbols(template, offsets):
    def binder(kind):
        def build(term, first, last):
            i = sp.Dummy("i", integer=True)
            return kind(term(i), (i, first, last))

        return build

    sides = template(offsets, binder(Sum), binder(Product), r, V, gamma, lam, n, t)
    return Identity(*sides, least={n: 1}, nonzero=[gamma, lam])


def _holds_on_fractions(template, offsets):
    """None if a range is reversed."""
    rng = random.Random(1)
    tables = [{i: Fraction(rng.randint(2, 10**6), 7) for i in range(-3, 14)} for _ in range(2)]
    lengths = []

    def binder(join):
        def run(term, first, last):
            lengths.append(last + 1 - first)
            return join(map(term, range(first, last + 1)))

        return run

    fixed = binder(sum), binder(math.prod), *tables, Fraction(3, 7), Fraction(5, 11)
    sides = [template(offsets, *fixed, *whole) for whole in itertools.product(range(1, 6), range(2))]
    return all(left == right for left, right in sides) if min(lengths) >= 0 else None


@pytest.mark.parametrize("template", [_telescoping, _shift, _swap, _survival])
def test_agrees_with_fractions_on_off_by_one_variants(template):
    """Every single slip, and every pair of slips that undo each other."""
    variants = {}
    for count in range(3):
        for places in itertools.combinations(range(8), count):
            for slips in itertools.product((-1, 1), repeat=count):
                offsets = tuple(dict(zip(places, slips, strict=True)).get(i, 0) for i in range(8))
                if (holds := _holds_on_fractions(template, offsets)) or count < 2:
                    variants[offsets] = holds
    assert {True, False} <= set(variants.values())
    for offsets, holds in variants.items():
        identity = _on_symbols(template, offsets)
        if holds is not None:
            assert prove(identity).verdict == ("proved" if holds else "refuted"), offsets
        assert holds or not rules_prove(identity), offsets


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Identity(x, 0.1 * x), "rounded number 0.1"),
        (lambda: Identity("x", x), "left must be a scalar"),
        (lambda: Identity(x, True), "right must be a scalar"),
        (lambda: Identity(sp.eye(2), 1), "left must be a scalar"),
        (lambda: Identity(r, r), "left must be a scalar"),
        (lambda: Identity(n, sp.Symbol("n")), "two different symbols are called n"),
        (lambda: Identity(r[0], sp.Symbol("r", real=True)), "two different symbols are called r"),
        (lambda: Identity(sp.Symbol("A", commutative=False) * x, 1), "finite number"),
        (lambda: Identity(Sum(x, (x, 0, n)), 0), "integer=True"),
        (lambda: Identity(n, n, least={n: -1}), r"least\[n\] must be from 0"),
        (lambda: Identity(s, 1, sizes={s: 0}), r"sizes\[s\] must be from 1"),
        (lambda: Identity(n, n, least={n: 1}, sizes={n: 2}), "both"),
        (lambda: Identity(x, x, nonzero=x), "nonzero must be a list"),
        (lambda: Identity(x, x, where=[sp.Eq(x, 1)]), "list of definitions"),
        (lambda: define(n, 1), "unknown must be"),
        (lambda: prove(sp.Eq(x, y)), r"Identity\(left, right\)"),
    ],
)
def test_bad_statements_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(("option", "count"), [("least", 0), ("sizes", 2)])
def test_a_positive_symbol_cannot_start_at_zero(option, count):
    positive = sp.Symbol("P", integer=True, positive=True)  # 0**P is 0 as soon as it is typed.
    with pytest.raises(ValueError, match="cannot start at 0"):
        Identity(0**positive, 0, **{option: {positive: count}})
