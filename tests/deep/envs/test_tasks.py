import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils import EzPickle

from deep.envs.tasks import resolve_task
from tests.support.toy_envs import Counter


class Rebuilt(Counter, EzPickle):
    """Copied as Box2D and MuJoCo environments are: by calling the constructor again."""

    def __init__(self):
        Counter.__init__(self)
        EzPickle.__init__(self)


def test_a_copied_environment_keeps_what_was_changed_after_it_was_made():
    env = Rebuilt()
    env.length = 7
    twin = resolve_task(env).make()
    assert twin.length == 7
    assert twin.taken is not env.taken


def test_a_copied_mujoco_environment_keeps_its_physics():
    def fall(env):
        env.reset(seed=0)
        return env.step(np.zeros(3))[0]

    pytest.importorskip("mujoco")
    env = gym.make("Hopper-v5")
    usual = fall(env)
    env.unwrapped.model.opt.gravity[2] = -2
    assert fall(resolve_task(env).make()).tolist() == fall(env).tolist() != usual.tolist()


def test_an_environment_that_cannot_be_copied_is_refused():
    env = Counter()
    env.lock = threading.Lock()
    with pytest.raises(ValueError, match="give a function that makes it"):
        resolve_task(env)


def test_a_time_limit_is_never_silently_ignored():
    assert resolve_task("CartPole-v1", 1000).time_limit == 1000
    assert resolve_task(gym.make("CartPole-v1"), 100).time_limit == 100
    with pytest.raises(ValueError, match=r"time_limit=1000 would have no effect.*limit of 500"):
        resolve_task(gym.make("CartPole-v1"), 1000)
