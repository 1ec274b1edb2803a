import numpy as np
import pytest

import deep
import mdp_lab as ml
from deep.checking.agent_check import curve_points
from mdp_lab.checking.exact_report import ExactReport

GRID = ml.zoo.gridworld(slip=0.2, gamma=0.9)
ALIKE = GRID.with_observations(np.float32(np.arange(GRID.n_states)[:, None] // 2))
LEGAL = np.arange(4) != np.arange(GRID.n_states)[:, None] % 4
MASKED = ml.MDP.from_outcomes(**GRID.columns, gamma=0.9, legal=LEGAL)


@pytest.mark.parametrize(
    ("agent", "env", "options"),
    [
        ("a2c", GRID, {"shared": True}),
        ("ppo", ALIKE, {"normalise_observations": True, "entropy": 0.1}),
        ("a2c", MASKED, {}),
        ("ppo", "FrozenLake-v1", {}),
        ("q-ac", GRID, {"warmup": 900}),
        ("dqn", MASKED, {"warmup": 900}),
    ],
)
def test_each_seeds_last_point_is_its_own_check(agent, env, options):
    """The points replay one recording for all the seeds, and a check is ordinary torch."""
    for trained in deep.train_many(agent, env, 1024, seeds=2, check_every=512, hidden=(8,), **options):
        expected = deep.check(trained).curve_points()
        assert ("gradient_cosine" in expected) == (agent != "dqn")
        assert {name: trained.history[-1][name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_a_sweep_works_out_no_figure_that_it_drops(monkeypatch):
    trained = deep.train("a2c", "chain", 256, check_every=128)
    monkeypatch.setattr(ExactReport, "undiscounted_cosine", property(lambda _: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        curve_points(trained)()
    (row,) = deep.sweep(agents="a2c", envs="chain", seeds=1, steps=256, jobs=0).rows
    for name in "j", "critic_rmse", "critic_j", "gradient_cosine":
        assert row[name] == pytest.approx(trained.history[-1][name])
