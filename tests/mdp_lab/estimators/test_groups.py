import itertools
import statistics

import numpy as np
import pytest

import mdp_lab as ml


def test_leave_one_out():
    assert ml.RLOO(4).weights([1, 0, 0, 0]) == pytest.approx([1, -1 / 3, -1 / 3, -1 / 3])


def test_grpo():
    weights = ml.GRPO(4).weights([1, 0, 0, 0], [3, 1, 1, 2])
    assert weights == pytest.approx([0.5, -0.5, -0.5, -0.25], rel=1e-5)


@pytest.mark.parametrize(
    ("baseline", "scale", "length"),
    list(itertools.product(["none", "mean", "others"], ["none", "std"], ["none", "episode", "group"])),
)
def test_every_option_against_one_episode_at_a_time(baseline, scale, length):
    rng = np.random.default_rng(0)
    returns, lengths = rng.normal(size=(2, 3, 5)), rng.integers(1, 9, (2, 3, 5))
    weights = ml.Group(5, baseline, scale, length, eps=0.1).weights(returns, lengths)
    for *group, i in np.ndindex(returns.shape):
        r, steps = returns[*group].tolist(), lengths[*group].tolist()
        b = {"none": 0, "mean": statistics.mean(r), "others": statistics.mean(r[:i] + r[i + 1 :])}[baseline]
        s = {"none": 1, "std": statistics.stdev(r) + 0.1}[scale]
        per = {"none": 1, "episode": steps[i], "group": statistics.mean(steps)}[length]
        assert weights[*group, i] == pytest.approx((r[i] - b) / (s * per))


@pytest.mark.parametrize("eps", [0, 1e-6])
def test_a_tie_has_no_weight(eps):
    assert not ml.Group(3, scale="std", eps=eps).weights([0.1] * 3).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.RLOO(1), "size must be"),
        (lambda: ml.Group(4, baseline="median"), "baseline must be"),
        (lambda: ml.Group(4, eps=-1), "eps must be"),
        (lambda: ml.RLOO(4).weights([1, 2]), r"shape \[..., 4\]"),
        (lambda: ml.RLOO(2).weights([1, np.nan]), "finite"),
        (lambda: ml.GRPO(2).weights([1, 2]), "needs the lengths"),
        (lambda: ml.GRPO(2).weights([1, 2], [1, 0]), "at least 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
