from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import deep
from deep.envs.vector_simulators import VectorSimulators
from deep.training import start
from deep.training.recorder import InexactResume
from mdp_lab.auditing import audit_collector
from tests.support.masked_envs import AskedDoors, Doors
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401
from tests.support.toy_envs import Counter

every_mode = pytest.mark.parametrize("mode", AutoresetMode)


def counters(mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([partial(Counter, length) for length in (1, 2, 5)], autoreset_mode=mode)


def collect(make_env, mode, how):
    with start("a2c", SyncVectorEnv([make_env] * 3, autoreset_mode=mode), hidden=()) as run:
        parts = [part for _ in range(6) for part in how(run.parts["collector"]).streams()]
    parts.sort(key=lambda pair: pair[0])
    return {name: np.concatenate([vars(part)[name] for _, part in parts]) for name in parts[0][1].columns}


@every_mode
@pytest.mark.parametrize("how", [lambda one: one.rollout(7), lambda one: one.episodes()])
def test_our_own_audit_finds_no_filler(mode, how):
    assert audit_collector(partial(collect, mode=mode, how=how), ordered=False).verdict == "correct"


def test_the_audit_would_see_filler(monkeypatch):
    monkeypatch.setattr(
        VectorSimulators, "filler", property(lambda _: np.zeros(3, bool), lambda *_: None), False
    )
    report = audit_collector(partial(collect, mode="NextStep", how=lambda one: one.rollout(7)), ordered=False)
    assert "filler-steps" in report.faults


@every_mode
@pytest.mark.parametrize("name", ["ppo", "online-ac", "dqn"])
def test_the_steps_that_count_are_the_real_ones(mode, name):
    env, options = counters(mode), {key: x for key, x in small(name).items() if key != "n_envs"}
    with start(name, env, normalise_rewards=True, **options) as run:
        episodes = [episode for report in run.advance(120) for episode in report.episodes]
    assert 0 <= sum(one.total for one in env.envs) - run.agent.steps < 3
    assert set(episodes) == {(1, 1), (2, 2), (5, 5)}
    assert not env.closed


def test_no_return_runs_on_into_another_copy():
    with start("a2c", counters(), advantage="mc", critic="none", gamma=1) as run:
        for _ in range(3):
            batch = run.parts["collector"].rollout(4)
            left = np.array([1, 2, 5])[batch.copies] - batch.observations[:, 0]
            in_batch = [np.count_nonzero(batch.copies[t:] == batch.copies[t]) for t in range(12)]
            assert run.learner.prepare(batch).advantages.tolist() == np.minimum(left, in_batch).tolist()


@every_mode
@pytest.mark.parametrize(("doors", "options"), [(AskedDoors, {}), (Doors, {"mask_actions": True})])
def test_masks_go_with_their_observations(mode, doors, options):
    with start("a2c", lambda: SyncVectorEnv([doors] * 2, autoreset_mode=mode), **options) as run:
        batch = run.parts["collector"].rollout(20)
        assert (batch.legal.sum(1) == batch.observations + 1).all()
        if not run.parts["collector"].hides_last_masks:
            assert (batch.next_legal.sum(1) == batch.next_observations + 1).all()


@pytest.mark.usefixtures("blank_curves")
def test_a_native_one_is_seeded_and_resumes_with_new_episodes(tmp_path):
    make = partial(gym.make_vec, "CartPole-v1", 4)
    agent = deep.train("a2c", make, steps=256, out=tmp_path)
    assert agent.config.n_envs == 4
    assert same_weights(agent, deep.train("a2c", make(), steps=256))
    with pytest.warns(InexactResume, match="vector environment"):
        assert deep.train("a2c", make, steps=512, out=tmp_path, resume=True).steps == 512


def test_a_native_one_is_evaluated_in_its_ids_single_form_with_the_same_options():
    env = gym.make_vec("CartPole-v1", 4, max_episode_steps=5, sutton_barto_reward=True)
    for _ in range(2):  # It is lent, so the second run finds it used.
        last = deep.train("a2c", env, 128, eval_every=128, eval_episodes=3).history[-1]
        assert (last["eval_length"], last["eval_return"]) == (5, 0)


@pytest.mark.parametrize("setting", ["gravity", "max_episode_steps", None])
def test_a_native_one_that_was_altered_is_not_evaluated_in_its_ids_single_form(setting):
    env = gym.make_vec("CartPole-v1", 4)
    if setting:
        setattr(env, setting, 20)
    with pytest.raises(ValueError, match="eval_env"):
        deep.train(
            "a2c", env if setting else gym.wrappers.vector.ClipReward(env, 0, 0.5), 128, eval_every=128
        )


@pytest.mark.filterwarnings("ignore:EnvPool seeds")
def test_envpool_serves():
    env = pytest.importorskip("envpool").make_gymnasium("CartPole-v1", num_envs=4)
    with start("a2c", env) as run:
        batch = run.parts["collector"].rollout(100)
    assert batch.terminated.any()
    moved = batch.next_observations[:, 0] - batch.observations[:, 0]
    np.testing.assert_allclose(moved, 0.02 * batch.observations[:, 1], atol=1e-6)


def test_a_mode_that_is_not_the_declared_one_is_refused():
    env = counters(AutoresetMode.SAME_STEP)
    disguised = gym.vector.VectorEnv()
    names = "step", "reset", "num_envs", "single_action_space", "single_observation_space"
    vars(disguised).update({name: getattr(env, name) for name in names})
    with pytest.raises(ValueError, match="autoreset_mode"):
        deep.train("a2c", disguised, steps=50)


@pytest.mark.parametrize(
    ("name", "options"),
    [("ppo", {"n_envs": 2}), ("a3c", {}), ("dqn", {"n_step": 2}), ("a2c", {"time_limit": 5})],
)
def test_what_cannot_be_done_is_refused(name, options):
    with pytest.raises(ValueError, match=r"copies|vector environment"):
        deep.train(name, counters(), steps=10, **options)
