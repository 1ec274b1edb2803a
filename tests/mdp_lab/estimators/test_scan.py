import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mdp_lab as ml

EXAMPLE = [3, 1, 2, 5], [2, 4, 8, 16], [4, 12, 16, 32]
SECOND, NEVER = [False, True, False, False], [False] * 4


def batch(seed, length, width, dtype=np.float64):
    """Random steps in which, within an episode, a next value is the following value."""
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, length, width)).astype(dtype)
    terminated, truncated = rng.random((2, length, width)) < 0.15
    next_values[:-1] = np.where((terminated | truncated)[:-1], next_values[:-1], values[1:])
    return rewards, values, next_values, terminated, truncated


def by_definition(formula, arrays):
    """`formula` sees the rest of one episode: rewards, values, next values (0 at the end), and any extras."""
    rewards, values, next_values, terminated, truncated, *extras = arrays
    out = np.empty(rewards.shape)
    for t, n in np.ndindex(out.shape):
        ends = [*np.flatnonzero((terminated | truncated)[t:, n]), len(out) - t - 1]
        rest = slice(t, t + ends[0] + 1), n
        following = np.where(terminated[rest], 0, next_values[rest])
        out[t, n] = formula(rewards[rest], values[rest], following, *(extra[rest] for extra in extras))
    return out


def n_step(n, gamma):
    def formula(r, v, following):
        k = min(n, len(r))
        return sum(gamma**t * r[t] for t in range(k)) + gamma**k * following[k - 1] - v[0]

    return formula


def mixture(lam, gamma, window=math.inf):
    def formula(*episode):
        k = min(window, len(episode[0]))
        weights = [(1 - lam) * lam ** (n - 1) for n in range(1, k)] + [lam ** (k - 1)]
        return sum(weight * n_step(n, gamma)(*episode) for n, weight in enumerate(weights, 1))

    return formula


batches = st.builds(batch, st.integers(0, 999), st.integers(1, 12), st.sampled_from([1, 3, 9, 20]))
fractions = st.sampled_from([0.0, 0.4, 0.95, 1.0])


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        (SECOND, NEVER, [2.25, -3, 3.25, 5]),
        (NEVER, SECOND, [3.75, 3, 3.25, 5]),
        (SECOND, SECOND, [2.25, -3, 3.25, 5]),
    ],
)
def test_an_episode_that_ends_with_the_second_step(terminated, truncated, expected):
    assert ml.gae(*EXAMPLE, terminated, truncated, 0.5, 0.5).tolist() == expected
    targets = ml.estimate(ml.GAE(0.5), *EXAMPLE, terminated, truncated, 0.5, target=True)
    assert (targets - EXAMPLE[1]).tolist() == expected


@given(batches, fractions, fractions, st.integers(1, 5))
def test_on_policy_estimates_follow_their_forward_definitions(arrays, gamma, lam, n):
    for estimator, formula in [
        (ml.GAE(lam), mixture(lam, gamma)),
        (ml.GAE(lam, window=n), mixture(lam, gamma, n)),
        (ml.VTrace(lam), mixture(lam, gamma)),
        (ml.NStep(n), n_step(n, gamma)),
        (ml.TD(), n_step(1, gamma)),
        (ml.MonteCarlo(), n_step(math.inf, gamma)),
    ]:
        found = ml.estimate(estimator, *arrays, gamma)
        np.testing.assert_allclose(found, by_definition(formula, arrays), atol=1e-12)


@given(batches, fractions, fractions, st.sampled_from([0.8, 1.5, math.inf]))
def test_off_policy_estimates_follow_their_forward_definitions(arrays, gamma, lam, rho_max):
    ratios = np.random.default_rng(0).uniform(0, 2, arrays[0].shape)

    def v_trace(start):
        def formula(r, v, following, ratio):
            delta, rho, c = r + gamma * following - v, np.minimum(ratio, rho_max), np.minimum(ratio, 1.2)
            terms = ((gamma * lam) ** t * c[start:t].prod() * rho[t] * delta[t] for t in range(start, len(r)))
            return (delta[0] if start else v[0]) + sum(terms)

        return formula

    def retrace(r, q, following, ratio):
        delta, c = r + gamma * following - q, lam * np.minimum(ratio, 1)
        return q[0] + sum(gamma**t * c[1 : t + 1].prod() * delta[t] for t in range(len(r)))

    for estimator, target, formula in [
        (ml.VTrace(lam, rho_max, 1.2), False, v_trace(1)),
        (ml.VTrace(lam, rho_max, 1.2), True, v_trace(0)),
        (ml.Retrace(lam), False, retrace),
        (ml.Retrace(lam), True, retrace),
    ]:
        found = ml.estimate(estimator, *arrays, gamma, ratios, target=target)
        np.testing.assert_allclose(found, by_definition(formula, (*arrays, ratios)), atol=1e-11)


def both(*arrays, gamma=0.9):
    return ml.gae(*arrays, gamma, 1.0), ml.estimate(ml.MonteCarlo(), *arrays, gamma)


def test_integer_rewards_give_float_returns():
    for found in both([1, 1, 1], [0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]):
        np.testing.assert_allclose(found, [2.71, 1.9, 1])


def test_nan_after_termination_does_not_leak():
    for found in both([1.0, 1.0], [0.0, 0.0], [0.0, math.nan], [0, 1], [0, 0]):
        np.testing.assert_allclose(found, [1.9, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("convert", [np.copy, np.asfortranarray, torch.tensor])
def test_the_kind_and_float_type_are_kept_and_inputs_untouched(convert, dtype):
    arrays = batch(0, 7, 11, dtype)
    given_arrays = [convert(array) for array in arrays]
    for found in both(*given_arrays):
        assert (type(found), found.dtype) == (type(given_arrays[0]), given_arrays[0].dtype)
        np.testing.assert_allclose(found, by_definition(n_step(math.inf, 0.9), arrays), atol=1e-5)
    for before, after in zip(arrays, given_arrays, strict=True):
        np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_with_gradients_and_float_flags(dtype):
    tensors = [torch.tensor(array, dtype=dtype, requires_grad=True) for array in (*EXAMPLE, SECOND, NEVER)]
    found = ml.gae(*tensors, torch.tensor(0.5), np.float32(0.5))
    assert found.tolist() == [2.25, -3, 3.25, 5]
    assert not found.requires_grad


def test_an_empty_batch_has_no_estimates():
    assert [found.shape for found in both(*batch(0, 0, 3))] == [(0, 3), (0, 3)]


@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize(("position", "name"), [(0, "rewards"), (1, "values"), (2, "next_values")])
def test_a_value_that_is_not_finite_is_named(position, name, bad, width):
    arrays = batch(0, 9, width)
    arrays[position][7, 1], arrays[3][7, 1], arrays[3][3, 1] = bad, False, True
    for estimator in (ml.GAE(0.0), ml.NStep(2)):
        with pytest.raises(ValueError, match=rf"^{name}\[7, 1\] is {bad}"):
            ml.estimate(estimator, *arrays)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.zeros((4, 1))}, r"values has shape \(4, 1\), but rewards has shape \(4,\)"),
        ({"rewards": np.zeros((4, 1, 1))}, "time-major"),
        ({"terminated": [0, 0.99, 0, 0]}, r"terminated\[1\] is 0.99, but must be 0 or 1"),
        ({"truncated": None}, "truncated must hold real numbers"),
        ({"lam": 2}, "lam must be a number from 0 to 1, got 2"),
        ({"gamma": math.nan}, "gamma must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    names = "rewards", "values", "next_values", "terminated", "truncated"
    with pytest.raises(ValueError, match=message):
        ml.gae(**dict(zip(names, (*EXAMPLE, NEVER, NEVER), strict=True)) | change)


@pytest.mark.parametrize(
    "build", [lambda: ml.GAE(1.1), lambda: ml.GAE(1, 0), lambda: ml.NStep(2.5), lambda: ml.VTrace(c_max=-1)]
)
def test_bad_estimators_are_refused(build):
    with pytest.raises(ValueError, match="must be"):
        build()


def test_a_description_cannot_work_in_place():
    class InPlace(ml.Estimator):
        def rest(self, step):
            total = step.reward
            total += step.next_value
            return total, 0.5

    with pytest.raises(ValueError, match="read-only"):
        ml.estimate(InPlace(), *batch(0, 4, 3))


@pytest.mark.parametrize("returned", [None, np.zeros((4, 3)), (np.zeros(5), 0.5)])
def test_a_description_that_returns_no_pair_is_named(returned):
    class Mine(ml.Estimator):
        def rest(self, step):
            return returned

    with pytest.raises(ValueError, match=r"Mine must return \(c, w\)"):
        ml.estimate(Mine(), *batch(0, 4, 3))


def test_a_float32_lambda_costs_no_precision():
    step = ml.Step(reward=0, value=0, next_value=0, gamma=0.99)
    assert float(ml.GAE(np.float32(1)).rest(step)[1]) == 0.99


@given(batches, st.sampled_from([ml.GAE(0.9), ml.NStep(3), ml.VTrace(0.5)]))
def test_plain_python_gives_the_same_bits(arrays, estimator):
    """A resumed run changes from one to the other at a different step."""
    plain = ml.estimate(estimator, *arrays, compiled=False)
    np.testing.assert_array_equal(plain, ml.estimate(estimator, *arrays))
