import pytest
import sympy as sp

from proofs import Identity, define, prove
from proofs.blocks import Backward, Product, Sum, k, m, n, t

whole = {
    fact: sp.Symbol("w", integer=True, **{fact: True}) for fact in ("positive", "negative", "even", "nonzero")
}
p, x = sp.Symbol("p", positive=True), sp.IndexedBase("x", positive=True)


@pytest.mark.parametrize(
    "state",
    [
        lambda: Identity(Sum(abs(m), (m, -2, 2)), 0),
        lambda: Identity(Product(abs(m), (m, -1, -1)), -1),
        lambda: Identity(Backward(abs(m), 1, (m, -1, 1)), 0),
        lambda: Identity(Sum(abs(m), (m, n - 1, n)), 2 * n - 1),
        lambda: Identity(Sum(abs(m), (m, k, k)), k),
        lambda: Identity(Sum(abs(m), (m, k, k), (k, -1, 1)), 0),
        lambda: Identity(Sum(0 ** (w := whole["positive"]), (w, 0, 2)), 0),
        lambda: Identity(Sum((-1) ** (w := whole["even"]), (w, 0, 1)), 2),
        lambda: Identity(Sum(sp.KroneckerDelta(w := whole["nonzero"], 0), (w, -1, 1)), 0),
        lambda: Identity((-1) ** (w := whole["even"]), 1, sizes={w: 2}),
        lambda: Identity(abs(w := whole["negative"]), -w, least={w: 1}),
        lambda: Identity(abs(p), -1, where=[define(p, -1)]),
        lambda: Identity(abs(p), -1, where=[define(p, 2 * p + 1)]),
        lambda: Identity(abs(x[t]), -1, sizes={t: 2}, where=[define(x[t], -1)]),
    ],
)
def test_values_that_contradict_a_symbol_are_refused(state):
    with pytest.raises(ValueError, match="was made with"):
        state()


@pytest.mark.parametrize(
    "identity",
    [
        Identity(Sum(abs(m), (m, 0, 2)), 3),
        Identity(Sum(abs(m), (m, n - 1, n)), 2 * n - 1, least={n: 1}),
        Identity(Sum(abs(m), (m, 2 - k, 2 - k), (k, 0, 2)), 3),
        Identity(Sum(abs(whole["negative"]), (whole["negative"], -2, -1)), 3),
        Identity(abs(p), 2, where=[define(p, 2)]),
    ],
)
def test_values_that_suit_a_symbol_are_proved(identity):
    assert prove(identity).proved
