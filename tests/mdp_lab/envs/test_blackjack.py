import gymnasium as gym
import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.envs.simulation.trial import Contradicted, Trial


@pytest.mark.parametrize(
    ("options", "best", "uniform"),
    [
        ({}, -0.04311311, -0.39417456),
        ({"natural": True}, -0.04311311, -0.39417456),  # Sutton and Barto's rules overrule it.
        ({"sab": False}, -0.04655598, -0.39589599),
        ({"sab": False, "natural": True}, -0.02572918, -0.38548260),
    ],
)
def test_values(options, best, uniform):
    mdp = ml.from_gym("Blackjack-v1", gamma=1, **options)
    assert ml.optimal(mdp).j == pytest.approx(best, abs=1e-8)
    assert ml.evaluate(mdp, ml.uniform_policy(mdp)).j == pytest.approx(uniform, abs=1e-8)
    Trial(gym.make("Blackjack-v1", **options), mdp, np.arange(mdp.n_states)).play(1500, None)


def test_real_play_tells_the_rules_apart():
    mdp = ml.from_gym("Blackjack-v1")
    with pytest.raises(Contradicted, match=r"reward 1\.5"):
        Trial(gym.make("Blackjack-v1", sab=False, natural=True), mdp, np.arange(mdp.n_states)).play(
            1500, None
        )


def test_the_optimum_does_not_peek():
    mdp = ml.from_gym("Blackjack-v1", gamma=1)
    best, actions = ml.optimal(mdp).policy.argmax(axis=1), {}
    assert all(
        actions.setdefault(seen, action) == action
        for seen, action in zip(mdp.observations, best, strict=True)
    )
    # Sutton and Barto, figure 5.2.
    assert [actions[16, 10, 0], actions[13, 2, 0], actions[18, 9, 1]] == [1, 0, 1]


def test_wrapped_blackjack_does_not_peek_either():
    mdp = ml.from_simulator(gym.wrappers.FlattenObservation(gym.make("Blackjack-v1")), gamma=1)
    assert (ml.optimal(mdp).j, mdp.observations[0].shape) == (pytest.approx(-0.04311311, abs=1e-8), (45,))
