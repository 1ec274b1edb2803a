"""What an environment learns beneath its wrappers goes with the agent, or else its loss is reported."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import deep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STEPS = 40


def train(env, **options):
    return deep.train("a2c", env, STEPS, n_envs=1, rollout=5, **options)


class Counter(gym.Env):
    """Pays how many steps it has ever taken, once that is past `wait`."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, wait=0, forgets=False, is_opaque=False):
        self.wait, self.forgets, self.is_opaque, self.count = wait, forgets, is_opaque, np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count *= not self.forgets
        self.engine = (x for x in ()) if self.is_opaque else None
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.count += 1
        return np.zeros(1, np.float32), float(self.count[0] * (self.count[0] > self.wait)), True, False, {}


@pytest.mark.parametrize("options", [{}, {"workers": 1}])
@pytest.mark.parametrize("wait", [0, STEPS])
def test_a_saved_agent_meets_the_environment_as_training_left_it(tmp_path, wait, options):
    make = partial(Counter, wait)
    (trained := train(make, **options)).save(tmp_path)
    for agent in trained, deep.load(tmp_path, make):
        assert agent.task.make().count == STEPS
        assert deep.evaluate(agent, episodes=2).returns.tolist() == [STEPS + 1] * 2
    assert trained.task.make().reset()[0] != trained.task.make().reset()[0]


def test_fine_tuning_goes_on_from_there():
    assert train(Counter, init=train(Counter)).task.make().count == 2 * STEPS


@pytest.mark.parametrize("is_opaque", [False, True])
def test_an_episodes_own_state_stays_behind(is_opaque):
    assert not hasattr(train(partial(Counter, forgets=True, is_opaque=is_opaque)).task.make(), "engine")


@pytest.mark.parametrize(("trained", "used"), [({}, {"wait": 1}), ({"is_opaque": True}, {"is_opaque": True})])
def test_what_cannot_be_carried_over_is_reported(trained, used):
    agent = train(partial(Counter, **trained))
    with pytest.warns(UserWarning, match="Counter seems to keep"):
        deep.evaluate(agent, partial(Counter, **used), episodes=2)


def test_the_core_does_not_stand_in_the_way_of_export(tmp_path):
    train(Counter).save(tmp_path)
    assert deep.load(tmp_path).export() is not None


def test_a_core_that_cannot_be_read_still_trains():
    def make():
        env = Counter(forgets=True)
        env.keys = [10**400] * 100
        return env

    assert deep.evaluate(train(make), episodes=2).mean == 1
