"""A saved agent meets the environment that it was trained on, or learns that this is another."""

import enum
import inspect
import math
import shutil
from collections import namedtuple
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import deep
import mdp_lab as ml
from tests.deep.runs.test_runs import edit_description
from tests.support.runs import blank_curves, same_weights  # noqa: F401
from tests.support.toy_envs import Cue

pytestmark = pytest.mark.usefixtures("blank_curves")
train = partial(deep.train, "a2c", steps=8, n_envs=2, rollout=4)
PRIZE, JACKPOT = 1, 10


class Pay(gym.Env):
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, pay=None, other=None):
        self.pay, self.other = pay or {}, other

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay.get(action, PRIZE) if self.np_random.random() > 1e-9 else JACKPOT, True, False, {}


@pytest.fixture(autouse=True)
def register(monkeypatch):
    def register(**keywords):
        monkeypatch.setitem(gym.registry, "Pay-v0", EnvSpec("Pay-v0", Pay, kwargs=keywords))

    register()
    return register


@pytest.mark.parametrize(
    "value",
    [
        (0.7, math.inf),
        [-math.inf, math.nan, None],
        {(0, 1): {2}, "$tuple": b"\0", None: frozenset("a")},
        np.array([[1, math.inf]], np.float32),
        np.zeros((0, 2), np.uint8),
        np.asarray(["SF", "FG"], "c"),
        [np.float32(0.1), np.int64(3), np.str_("a"), 10**30, Path("a/b")],
    ],
    ids=repr,
)
def test_options_come_back_with_their_types(tmp_path, value):
    options = {"pay": {0: 5.0}, "other": value}
    train("Pay-v0", env_options=options, out=tmp_path)
    made = deep.load(tmp_path).task.make().unwrapped
    assert (made.pay, repr(made.other)) == ({0: 5.0}, repr(value))
    assert train("Pay-v0", steps=16, out=tmp_path, resume=True).history[-1]["return"] == 5


def test_hoppers_range_comes_back(tmp_path):
    pytest.importorskip("mujoco")
    train("Hopper-v5", env_options={"healthy_z_range": (0.7, math.inf)}, out=tmp_path)
    assert deep.load(tmp_path).task.make().spec.kwargs["healthy_z_range"] == (0.7, math.inf)


@pytest.mark.parametrize("value", [enum.IntEnum("Level", "low").low, namedtuple("Cell", "x")(1), [object()]])
def test_an_option_that_would_come_back_as_another_is_refused(tmp_path, value):
    with pytest.raises(ValueError, match=r"\['other'\] must be plain data"):
        train("Pay-v0", env_options={"other": value}, out=tmp_path)


def test_an_option_that_version_1_spoilt_is_asked_for(tmp_path):
    def as_version_1(saved):
        saved["version"] = 1
        saved["env"].update(options={"pay": {"0": 5.0}}, made=None)

    train("Pay-v0", env_options={"pay": {0: 5.0}}, out=tmp_path)
    edit_description(tmp_path, as_version_1)
    with pytest.warns(UserWarning, match="without its types"):
        assert deep.load(tmp_path).task is None
    resume = partial(train, "Pay-v0", steps=16, out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="without its types"):
        resume()
    assert resume(env_options={"pay": {0: 5.0}}).history[-1]["return"] == 5


@pytest.mark.parametrize("edit", ["constant", "keyword"])
def test_an_id_that_now_makes_another_environment_is_noticed(tmp_path, monkeypatch, register, edit):
    train("Pay-v0", out=tmp_path)
    if edit == "constant":
        monkeypatch.setitem(globals(), "PRIZE", 5)
    else:
        register(other=1)
    with pytest.warns(UserWarning, match="another environment"):
        assert deep.load(tmp_path).task is None
    with pytest.warns(UserWarning, match="another environment"):
        assert deep.load(tmp_path, "Pay-v0").task is not None
    with pytest.raises(ValueError, match="another environment"):
        train("Pay-v0", steps=16, out=tmp_path, resume=True)


def test_an_edit_that_play_does_not_reach_is_reported(tmp_path, monkeypatch):
    train("Pay-v0", out=tmp_path)
    monkeypatch.setitem(globals(), "JACKPOT", 20)
    with pytest.warns(UserWarning, match="code or data of Pay-v0 has changed"):
        deep.load(tmp_path)


def test_a_resume_with_an_edited_estimator_is_reported(tmp_path, monkeypatch):
    class Mine(ml.Estimator):
        def rest(self, step):
            return step.reward + step.gamma * step.next_value - step.value, step.gamma / JACKPOT

    train("chain", advantage=Mine(), out=tmp_path)
    monkeypatch.setitem(globals(), "JACKPOT", 20)
    with pytest.warns(UserWarning, match="your estimator has changed"):
        train("chain", steps=16, advantage=Mine(), out=tmp_path, resume=True)


def test_an_agent_keeps_its_environment_when_the_id_is_registered_anew(register):
    agent = train("Pay-v0")
    register(pay={0: 5})
    assert agent.task.make().unwrapped.pay == {}


def cue(keys, dtype=np.int64):
    parts = {"bit": spaces.MultiDiscrete([2], dtype), "blank": spaces.Box(0, 9, (2,))}
    space = spaces.Tuple([spaces.Dict([(key, parts[key]) for key in keys])])
    return partial(
        Cue, space, lambda bit: ({"bit": np.array([bit], dtype), "blank": np.zeros(2, np.float32)},)
    )


@pytest.mark.parametrize("other", [cue(["blank", "bit"]), cue(["bit", "blank"], np.int32)])
def test_the_order_of_keys_and_the_width_of_integers_change_nothing(tmp_path, other):
    usual = cue(["bit", "blank"])
    agent = train(usual, steps=400, lr=0.01, out=tmp_path / "run")
    frozen, expected = (train(env, steps=64, policy=agent) for env in (other, usual))
    assert frozen.history[-1]["return"] > 0.9
    assert same_weights(frozen, expected)
    check = partial(deep.check, states=2)
    assert check(deep.load(tmp_path / "run", other)).j == check(agent, other).j == check(agent).j > 0.5
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    pairs = (other, "run"), (cue(["bit", "blank"], np.int16), "copy")
    with pytest.warns(UserWarning, match="start afresh"):  # Neither is the very environment that was saved.
        assert same_weights(*(train(env, steps=440, out=tmp_path / name, resume=True) for env, name in pairs))


@pytest.mark.skipif(
    "dtype" not in inspect.signature(spaces.Discrete.__init__).parameters,
    reason="this Gymnasium has only int64",
)
def test_an_agent_trained_on_narrow_integers_is_loaded_with_them(tmp_path):
    class Narrow(Pay):
        observation_space = action_space = spaces.Discrete(1, dtype=np.int32)

    train(Narrow, out=tmp_path)
    assert deep.load(tmp_path, Narrow).act(0) == 0


@pytest.mark.filterwarnings("error")
def test_a_maker_may_reuse_one_space_object(tmp_path):
    make = cue(["bit", "blank"])
    train(make, out=tmp_path)
    resumed = train(make, steps=40, out=tmp_path, resume=True)
    assert same_weights(resumed, train(cue(["bit", "blank"]), steps=40))


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.parametrize("name", ["FrozenLake", "gymnasium.envs:FrozenLake-v1"])
def test_another_spelling_of_the_id_keeps_its_options(name, tmp_path):
    deep.train("a2c", "FrozenLake-v1", 1, gamma=0.9, env_options={"is_slippery": False}).save(tmp_path)
    assert deep.check(deep.load(tmp_path, name)).optimal_j == pytest.approx(0.9**5)
