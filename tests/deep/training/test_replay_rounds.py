"""Rounds of many steps, against rounds of one."""

import numpy as np
import pytest

import deep
from deep.envs.native_copies import NativeCopies
from deep.training import start
from deep.training.many_seeds import together
from tests.support.runs import same_weights

SMALL = {"hidden": (8,), "warmup": 37, "batch": 8, "buffer": 100, "tape": False}
CASES = {
    "dqn": ("dqn", "CartPole-v1", {"train_every": 7, "explore_steps": 90, "n_step": 3}),
    "past the buffer's end": ("dqn", "forest", {"train_every": 150, "lr": "cosine:0.1:0", "anneal": False}),
    "masks": ("dqn", "Taxi", {"train_every": 9, "mask_actions": True, "explore_steps": 90}),
    "noise": ("td3", "Pendulum-v1", {"train_every": 11, "anneal": True}),
    "observations": ("sac", "Pendulum-v1", {"train_every": 11, "normalise_observations": True}),
    "rewards": ("sac", "Pendulum-v1", {"train_every": 11, "normalise_rewards": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_long_rounds_change_nothing(case, monkeypatch):
    name, env, options = CASES[case]

    def trained():
        with start(name, env, **SMALL | options) as run:
            return list(run.advance(203, every=50)), run.state_dict()["replay"], run.agent

    reports, replay, agent = trained()
    monkeypatch.setattr("deep.training.replay_loop.LONGEST_ROUND", 1)
    stepwise = trained()
    assert [report.steps for report in reports] == [50, 100, 150, 200, 203]
    assert reports == stepwise[0]
    np.testing.assert_equal(replay, stepwise[1])
    assert agent.updates
    assert same_weights(agent, stepwise[2])


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_seeds_that_step_together_take_their_own_steps(name, monkeypatch):
    """Their warm-ups differ, so some are asked for an action while others are not."""
    monkeypatch.setattr("deep.training.replay_loop.LONGEST_ROUND", 10)
    options = {"hidden": (8,), "batch": 8, "train_every": 10, "time_limit": 15}
    options |= {"explore_steps": 40} if name == "dqn" else {}
    calls = [
        lambda seed=seed: deep.train(
            name, "CartPole-v1", 60, seed=seed, warmup=20 + seed // 4 * 20, **options
        )
        for seed in range(8)
    ]
    alone, sizes, step = [call() for call in calls[::7]], [], NativeCopies.step
    monkeypatch.setattr(NativeCopies, "step", lambda *given: sizes.append(len(given[1])) or step(*given))
    for one, other in zip(alone, list(together(calls))[::7], strict=True):
        np.testing.assert_array_equal(one.replayed()["observations"], other.replayed()["observations"])
        assert one.history[-1] == pytest.approx(other.history[-1], rel=1e-3)
    assert sizes == [8] * 60
