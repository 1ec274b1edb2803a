import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation, vector

import deep
from tests.support.runs import blank_curves  # noqa: F401

pytestmark = [pytest.mark.usefixtures("blank_curves"), pytest.mark.filterwarnings("error:Normalize")]

ID, SMALL = "Pendulum-v1", {"hidden": (4,), "rollout": 8}


def around():
    return vector.RecordEpisodeStatistics(vector.NormalizeObservation(gym.make_vec(ID, 2)))


def inside():
    return gym.make_vec(ID, 2, wrappers=[NormalizeObservation])


def single():
    return NormalizeObservation(gym.make(ID))


def moments(env):
    return env.env.obs_rms if isinstance(env, gym.vector.VectorWrapper) else env.envs[0].obs_rms


@pytest.mark.parametrize("make", [around, inside])
def test_a_saved_agent_keeps_the_statistics(make, tmp_path):
    agent = deep.train("a2c", env := make(), 32, out=tmp_path, eval_every=32, eval_episodes=1, **SMALL)
    raw = np.float32([[0.6, 0.8, 3.0]])
    expected = agent.act((raw[0] - moments(env).mean) / np.sqrt(moments(env).var + 1e-8), deterministic=True)
    for one in agent, deep.load(tmp_path, single):
        assert one.export()(torch.tensor(raw))[0].numpy() == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="behind NormalizeObservation"):
        deep.evaluate(deep.load(tmp_path), ID)


@pytest.mark.filterwarnings("ignore::deep.training.recorder.InexactResume")
@pytest.mark.parametrize("make", [around, inside])
def test_resuming_and_fine_tuning_go_on_from_the_statistics(make, tmp_path):
    first, resumed, tuned = make(), make(), make()
    deep.train("a2c", first, 64, out=tmp_path, **SMALL)
    deep.train("a2c", tuned, 16, init=tmp_path)
    deep.train("a2c", resumed, 80, out=tmp_path, resume=True, **SMALL)
    assert moments(resumed).count == moments(tuned).count > moments(first).count
    with pytest.raises(ValueError, match="behind one NormalizeObservation"):
        deep.train("a2c", gym.make_vec(ID, 2), 16, init=tmp_path)


def test_a_native_vector_environments_statistics_serve_a_single_one():
    env = vector.NormalizeObservation(gym.make_vec("CartPole-v1", 2))
    agent = deep.train("a2c", env, 32, **SMALL)
    tuned = deep.train("a2c", lambda: NormalizeObservation(gym.make("CartPole-v1")), 1, init=agent, n_envs=1)
    assert tuned.task.make().obs_rms.count == pytest.approx(env.obs_rms.count + 9, abs=1)


def test_a_vector_environment_of_stable_baselines3_is_named():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    with pytest.raises(ValueError, match="DummyVecEnv is not a Gymnasium environment"):
        deep.train("a2c", vec_env.DummyVecEnv([single]), 1)
