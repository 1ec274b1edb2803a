import math

import numpy as np
import pytest

import mdp_lab as ml
from deep.configs.on_policy_configs import PPO
from mdp_lab import lqg, zoo

FRACTIONS = (
    ml.GAE,
    ml.VTrace,
    zoo.chain(3).with_gamma,
    lambda x: lqg.LQG(1, 1, gamma=x),
    lambda x: ml.gae([0], [0], [0], [0], [0], lam=x),
    lambda x: PPO(gamma=x),
)
COUNTS = (
    lambda n: ml.NStep(n).steps,
    lambda n: ml.GAE(0.5, n).window,
    lambda n: ml.evaluate(zoo.chain(3), [0, 0, 0], horizon=n).horizon,
    lambda n: PPO(epochs=n).epochs,
)


@pytest.mark.parametrize("take", FRACTIONS)
def test_a_fraction_has_one_rule_everywhere(take):
    take(np.float32(0.5))
    for bad in True, np.False_, "0.5", math.nan, -0.1, 1.5, 10**400:
        with pytest.raises(ValueError, match="must be a number from 0 to 1, got"):
            take(bad)


@pytest.mark.parametrize("take", COUNTS)
def test_a_count_has_one_rule_everywhere(take):
    assert [repr(take(three)) for three in (3, 3.0, np.int8(3))] == ["3"] * 3
    for bad in True, "3", 2.5, 0, math.inf, math.nan:
        with pytest.raises(ValueError, match="must be a whole number, at least 1, got"):
            take(bad)
