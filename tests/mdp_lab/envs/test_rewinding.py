import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import mdp_lab as ml
from mdp_lab.envs.births import Birth
from mdp_lab.envs.keepers import Keeper, generators, reseed
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.rewinding import Rewinder, snapshot_fault
from tests.support import stateful_envs as toys


class Trembling(gym.ActionWrapper):
    def action(self, action):
        return self.action_space.sample()


def wrapped():
    env = wrappers.RescaleAction(gym.make("Pendulum-v1", max_episode_steps=15), np.float32(-1), np.float32(1))
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(env)))
    return wrappers.FrameStackObservation(env, 3)


def registered(name, package="gymnasium", wrapper=lambda env: env):
    def make():
        pytest.importorskip(package)
        return wrapper(gym.make(name, max_episode_steps=15))

    return pytest.param(make, id=name)


def play(env, actions):
    steps = []
    for action in actions:
        steps.append(repr(outcome := env.step(action)[:4]))
        if outcome[2] or outcome[3]:
            env.reset()
    return steps


TAXI = next(name for name in gym.registry if name.startswith("Taxi"))
SAVEABLE = [
    *map(registered, ["CartPole-v1", "Acrobot-v1", "FrozenLake-v1", TAXI, "Blackjack-v1"]),
    *(registered(name, "mujoco") for name in ("Ant-v5", "Reacher-v5")),
    registered("Hopper-v5", "mujoco", toys.Gravity),
    registered("MiniGrid-DoorKey-6x6-v0", "minigrid"),
    *(wrapped, toys.Aliased, toys.Menagerie, toys.Closed, toys.RandomMap, toys.Declared, toys.Forgetful),
    lambda: Trembling(gym.make("CartPole-v1")),
    lambda: ml.to_gym(ml.zoo.random_model(), time_limit=15),
    lambda: ml.lqg.to_gym(ml.lqg.double_integrator()),
]


@pytest.mark.parametrize("make", SAVEABLE)
def test_another_copy_goes_on_bit_for_bit(make):
    env, other = make(), make()
    rewinder = Rewinder([env, other])
    assert (rewinder.fault, rewinder.unreached) == (None, None)
    assert snapshot_fault(*rewinder.keepers) is None
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(60)]
    env.reset(seed=7), other.reset(seed=8)
    play(env, actions[:23])
    snapshot = rewinder.keepers[0].save()
    expected = play(env, actions[23:])
    assert play(other, actions[23:]) != expected
    for keeper in rewinder.keepers:
        keeper.restore(snapshot)
        assert play(keeper.env, actions[23:]) == expected
    assert not toys.START.any()


def test_the_key_counts_states_and_ignores_chance():
    env = gym.make("FrozenLake-v1", disable_env_checker=True).unwrapped
    keeper, rng = Keeper(Birth(env)), np.random.default_rng(0)
    env.reset(seed=0)
    start, keys = keeper.save(), {}
    for _ in range(40):
        keeper.restore(start)
        reseed(env, rng)
        state = env.step(1)[0]
        keys[keeper.save().key] = state
    assert sorted(keys.values()) == [0, 1, 4]


def test_a_change_deep_in_a_large_table_is_saved_and_undone():
    env = gym.make("FrozenLake-v1").unwrapped
    keeper, row = Keeper(Birth(env)), env.P[3][2][0]
    before = keeper.save()
    env.P[3][2][0] = "dug"
    after = keeper.save()
    keeper.restore(before)
    assert env.P[3][2][0] == row
    keeper.restore(after)
    assert env.P[3][2][0] == "dug"


@pytest.mark.parametrize("make", [toys.Coins, toys.GlobalCoins, toys.ModuleCoins, toys.Scripted])
def test_one_state_has_many_futures(make):
    envs, rng, futures = [make(), make()], np.random.default_rng(0), set()
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    rewinder = Rewinder(envs)
    assert rewinder.unreached is None
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    envs[0].reset(seed=3)
    mark = rewinder.mark(0, 3, [1], envs[0].step(1)[0])
    for _ in range(5):
        rewinder.go_back(1, mark)
        reseed(envs[1], rng)
        futures.add(tuple(play(envs[1], [0] * 8)))
    assert len(futures) > 2
    assert (mark.snapshot is None) == (make is toys.Scripted)


def test_a_nested_generator_is_found_and_an_unseeded_reset_is_exposed():
    rewinder = Rewinder([toys.Coins(), toys.Coins()])
    assert snapshot_fault(*rewinder.keepers) is not None
    rewinder.envs[0].reset(seed=0)
    assert "Coins.game.rng" in generators(rewinder.envs[0])


@pytest.mark.parametrize("make", [toys.HiddenCoins, toys.HomeMadeCoins])
def test_a_generator_out_of_reach_is_reported(make):
    assert "cannot be reached" in Rewinder([make(), make()]).unreached


def test_box2d_is_replayed():
    pytest.importorskip("Box2D")
    rewinder = Rewinder(envs := [gym.make("LunarLander-v3") for _ in range(2)])
    assert (rewinder.keepers, rewinder.unreached) == ([], None)
    envs[0].reset(seed=1)
    rewinder.go_back(1, rewinder.mark(0, 1, [2], envs[0].step(2)[0]))
    assert play(envs[0], [1, 2, 3]) == play(envs[1], [1, 2, 3])


def test_state_outside_the_environment_has_no_way_back():
    class Leaky(toys.Toy):
        total = 0

        def pay(self, action):
            Leaky.total += 1
            return Leaky.total

    rewinder = Rewinder([Leaky(), Leaky()])
    mark = rewinder.mark(0, 0, [], rewinder.envs[0].reset(seed=0)[0])
    with pytest.raises(Unsaveable, match="went on differently"):
        rewinder.go_back(1, mark)


def test_a_birth_that_is_first_read_late_still_holds_the_environment_as_it_was_made():
    env, fresh = gym.make("FrozenLake-v1").unwrapped, gym.make("FrozenLake-v1").unwrapped
    birth = Birth(env)
    env.P[3][2][0] = 1.0, 15, 5.0, True
    env.initial_state_distrib[:] = 1 / 16
    Keeper(Birth(fresh)).restore(Keeper(birth).save())
    assert (fresh.P[3][2][0], fresh.initial_state_distrib[5]) == ((1.0, 15, 5.0, True), 1 / 16)
