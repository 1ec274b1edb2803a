import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import mdp_lab as ml
from deep.runs.checkpoint import read_checkpoint, write_checkpoint
from mdp_lab.envs.snapshots import reseed, restore, snapshot


class Trembling(gym.ActionWrapper):
    def action(self, action):
        return self.action_space.sample()


def wrapped():
    env = wrappers.RescaleAction(gym.make("Pendulum-v1", max_episode_steps=15), np.float32(-1), np.float32(1))
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(env)))
    return wrappers.FrameStackObservation(env, 3)


def simulated(name):
    def make():
        if name in ("Ant-v5", "Hopper-v5", "Reacher-v5"):
            pytest.importorskip("mujoco")
        return gym.make(name, max_episode_steps=15)

    return pytest.param(make, id=name)


def play(env, actions):
    steps = []
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        steps.append((np.array(observation).tolist(), reward, terminated, truncated))
        if terminated or truncated:
            env.reset()
    return steps


NAMES = "CartPole-v1 Acrobot-v1 MountainCar-v0 FrozenLake-v1 Taxi Blackjack-v1 Ant-v5 Hopper-v5 Reacher-v5"


@pytest.mark.parametrize(
    "make",
    [
        *map(simulated, NAMES.split()),
        wrapped,
        lambda: Trembling(gym.make("CartPole-v1")),
        lambda: ml.to_gym(ml.zoo.random_model(), time_limit=15),
        lambda: ml.lqg.to_gym(ml.lqg.double_integrator()),
    ],
)
def test_another_copy_goes_on_bit_for_bit(make, tmp_path):
    env, other = make(), make()
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(60)]
    env.reset(seed=0), other.reset(seed=1)
    play(env, actions[:20])
    write_checkpoint(tmp_path / "file", {"env": snapshot(env)})
    expected = play(env, actions[20:])
    assert play(other, actions[20:]) != expected
    restore(other, read_checkpoint(tmp_path / "file", ["env"])["env"])
    assert play(other, actions[20:]) == expected


def test_hidden_state_means_no_snapshot():
    env, seen = gym.make("CartPole-v1"), []
    assert snapshot(wrappers.TransformReward(env, lambda reward: seen.append(reward) or len(seen))) is None
    env.unwrapped.engine = object()
    assert snapshot(env) is None


def test_reseeding_changes_only_the_future():
    env = gym.make("FrozenLake-v1")
    env.reset(seed=0)
    state, rng, futures = snapshot(env), np.random.default_rng(0), set()
    for _ in range(30):
        restore(env, state)
        reseed(env, rng)
        futures.add(env.step(1)[0])
    assert futures == {0, 1, 4}


class Boiler(gym.Env):
    """Its pressure is called P, as a toy-text table is, and its gauge is a second name for its state."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.P, self.noise, self.state = 0.0, np.random.RandomState(seed), np.zeros(2, np.float32)
        self.gauge = self.state
        return self.gauge.copy(), {}

    def step(self, action):
        self.P += self.noise.normal()
        self.state[action] += self.P
        return self.gauge.copy(), self.P, False, False, {}


def test_any_name_may_hold_state_and_two_names_stay_one_array(tmp_path):
    env, other = Boiler(), Boiler()
    env.reset(seed=0), other.reset(seed=1)
    play(env, [0, 1])
    write_checkpoint(tmp_path / "file", {"env": snapshot(env)})
    restore(other, read_checkpoint(tmp_path / "file", ["env"])["env"])
    assert play(other, [1, 0]) == play(env, [1, 0])
    env.gauge = env.state[:1]
    assert snapshot(env) is None
