import gymnasium as gym
import numpy as np
import pytest

import deep
from deep.training import start
from deep.training.best_keeper import BestKeeper
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401
from tests.support.toy_envs import Aim, Counter

pytestmark = pytest.mark.usefixtures("blank_curves")
POLE = {
    "agent": "a2c",
    "env": "CartPole-v1",
    "lr": 0.05,
    "eval_every": 100,
    "eval_episodes": 3,
    **small("a2c"),
}


def scores(agent):
    return {row["steps"]: row["eval_return"] for row in agent.history if "eval_return" in row}


def noisy():
    """It draws from a global generator, and its wrappers learn."""
    env = gym.make("Pendulum-v1", max_episode_steps=15)
    env = gym.wrappers.TransformReward(env, lambda reward: reward + np.random.normal())  # noqa: NPY002
    return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(env))


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_evaluating_does_not_change_the_training(name, tmp_path):
    def trained(**options):
        np.random.seed(0)  # noqa: NPY002
        return deep.train(name, noisy, 100, normalise_observations=True, **small(name), **options)

    evaluated = trained(eval_every=40, eval_episodes=2, out=tmp_path)
    assert list(scores(evaluated)) == [40, 80, 100]
    assert same_weights(evaluated, trained())


def test_a_resumed_run_is_evaluated_as_an_unbroken_one(tmp_path):
    deep.train(steps=200, out=tmp_path, **POLE)
    found = scores(deep.train("a2c", "CartPole-v1", 500, out=tmp_path, resume=True))
    assert found == scores(deep.train(steps=500, **POLE))
    assert deep.load(tmp_path / "best").steps == max(found, key=found.get)


def test_the_best_checkpoint_is_the_agent_at_its_best_step(tmp_path, monkeypatch):
    def peaked(agent, *_):
        return {"eval_return": -abs(agent.steps - 200)}

    monkeypatch.setattr("deep.training.recorder.evaluation", peaked)
    deep.train(steps=400, out=tmp_path, **POLE)
    assert same_weights(deep.load(tmp_path / "best"), deep.train(steps=200, **POLE))


def test_a_best_that_is_ahead_of_the_last_checkpoint_is_not_replaced_by_a_worse(tmp_path, monkeypatch):
    offer, given = BestKeeper.offer, iter([1, 9, 2, 3])
    monkeypatch.setattr("deep.training.recorder.evaluation", lambda *_: {"eval_return": next(given)})

    def dying(self, agent, description):
        offer(self, agent, description)
        if agent.history[-1]["eval_return"] == 9:
            raise KeyboardInterrupt

    monkeypatch.setattr(BestKeeper, "offer", dying)
    with pytest.raises(KeyboardInterrupt):
        deep.train(steps=300, out=tmp_path, checkpoint_every=100, **POLE)
    assert scores(deep.train("a2c", "CartPole-v1", out=tmp_path, resume=True)) == {100: 1, 200: 2, 300: 3}
    assert scores(deep.load(tmp_path / "best")) == {100: 1, 200: 9}


def test_a_goal_ends_the_run_until_it_is_raised(tmp_path):
    run = {"agent": "a2c", "env": Counter, "out": tmp_path, "resume": True}
    assert deep.train(steps=200, eval_every=40, goal=3, **run, **small("a2c")).steps == 40
    assert deep.load(tmp_path).steps == deep.train(**run).steps == 40
    assert deep.train(goal=np.inf, **run).steps == 200


def test_overwriting_a_run_leaves_no_stale_best(tmp_path):
    deep.train(steps=100, out=tmp_path, **POLE)
    deep.train("a2c", "chain", 1, out=tmp_path, overwrite=True)
    with pytest.raises(ValueError, match="holds no run"):
        deep.load(tmp_path / "best")


def test_another_environment_can_judge_and_is_needed_again_on_resuming(tmp_path):
    run = {"agent": "a2c", "env": Counter, "out": tmp_path, "resume": True, **small("a2c")}
    assert scores(deep.train(steps=20, eval_every=20, eval_env=lambda: Counter(5), **run)) == {20: 5}
    with pytest.raises(ValueError, match="eval_env was"):
        deep.train(steps=40, **run)


@pytest.mark.parametrize("option", [{"goal": 1}, {"eval_episodes": 1}, {"eval_env": "chain"}])
def test_an_option_of_evaluation_needs_eval_every(option):
    with pytest.raises(ValueError, match="needs eval_every"):
        deep.train("a2c", "chain", 1, **option)


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_a_new_run_starts_from_the_weights_and_all_the_statistics(name, tmp_path):
    options = small(name) | {"normalise_observations": True, "normalise_rewards": True, "gamma": 0.9}
    first = deep.train(name, noisy, 100, out=tmp_path, **options)
    seen = first.encode([[0.5, 0.1, 2.0]])
    for init in first, tmp_path:
        with start(name, noisy, init=init, lr=1e-5) as run:
            agent = run.agent
            assert (agent.steps, agent.config.lr, agent.config.gamma) == (0, 1e-5, 0.9)
            assert (agent.choose(seen, True), agent.reward_scale) == (
                first.choose(seen, True),
                first.reward_scale,
            )
            assert agent.task.make().get_wrapper_attr("obs_rms").count > 40
            if name == "td3":
                assert all(
                    map(
                        np.array_equal, *(n.state_dict().values() for n in (run.learner.slow, first.networks))
                    )
                )
            list(run.advance(60))
    assert same_weights(first, deep.load(tmp_path))
    assert not same_weights(first, agent)


def test_fine_tuning_keeps_the_start_if_nothing_beats_it_and_resumes(tmp_path):
    first = deep.train("a2c", Counter, 40, **small("a2c"))
    run = {"agent": "ppo", "env": lambda: Counter(5), "init": first, "eval_every": 20, **small("ppo")}
    whole = deep.train(steps=40, **run)
    deep.train(steps=20, out=tmp_path, **run)
    assert same_weights(deep.train(steps=40, out=tmp_path, resume=True, **run), whole)
    assert scores(whole) == {0: 5, 20: 5, 40: 5}
    assert same_weights(deep.load(tmp_path / "best"), first)


def test_a_given_std_replaces_the_trained_one():
    with start("a2c", Aim, init=deep.train("a2c", Aim, 40, **small("a2c")), std=0.125) as run:
        assert run.agent.networks.head.log_std.exp().item() == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("a2c", Counter, {"hidden": (9,)}, "hidden="),
        ("a2c", Counter, {"normalise_observations": True}, "normalise_observations=False"),
        ("dqn", Counter, {}, "not those of this dqn"),
        ("a2c", "CartPole-v1", {}, "was trained with"),
    ],
)
def test_weights_that_would_not_fit_are_refused(name, env, options, message):
    with pytest.raises(ValueError, match=message):
        deep.train(name, env, 1, init=deep.train("a2c", Counter, 1, **small("a2c")), **options)
