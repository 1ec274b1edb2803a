from dataclasses import replace

import numpy as np
import pytest

import deep
import mdp_lab as ml
from deep.studies import experiments as studies
from deep.studies import network_fits as studies_fitting
from deep.studies import policy_runs as studies_learning
from deep.studies.network_fits import fit_errors, regress, relative_error
from deep.studies.policy_runs import CHECKS, Arm, learning_curve, random_maze, tuned_rate


def test_regression_finds_each_keys_mean():
    keys, targets = np.array([0, 0, 0, 1, 2, 3, 3]), np.array([90.0, 100, 140, 130, 70, 100, 80])
    np.testing.assert_allclose(regress(np.eye(2), 2, keys, targets, 0), [[110, 130], [70, 90]], atol=0.1)


def test_the_best_constant_has_a_relative_error_of_one():
    truth, weights = np.array([0.0, 4.0]), np.array([3.0, 1.0])
    assert relative_error(np.ones(2), truth, weights) == pytest.approx(1)
    assert relative_error(truth, truth, weights) == 0


def test_with_plenty_of_episodes_every_fit_is_near_its_own_truth():
    mdp = ml.zoo.gridworld("G.H/...", gamma=0.8)
    assert max(fit_errors(mdp, 50_000, 0).values()) < 0.1 < min(fit_errors(mdp, 2, 0).values())


def test_cutting_an_endless_episode_biases_no_return(monkeypatch):
    monkeypatch.setattr(studies_fitting, "LONGEST", 4)
    assert fit_errors(ml.zoo.forest(), 20_000, 0)["table"] < 0.1


def test_a_score_runs_from_uniform_to_optimal_and_tuning_finds_the_rate_that_learns(monkeypatch):
    arm, bandit = Arm("", "a2c", 7680, {}), ml.zoo.two_arms()
    np.testing.assert_allclose(learning_curve(arm, bandit, 0, 1e-9), np.zeros(CHECKS), atol=0.05)
    assert 0.95 < learning_curve(arm, bandit, 0, 0.03)[-1] <= 1
    monkeypatch.setattr(studies_learning, "RATES", (1e-9, 0.03, 1e-6))
    assert tuned_rate(arm, [(bandit, 0)]) == 0.03


def test_pilots_share_no_seed_or_maze_with_the_judged_runs():
    design = studies.Design(None, 10, 5, print)
    pilots, judged = design.tasks(pilots=True), design.tasks()
    assert len({seed for _, seed in pilots + judged}) == studies.PILOTS + 10
    assert len({mdp.grid.rows for mdp, _ in pilots + judged}) == studies.PILOTS + 10
    assert judged[0][0].same_as(random_maze(judged[0][1]))


def test_short_runs_give_every_empirical_claim_its_seeds_and_an_interval(monkeypatch, tmp_path):
    monkeypatch.setattr(studies_learning, "RATES", (0.01,))
    monkeypatch.setattr(studies_fitting, "UPDATES", 5)
    monkeypatch.setattr(studies, "PILOTS", 1)
    monkeypatch.setattr(studies, "EPISODES", (8, studies.JUDGED))
    for name in ("SEPARATE", "SHARED"):
        arm = getattr(studies, name)
        monkeypatch.setattr(studies, name, replace(arm, steps=160, options=arm.options | {"rollout": 1}))
    report = deep.study("networks", seeds=10, random=1)
    for claim in report.to_json()["studies"][0]["claims"]:
        found = claim["experiment"]
        assert len(found["left"]) == len(found["right"]) == 10
        assert found["gap"] == pytest.approx(np.mean(found["right"]) - np.mean(found["left"]))
        assert found["interval"][0] < found["gap"] < found["interval"][1]
    assert report.write(tmp_path).read_text(encoding="utf-8").count("95% bootstrap interval</th>") == 5


def test_the_replayed_arm_makes_sixteen_times_the_updates_from_the_same_steps():
    arms = studies.ONCE, studies.REPLAYED
    once, replayed = (deep.train(a.agent, "two-arms", 352, hidden=(4,), **a.options).updates for a in arms)
    assert once == pytest.approx(320 / 32, abs=1)
    assert replayed == pytest.approx(320 / 2, abs=1)


def test_a_model_with_nothing_to_learn_leaves_the_claim_open_and_says_why():
    report = deep.study("replay-critic", "treadmill", random=1)
    assert report.findings["reuse"].verdict == "inconclusive"
    assert "nothing to learn" in str(report)
