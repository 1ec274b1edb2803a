"""Rounds of many steps, against rounds of one."""

from functools import partial

import numpy as np
import pytest

import deep
from deep.envs.native_copies import NativeCopies
from deep.training import start
from deep.training.many_seeds import together
from tests.support.runs import blank_curves, same_weights  # noqa: F401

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
    """Half of them are a round ahead, so they leave the warm-up first."""
    monkeypatch.setattr("deep.training.replay_loop.LONGEST_ROUND", 10)
    monkeypatch.setattr("deep.experience.native_collector.FEWEST_COPIES", 2)
    options = {"hidden": (8,), "batch": 8, "train_every": 10, "time_limit": 15, "warmup": 20}
    options |= {"explore_steps": 60} if name == "dqn" else {}

    def trained(seed):
        with start(name, "CartPole-v1", seed=seed, **options) as run:
            run.agent.steps = seed % 2 * 10
            (report,) = run.advance(run.agent.steps + 60)
            return report.episodes, run.state_dict()["replay"]

    alone, sizes, step = [trained(0), trained(3)], [], NativeCopies.step
    monkeypatch.setattr(NativeCopies, "step", lambda *given: sizes.append(len(given[1])) or step(*given))
    np.testing.assert_equal(list(together([partial(trained, seed) for seed in range(4)]))[::3], alone)
    assert sizes == [4] * 10 + [2] * 20 + [4] * 40


@pytest.mark.usefixtures("blank_curves")
@pytest.mark.parametrize("options", [{}, {"normalise_observations": True}, {"train_every": 1}])
def test_seeds_that_step_together_resume_as_unbroken_single_runs(options, tmp_path):
    options |= {"hidden": (8,), "batch": 8, "warmup": 21, "explore_steps": 50, "anneal": False}
    deep.train_many("dqn", "CartPole-v1", 50, seeds=4, out=tmp_path, **options)
    *_, resumed = deep.train_many("dqn", "CartPole-v1", 100, seeds=4, out=tmp_path, resume=True)
    assert same_weights(resumed, deep.train("dqn", "CartPole-v1", 100, seed=3, **options))
