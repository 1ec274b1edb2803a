import numpy as np
import pytest
import sympy as sp

import mdp_lab as ml
from proofs import closed_form
from proofs.blocks import gamma, lam

p, e, theta = sp.symbols("p e theta", real=True)
coin = ml.MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [False, True])


def assert_agrees(form, mdp, policy, error, values):
    def number(formula):
        return np.array(sp.ImmutableMatrix(formula).xreplace(values).evalf(30), float)

    mdp = mdp.with_gamma(float(values[gamma]))
    truth = ml.evaluate(mdp, number(policy))
    moments = ml.moments(mdp, number(policy), ml.GAE(float(values[lam])), truth.v + number(error).ravel())
    for formula, expected in [
        (form.v, truth.v[:, None]),
        ([form.j], truth.j),
        (form.q, truth.q),
        (form.advantage, truth.advantage),
        (form.bias, moments.bias),
        (form.variance, moments.variance),
    ]:
        np.testing.assert_allclose(number(formula), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(("seed", "termination"), [(0, 0.0), (1, 0.3), (2, 0.3)])
def test_agrees_with_the_numeric_engine_with_everything_symbolic(seed, termination):
    mdp = ml.zoo.random_model(states=2, actions=2, outcomes=2, seed=seed, termination=termination)
    policy, error = [[p, 1 - p], [0.25, 0.75]], [e, -0.5]
    form = closed_form(mdp, policy, error=error)
    for numbers in ("9/10 3/5 1/3 2", "1/2 1 1 -1", "0 0 0 1"):
        values = dict(zip((gamma, lam, p, e), map(sp.Rational, numbers.split()), strict=True))
        assert_agrees(form, mdp, policy, error, values)


def test_a_softmax_policy_and_a_critic_of_zero():
    mdp = ml.zoo.forest()
    policy = [[sp.exp(theta) / (1 + sp.exp(theta)), 1 / (1 + sp.exp(theta))]] * 3
    error = -closed_form(mdp, policy, gamma=0.9).v
    form = closed_form(mdp, policy, gamma=0.9, error=error)
    assert_agrees(form, mdp, policy, error, {gamma: 0.9, lam: sp.Rational(1, 2), theta: sp.S.One})


def test_the_derivative_of_j_is_the_policy_gradient():
    mdp = ml.zoo.forest().with_gamma(0.9)
    j = closed_form(mdp, [[p, 1 - p]] * 3, gamma=0.9).j
    scores = np.tile([[1 / 0.3], [-1 / 0.7]], (3, 1, 1))
    exact = ml.gradient_moments(mdp, [[0.3, 0.7]] * 3, ml.MonteCarlo(), scores=scores).truth
    assert float(j.diff(p).subs(p, sp.Rational(3, 10))) == pytest.approx(exact[0], rel=1e-10)


def test_a_geometric_episode_has_variance_2_whatever_the_critic():
    form = closed_form(coin, gamma=1, lam=1, error=[e])
    assert (form.v[0], form.bias[0], form.variance[0]) == (2, -e, 2)


def test_thirds_are_recognised():
    lake = ml.from_gym("FrozenLake-v1")
    assert closed_form(lake, ml.optimal(lake).policy, gamma=1).j == sp.Rational(14, 17)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: closed_form(ml.from_gym("Taxi")), "500 states"),
        (
            lambda: closed_form(ml.zoo.forest(states=12), [[x, 1 - x] for x in sp.symbols("p:12")]),
            "for V may",
        ),
        (
            lambda: closed_form(ml.zoo.forest(states=12), error=sp.symbols("e:12")).variance,
            "the variance may",
        ),
        (lambda: closed_form(ml.zoo.forest(), gamma=1).v, "may never end"),
        (lambda: closed_form(ml.zoo.corner_grid(), [0] * 16, gamma=1).v, "may never end"),
        (lambda: closed_form(ml.zoo.forest(), [[p, p]] * 3), "sum to 2\\*p"),
        (lambda: closed_form(ml.zoo.forest(), [[sp.S(2), -1]] * 3), "outside"),
        (lambda: closed_form(ml.zoo.forest(), [p, 1 - p]), "shape"),
        (lambda: closed_form(coin, error=[e, e]), "shape"),
        (lambda: closed_form(coin, error=[sp.nan]), "finite"),
        (lambda: closed_form(coin, gamma=1.5), "gamma must be"),
        (lambda: closed_form(coin, lam="x"), "lam must be"),
        (lambda: closed_form("forest"), "must be an MDP"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
