import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from deep.envs.native_copies import has_native_copies
from deep.envs.tasks import resolve_task
from deep.experience.collectors import Collector
from deep.experience.native_collector import NativeCollector
from deep.training import start


@pytest.mark.parametrize("time_limit", [None, 17])
def test_native_steps_are_bit_for_bit_the_copies_own(time_limit):
    def played(rollout):
        with start("a2c", "CartPole-v1", n_envs=8, time_limit=time_limit) as run:
            collector = run.parts["collector"]
            assert type(collector) is NativeCollector
            batches = [rollout(collector, 25).columns for _ in range(3)]
            return batches, collector.finished(), Collector.rollout(collector, 20).columns

    native, plain = played(NativeCollector.rollout), played(Collector.rollout)
    np.testing.assert_equal(native, plain)
    assert native[0][1]["terminated"].any()
    assert native[0][1]["truncated"].any() == bool(time_limit)


def test_an_altered_environment_steps_itself(monkeypatch):
    assert not has_native_copies(resolve_task("CartPole-v1", options={"sutton_barto_reward": True}))
    assert not has_native_copies(resolve_task(CartPoleEnv, 100))
    task, step = resolve_task("CartPole-v1"), CartPoleEnv.step
    assert has_native_copies(task)
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: step(env, 1 - action))
    assert not has_native_copies(task)
