import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector.utils import batch_space, iterate
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

import deep
import mdp_lab as ml
from deep.configs import CONFIGS
from tests.support.masked_envs import AskedDoors
from tests.support.runs import ASYNCHRONOUS, CONTINUOUS, blank_curves, small  # noqa: F401

pytestmark = pytest.mark.usefixtures("blank_curves")

BOX = spaces.Box(10, 50, (2, 2), np.float64)
TORQUE = spaces.Box(np.float32([[0, -7]]), np.float32([[10, -5]]))
PICTURE = spaces.Box(0, 255, (9, 8, 3), np.uint8)
NESTED = spaces.Dict(
    [
        ("z", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])),
        ("a", spaces.MultiDiscrete([[2, 3]], start=[[1, 5]])),
        ("m", spaces.Box(-1, 1, ())),
    ]
)


class Random(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, True, {}


def trained(name, env, **options):
    """With large random weights, so that its actions vary."""
    agent = deep.train(name, env, 40, **small(name) | options)
    generator = torch.Generator().manual_seed(0)
    for weight in agent.networks.parameters():
        weight.detach().normal_(0, 1 if weight.ndim == 2 else 0.1, generator=generator)
    return agent


def batch_of(space, size):
    batched = batch_space(space, size)
    batched.seed(0)
    batch = batched.sample()
    return batch, list(iterate(batched, batch))


def assert_acts_alike(agent, policy, size=40):
    batch, each = batch_of(agent.observations.space, size)
    expected = np.array([agent.act(one, deterministic=True) for one in each])
    for found in (
        np.asarray(policy(tree_map(torch.from_numpy, batch))),
        agent.predict(batch, deterministic=True)[0],
    ):
        assert (found.shape, found.dtype) == (expected.shape, agent.actions.space.dtype)
        np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_array_equal(agent.predict(each[0], deterministic=True)[0], expected[0])


@pytest.mark.parametrize("name", [name for name in CONFIGS if name not in ASYNCHRONOUS])
def test_every_agent_with_its_normaliser_and_bounds(name):
    actions = TORQUE if name in (*CONTINUOUS, "ppo") else spaces.Discrete(4, start=2)
    agent = trained(name, lambda: Random(BOX, actions), normalise_observations=True)
    assert_acts_alike(agent, agent.export())


CASES = {
    "index": (spaces.Discrete(9, start=3), spaces.MultiDiscrete([[3], [4]], np.int32, start=[[1], [2]]), {}),
    "nested": (NESTED, TORQUE, {"normalise_observations": True, "shared": True}),
    "picture": (PICTURE, spaces.MultiBinary(3), {}),
    "scaled picture": (PICTURE, spaces.Discrete(3), {"normalise_observations": True}),
    "own network": (spaces.Discrete(9), TORQUE, {"network": nn.Linear, "hidden": (64, 64)}),
}


@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
@pytest.mark.parametrize("case", CASES)
def test_a_file_acts_as_the_agent_does_at_any_batch_size(case, suffix, tmp_path):
    if suffix == ".onnx":
        runtime = pytest.importorskip("onnxruntime")
    *both, options = CASES[case]
    agent = trained("a2c", lambda: Random(*both), **options)
    agent.export(path := tmp_path / f"policy{suffix}")
    if suffix == ".onnx":
        session = runtime.InferenceSession(path)

        def policy(batch):
            if case == "nested":
                named = {"z.0": batch["z"][0], "z.1": batch["z"][1], "a": batch["a"], "m": batch["m"]}
                return session.run(None, {f"observations.{k}": x.numpy() for k, x in named.items()})[0]
            return session.run(["actions"], {"observations": tree_leaves(batch)[0].numpy()})[0]
    else:
        policy = torch.export.load(path).module()
    for size in 1, 300:
        assert_acts_alike(agent, policy, size)


def test_masks_are_needed_and_obeyed(tmp_path):
    agent = trained("dqn", AskedDoors)
    batch, each = batch_of(agent.observations.space, 20)
    only = np.arange(20) % agent.actions.size
    masks = np.eye(agent.actions.size, dtype=bool)[only]
    with pytest.raises(ValueError, match="masks"):
        agent.export(tmp_path / "a.pt2")(batch)
    policy = torch.export.load(tmp_path / "a.pt2").module()
    assert policy(torch.tensor(batch), torch.tensor(masks)).tolist() == only.tolist()
    assert agent.predict(batch, action_masks=masks)[0].tolist() == only.tolist()
    assert agent.predict(each[1], action_masks=masks[1])[0] == 1


def normalised(outer=lambda env: env):
    return lambda: outer(wrappers.NormalizeObservation(Random(BOX, TORQUE)))


def transformed(function):
    return lambda env: wrappers.NormalizeReward(wrappers.TransformObservation(env, function, None))


@pytest.mark.parametrize("outer", [wrappers.FlattenObservation, transformed(lambda x: np.clip(x, -0.5, 1))])
def test_what_a_wrapper_learned_is_included(outer):
    agent = trained("ppo", normalised(outer))
    env, (batch, each) = agent.task.make(), batch_of(BOX, 10)
    expected = []
    for raw in each:
        env.unwrapped.reset = lambda raw=raw, **_: (raw, {})
        expected.append(agent.act(env.reset()[0], deterministic=True))
    np.testing.assert_allclose(agent.export()(batch), expected, atol=1e-4)


class Centred(gym.ObservationWrapper):
    def __init__(self, env, rate):
        super().__init__(env)
        self.mean, self.rate, self.calls = 0.0, rate, 0

    def observation(self, observation):
        self.mean, self.calls = self.mean + self.rate * (observation - self.mean), self.calls + 1
        return observation - self.mean


@pytest.mark.parametrize(
    "env",
    [
        normalised(transformed(np.tanh)),
        normalised(lambda env: wrappers.FrameStackObservation(env, 2)),
        lambda: Centred(Random(BOX, TORQUE), 0.1),
    ],
)
def test_what_cannot_be_included_is_refused(env):
    agent = trained("ppo", env)
    with pytest.raises(ValueError, match="wrappers=False"):
        agent.export()
    assert_acts_alike(agent, agent.export(wrappers=False))


def test_a_wrapper_whose_state_does_not_matter_is_part_of_the_environment():
    agent = trained("ppo", lambda: Centred(Random(BOX, TORQUE), 0.0))
    assert_acts_alike(agent, agent.export())


def test_statistics_are_not_dropped_where_the_environment_is_unknown(tmp_path):
    trained("ppo", normalised()).save(tmp_path)
    with pytest.raises(ValueError, match="with its environment"):
        deep.load(tmp_path).export()


@pytest.mark.parametrize("is_observed", [False, True])
def test_a_models_legal_actions_and_observations(is_observed):
    states, only = np.arange(6), np.array([2, 0, 1, 1, 0, 2])
    mdp = ml.MDP.from_outcomes(states, only, (states + 1) % 6, 1.0, legal="listed")
    seen = np.float32(states[:, None] ** [1, 2]) if is_observed else states
    agent = trained("ppo", mdp.with_observations(seen) if is_observed else mdp, time_limit=5)
    policy = agent.export()
    assert policy.needs_masks == is_observed
    assert policy(seen, mdp.legal.copy() if is_observed else None).tolist() == only.tolist()
    assert deep.evaluate(agent, deterministic=False).lengths.tolist() == [5] * 20


def test_the_commands_file_needs_only_torch(cli, tmp_path):
    agent = trained("sac", "Pendulum-v1", normalise_observations=True)
    agent.save(tmp_path)
    assert cli("export", tmp_path, tmp_path / "a.pt2").status == 0
    code = "import torch; print(torch.export.load('a.pt2').module()(torch.ones(1, 3)).tolist())"
    code = f"import sys; sys.modules['deep'] = sys.modules['mdp_lab'] = None; {code}"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert json.loads(printed)[0] == pytest.approx(agent.act(np.ones(3), deterministic=True), abs=1e-5)


@pytest.mark.parametrize("env", ["Taxi", "Pendulum-v1", lambda: Random(NESTED["z"], TORQUE)])
def test_stable_baselines3_can_evaluate_an_agent(env):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    agent = trained("a2c", env, time_limit=20)
    own, theirs = agent.task.make(), agent.task.make()
    for one in own, theirs:
        one.reset(seed=0)
        one.observation_space.seed(0)
    observation, total, is_over = own.reset()[0], 0, False
    while not is_over:
        observation, reward, *ends, _ = own.step(agent.act(observation, deterministic=True))
        total, is_over = total + reward, any(ends)
    assert evaluation.evaluate_policy(agent, theirs, 1, warn=False)[0] == pytest.approx(total, rel=1e-5)


def test_predict_refuses_a_picture_with_its_axes_in_another_order():
    with pytest.raises(ValueError, match="one observation"):
        trained("a2c", lambda: Random(PICTURE, TORQUE)).predict(np.zeros((3, 9, 8), np.uint8))
