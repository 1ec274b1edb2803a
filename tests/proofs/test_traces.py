"""The backward recursion with a trace that changes, however its sum of products is numbered."""

import pytest

from proofs import Identity, prove
from proofs.blocks import Backward, Product, Sum, V, delta, gamma, j, k, n, r, sequence, t

w = sequence("w")
FORMS = {
    "from 0": lambda late: Identity(
        Backward(delta(k), gamma * w[k], (k, 0, n)),
        Sum(gamma**k * Product(w[j], (j, 0, k - 1 + late)) * delta(k), (k, 0, n)),
    ),
    "with the next step's trace, and an end": lambda late: Identity(
        Backward(r[k], w[k + 1], (k, 1, n), V[n + 1]),
        Sum(Product(w[j], (j, 2, k)) * r[k], (k, 1, n)) + Product(w[j], (j, 2, n + 1 + late)) * V[n + 1],
    ),
    "counted from t": lambda late: Identity(
        Backward(r[k], w[k], (k, t, t + n - 1)),
        Sum(Product(w[t + j + late], (j, 0, k - 1)) * r[t + k], (k, 0, n - 1)),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_it_is_proved_and_a_slip_of_one_step_is_refuted(name):
    assert [prove(FORMS[name](late)).verdict for late in (0, 1)] == ["proved", "refuted"]
