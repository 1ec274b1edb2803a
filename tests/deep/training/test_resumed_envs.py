"""What a checkpoint keeps of a user's environment, and what travels with the agent."""

import copy
import random
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import deep
from deep.envs.version_1_states import restore_version_1
from deep.training.recorder import InexactResume
from tests.support import stateful_envs as toys
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401

pytestmark = pytest.mark.usefixtures("blank_curves")
OPTIONS = small("a2c") | {"rollout": 7}
PRIZE = 1


def train(make, steps, **options):
    return deep.train("a2c", make, steps, **OPTIONS | options)


def hopper():
    pytest.importorskip("mujoco")
    return toys.Gravity(gym.make("Hopper-v5", max_episode_steps=9))


def minigrid():
    module = pytest.importorskip("minigrid.wrappers")
    return module.ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0", max_steps=9))


def normalised(name="Pendulum-v1"):
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(gym.make(name, max_episode_steps=20)))


class Priced(toys.Toy):
    def __init__(self, prices):
        super().__init__()
        self.prices = prices

    def pay(self, action):
        return action * self.prices[self.t]


def framed():
    pandas = pytest.importorskip("pandas")

    class Trader(Priced):
        def pay(self, action):
            self.day = self.prices.index[self.t]
            return action * self.prices["close"].iloc[self.t]

    return Trader(pandas.DataFrame({"close": np.arange(11.0)}, pandas.date_range("2020", periods=11)))


EXACT = (
    toys.Aliased,
    toys.Menagerie,
    toys.Closed,
    toys.Declared,
    toys.Forgetful,
    hopper,
    minigrid,
    normalised,
    framed,
)


@pytest.mark.filterwarnings("error::deep.training.recorder.InexactResume")
@pytest.mark.parametrize(("make", "workers"), [*((make, 0) for make in EXACT), (normalised, 2)])
def test_a_resumed_run_is_the_unbroken_one(make, workers, tmp_path):
    train(make, 28, out=tmp_path, workers=workers)
    assert same_weights(train(make, 70, out=tmp_path, resume=True, workers=workers), train(make, 70))


@pytest.mark.parametrize("make", [toys.Coins, toys.Scripted])
def test_a_state_that_fails_its_test_is_not_trusted(make, tmp_path):
    train(make, 28, out=tmp_path)
    with pytest.warns(InexactResume, match="start afresh"):
        train(make, 70, out=tmp_path, resume=True)


def test_each_copy_gets_its_own_random_map_back(tmp_path):
    made = []

    def make():
        made.append(toys.RandomMap())
        return made[-1]

    def maps():
        return {env.prizes["at"][0] for env in made if getattr(env, "t", 0)}

    train(make, 28, out=tmp_path)
    before = maps()
    made.clear()
    train(make, 56, out=tmp_path, resume=True)
    assert len(before & maps()) == 2


class Pay(toys.Toy):
    def __init__(self, prize=None):
        super().__init__()
        self.prize = prize

    def pay(self, action):
        return self.prize or PRIZE


class Copied(toys.Toy):
    def begin(self, seed):
        self.prize = getattr(self, "prize", PRIZE)

    def pay(self, action):
        return self.prize


class Decaying(Pay):
    def begin(self, seed):
        self.prize *= 1 - 1e-12


class Fading(gym.RewardWrapper):
    def __init__(self, env, scale):
        super().__init__(env)
        self.scale = scale

    def reward(self, reward):
        self.scale *= 1 - 1e-12
        return self.scale * reward


class Counting(gym.RewardWrapper):
    def __init__(self, env, prize):
        super().__init__(env)
        self.settings = {"prize": prize, "steps": 0}

    def reward(self, reward):
        self.settings["steps"] += 1
        return self.settings["prize"]


SETTINGS = {}
PAYING = {
    "wrapper's changing dict": lambda prize: Counting(Pay(1), prize),
    "wrapper's changing argument": lambda prize: Fading(Pay(1), prize),
    "attribute": Pay,
    "changing attribute": Decaying,
    "global": lambda prize: Pay(),
    "copied global": lambda prize: Copied(),
    "closure": lambda prize: wrappers.TransformReward(Pay(1), lambda reward: prize * reward),
    "wrapper's argument": lambda prize: wrappers.ClipReward(Pay(9), 0, prize),
    "shared dict": lambda prize: wrappers.TransformReward(Pay(1), partial(lambda s, r: s["prize"], SETTINGS)),
}


@pytest.mark.parametrize("where", PAYING)
def test_a_changed_parameter_is_never_overwritten_or_overlooked(where, tmp_path, monkeypatch):
    SETTINGS["prize"] = 1
    train(partial(PAYING[where], 1), 28, out=tmp_path)
    SETTINGS["prize"] = 5
    if "global" in where:
        monkeypatch.setitem(globals(), "PRIZE", 5)
    with pytest.warns(InexactResume, match="not as it was"):
        resumed = train(partial(PAYING[where], 5), 70, out=tmp_path, resume=True)
    assert resumed.history[-1]["return"] == pytest.approx(50)


@pytest.mark.parametrize("kind", ["list", "shared array"])
def test_constants_stay_out_of_the_checkpoint(kind, tmp_path):
    array = np.arange(5e6) % 3 if kind == "shared array" else None

    def make():
        return Priced(np.linspace(0, 1, 400_000).tolist() if array is None else array)

    train(make, 28, out=tmp_path)
    assert (tmp_path / "checkpoint.safetensors").stat().st_size < 50_000
    with warnings.catch_warnings(action="error", category=InexactResume):
        assert same_weights(train(make, 42, out=tmp_path, resume=True), train(make, 42))


def test_a_long_list_that_differs_is_stored_as_numbers(tmp_path):
    train(lambda: Priced(np.random.default_rng().random(100_000).tolist()), 14, out=tmp_path)
    assert (tmp_path / "checkpoint.safetensors").stat().st_size < 2 * 8 * 100_000 + 50_000


def test_checkpoints_leave_the_run_unchanged(tmp_path):
    def make():
        return wrappers.TransformReward(Priced([random.random()] * 11), lambda r: r + random.random())

    random.seed(0)
    plain = train(make, 42)
    random.seed(0)
    assert same_weights(train(make, 42, out=tmp_path, checkpoint_every=14), plain)


def test_zeroed_weights_are_refused(tmp_path):
    train("CartPole-v1", 14, hidden=(64, 64)).save(tmp_path)
    path = tmp_path / "checkpoint.safetensors"
    whole = path.read_bytes()
    for start in range(0, len(whole) - 4096, 3000):
        damaged = whole[:start] + bytes(4096) + whole[start + 4096 :]
        if damaged != whole:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="is damaged"):
                deep.load(tmp_path)


class Centred(gym.ObservationWrapper):
    """A user's own running mean."""

    def __init__(self, env):
        super().__init__(env)
        self.count, self.total = 0, None

    def observation(self, observation):
        self.count += 1
        self.total = observation + (0 if self.total is None else self.total)
        return observation - self.total / self.count


@pytest.mark.parametrize("workers", [0, 2])
def test_statistics_travel_with_the_agent(workers, tmp_path):
    def make():
        return Centred(normalised())

    agent = train(make, 70, out=tmp_path / "run", workers=workers)
    agent.save(tmp_path / "copy")
    loaded = [deep.load(tmp_path / name, make) for name in ("run", "copy")]
    for one in agent, copy.deepcopy(agent), *loaded:
        env = one.task.make()
        assert env.count == 35 + 2  # The first copy's steps and resets.
        env.reset(seed=0), env.step(np.zeros(1, np.float32))
        assert env.env.return_rms.count == pytest.approx(35, abs=0.01)
        assert env.env.env.obs_rms.count == pytest.approx(37, abs=0.01)


def test_a_check_measures_returns_with_the_trained_scale(tmp_path):
    def make():
        return wrappers.NormalizeReward(Pay(1), gamma=0.5)

    agent = train(make, 280, gamma=0.5, out=tmp_path)
    scale = np.sqrt(agent.task.make().return_rms.var + 1e-8)
    assert 0.3 < scale < 0.5
    for subject in (agent,), (agent, make), (deep.load(tmp_path, make),):
        assert deep.check(*subject, states=2).j == pytest.approx(2 * (1 - 0.5**10) / scale, rel=3e-3)


def test_statistics_outlast_an_inexact_resume_and_come_from_asynchronous_workers(tmp_path):
    def make():
        return Centred(toys.Scripted())

    train(make, 70, out=tmp_path)
    with pytest.warns(InexactResume):
        assert train(make, 84, out=tmp_path, resume=True).task.make().count > 42
    assert deep.train("a3c", make, 80, workers=2, **small("a3c")).task.make().count > 10


def test_a_check_is_not_misled_by_an_alias():
    class Unaliased(toys.Aliased):
        def pay(self, action):
            self.player, self.row = self.units[0], self.board[1]
            return super().pay(action)

    agent = train(toys.Aliased, 14)
    assert deep.check(agent).rmse == deep.check(agent, Unaliased).rmse


def test_a_check_gives_a_nested_generator_new_futures():
    """The coins are fair, so V is 0. With one future, a state would seem to be worth its own flips."""
    agent = train(toys.Coins, 14, gamma=0.99)
    values = agent.values(agent.encode(np.arange(10, dtype=np.float32)[:, None]))
    interval = deep.check(agent).intervals["critic_rmse"]
    assert interval.low <= np.sqrt(np.mean(values**2)) <= interval.high < 2


def test_statistics_in_a_closure_travel_too(tmp_path):
    def make():
        largest = 0

        def scaled(reward):
            nonlocal largest
            largest = max(largest, reward)
            return reward / largest

        return wrappers.TransformReward(Priced(list(range(11))), lambda reward: scaled(reward + 1))

    train(make, 140).save(tmp_path)
    env = deep.load(tmp_path, make).task.make()
    env.reset(seed=0)
    assert env.step(0)[1] <= 1 / 10


def test_checks_during_training_leave_the_statistics_alone_and_a_frozen_policy_starts_from_them():
    agent = train(normalised, 42, gamma=0.5)
    assert same_weights(agent, train(normalised, 42, gamma=0.5, check_every=28))
    fitted = train(normalised, 14, policy=agent)
    assert fitted.task.make().return_rms.count == pytest.approx(21 + 7, abs=0.01)


def test_a_version_1_state_does_not_overwrite_a_parameter():
    env, played, new = Pay(5), Pay(5), Pay(5)
    played.reset(seed=0)
    restore_version_1(env, [{"prize": ("plain", 5), "t": ("plain", 3)}], played, new)
    assert env.t == 3
    with pytest.raises(ValueError, match="prize is not as it was"):
        restore_version_1(env, [{"prize": ("plain", 1)}], played, new)
    assert env.prize == 5


@pytest.mark.parametrize("rebinds", [False, True])
def test_an_edited_parameter_stands_beside_the_statistics_in_its_container(rebinds, tmp_path):
    class Scaled(gym.RewardWrapper):
        def __init__(self, scale):
            super().__init__(Pay(1))
            self.held = {"steps": 0, "scale": scale, "limits": [0, scale]}

        def reward(self, reward):
            self.held = copy.deepcopy(self.held) if rebinds else self.held
            self.held["steps"] += 1
            self.held["limits"][0] -= 1
            return reward * self.held["scale"]

    train(lambda: Scaled(1.0), 14).save(tmp_path)
    held = deep.load(tmp_path, lambda: Scaled(7.0)).task.make().held
    assert held == {"steps": 7, "scale": 7.0, "limits": [-7, 7.0]}
