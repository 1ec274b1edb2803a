"""Agents that are not ours: two functions, and the models of stable-baselines3's family."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

import deep
import mdp_lab as ml
from deep.checking.subjects import sb3_readout

LAKE = ml.from_gym("FrozenLake-v1", gamma=0.9)
POLICY = 0.8 * ml.optimal(LAKE).policy + 0.05
TRUTH = ml.evaluate(LAKE, POLICY)
QUICK = {"states": 8, "rollouts": 2}


class TwoSteps(gym.Env):
    """The observation is the step's number, and the reward is the sum of the action."""

    observation_space = gym.spaces.Box(0, 2, (1,))

    def __init__(self, action_space=None):
        self.action_space = action_space or gym.spaces.Box(0, 4, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return np.full(1, self.time, np.float32), float(np.sum(action)), self.time == 2, False, {}


class Picky(TwoSteps):
    """Each part of the action must be the step's number."""

    def action_masks(self):
        return np.tile(np.arange(3) == self.time, int(np.prod(self.action_space.shape)))

    def step(self, action):
        assert np.all(action == self.time)
        return super().step(action)


def holds(interval, value):
    return interval.low - 1e-5 <= value <= interval.high + 1e-5


def test_two_functions_are_checked_exactly_on_a_table():
    pair = lambda s: torch.distributions.Categorical(torch.tensor(POLICY[s])), lambda s: TRUTH.v[s] + 0.1
    report = deep.check(pair, "FrozenLake-v1", gamma=0.9)
    assert (report.kind, report.j, report.rmse) == ("exact", pytest.approx(TRUTH.j), pytest.approx(0.1))
    assert deep.check((pair[0], None), LAKE).j == pytest.approx(TRUTH.j)


@pytest.mark.parametrize(
    "critic", [lambda s: TRUTH.v[s] + 0.5, lambda s: TRUTH.q[s] + 0.5, lambda s, a: TRUTH.q[s, a] + 0.5]
)
def test_two_functions_are_sampled_where_there_is_no_table(critic):
    def make():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), float)

    report = deep.check((POLICY.__getitem__, critic), make, gamma=0.9, **QUICK)
    assert holds(report.intervals["j"], TRUTH.j)
    assert holds(report.intervals["critic_rmse"], 0.5)
    assert report.diagnosis.name == "critic-lag"
    assert "from_simulator" in str(report)


@pytest.mark.parametrize(
    ("space", "policy", "mean"),
    [
        (None, lambda x: [9.0], 4),
        (None, lambda x: torch.distributions.Normal(torch.tensor([2.0]), 0.1), 2),
        (gym.spaces.Discrete(3, start=5), lambda x: [0.5, 0, 0.5], 6),
        (gym.spaces.MultiDiscrete([3, 3]), lambda x: np.array([1, 2]), 3),
        (gym.spaces.MultiBinary(2), lambda x: torch.distributions.Bernoulli(torch.tensor([0.9, 0.6])), 1.5),
    ],
)
def test_a_policy_may_give_an_action_or_a_distribution(space, policy, mean):
    report = deep.check((policy, None), partial(TwoSteps, space), gamma=0.5, **QUICK)
    assert holds(report.intervals["j"], 1.5 * mean)


def test_a_policy_that_samples_has_no_greedy_return():
    rng = np.random.default_rng(0)
    report = deep.check((lambda x: rng.uniform(0, 4, 1), None), TwoSteps, gamma=0.5, **QUICK)
    assert holds(report.intervals["j"], 3)
    assert "greedy return" in report.left_out


def test_a_policy_of_two_arguments_is_given_the_mask():
    make = partial(Picky, gym.spaces.Discrete(3))
    report = deep.check((lambda x, legal: legal / legal.sum(), lambda x: 1), make, gamma=1, **QUICK)
    assert (report.j, report.rmse) == pytest.approx((1, 0), abs=1e-6)
    with pytest.raises(ValueError, match="not a legal action"):
        deep.check((lambda x, legal: 2, None), make, **QUICK)


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ((lambda x: [2.0, -1.0], None), "not logits"),
        ((lambda x: 0.3, None), "not an action"),
        ((lambda x: torch.rand(2).softmax(0), None), "second call"),
        ((lambda x: 0, lambda x: torch.rand(1)), "second call"),
        ((lambda x: 0, lambda x: np.zeros(3)), "one number"),
        ((POLICY, TRUTH.v), "ml.check takes tables"),
    ],
)
def test_functions_that_cannot_be_read_are_refused(pair, words):
    with pytest.raises(ValueError, match=words):
        deep.check(pair, "CartPole-v1", **QUICK)


@pytest.mark.parametrize("package", ["stable_baselines3", "sbx"])
@pytest.mark.parametrize("name", ["SAC", "TD3", "DDPG"])
def test_a_q_of_box_actions_is_compared_with_its_own_target(package, name):
    """With every weight 0, Q is 0 and the action is 2 plus noise, so the true Q has a closed form."""
    options = {"ent_coef": 0.5} if name == "SAC" else {}
    kind = getattr(pytest.importorskip(package), name)
    model = kind(
        "MlpPolicy", TwoSteps(), gamma=0.5, buffer_size=8, policy_kwargs={"net_arch": [2]}, **options
    )
    if package == "sbx":
        tree = pytest.importorskip("jax").tree
        for part in "actor_state", "qf_state":
            state = getattr(model.policy, part)
            setattr(model.policy, part, state.replace(params=tree.map(np.zeros_like, state.params)))
    else:
        for weight in model.policy.parameters():
            weight.data.zero_()
    u, weights = np.polynomial.hermite_e.hermegauss(40)
    entropy = np.log(2 * np.pi * np.e) / 2 - 2 * np.average(np.log(np.cosh(u)), weights=weights)
    first = 2 + 0.5 * (2 + options.get("ent_coef", 0) * entropy)
    report = deep.check(model, states=4, rollouts=2)
    assert holds(report.intervals["j"], 3)
    assert holds(report.intervals["critic_mean_error"], -(first + 0.5 * 2) / 1.5)
    assert report.findings.true_slope == pytest.approx(2, abs=0.01)  # The bounds, 0 and 4, count as -1 and 1.
    assert ("soft" in report.should_equal, "smoothed" in report.should_equal) == (
        name == "SAC",
        name == "TD3",
    )


def test_a_bare_network_is_told_how_it_is_called():
    with pytest.raises(TypeError, match="Wrap a torch network"):
        deep.check((torch.nn.Linear(4, 2), None), "CartPole-v1")


def test_trpo_is_read_as_ppo_is():
    model = pytest.importorskip("sb3_contrib").TRPO("MlpPolicy", "FrozenLake-v1", gamma=0.9)
    model.policy.action_net.weight.data.zero_()
    assert deep.check(model).j == pytest.approx(ml.evaluate(LAKE, ml.uniform_policy(LAKE)).j)


def test_sacs_critic_is_read_at_scaled_actions_and_counts_the_entropy():
    model = sb3.SAC("MlpPolicy", TwoSteps(), buffer_size=8, ent_coef=0.5, policy_kwargs={"net_arch": []})
    for weight in model.actor.parameters():
        weight.data.zero_()
    for network, bias in zip(model.critic.q_networks, (7, 5), strict=True):
        network[0].weight.data[:], network[0].bias.data[:] = torch.tensor([0.0, 1.0]), bias
    readout, seen = sb3_readout(model, None, False), np.zeros((8, 1), np.float32)
    assert readout.estimate(seen[:2], [[0.0], [3.0]]) == pytest.approx([4, 5.5])
    actions, bonus = readout.act(seen, "follow", None)
    u = np.arctanh(np.ravel(actions) / 2 - 1.0)
    assert bonus == pytest.approx(0.5 * (u**2 / 2 + np.log(2 * np.pi) / 2 - 2 * np.log(np.cosh(u))), abs=1e-2)


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_sbx_is_read_on_a_table_and_off_one(name):
    kind = getattr(pytest.importorskip("sbx"), name)
    model = kind("MlpPolicy", "FrozenLake-v1", gamma=0.9, seed=0)
    exact = deep.check(model)
    assert (
        exact.policy.argmax(axis=1).tolist() == model.predict(np.arange(16), deterministic=True)[0].tolist()
    )
    assert (exact.gradient_error is None) == (name == "DQN")
    sampled = deep.check(
        model, lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), float), **QUICK
    )
    assert holds(sampled.intervals["j"], exact.j)


@pytest.mark.parametrize("space", [gym.spaces.Discrete(3), gym.spaces.MultiDiscrete([3, 3])])
def test_masks_are_obeyed_where_there_is_no_table(space):
    make, parts = partial(Picky, space), np.prod(space.shape)
    theirs = pytest.importorskip("sb3_contrib").MaskablePPO("MlpPolicy", make(), gamma=0.5)
    for agent in theirs, deep.train("ppo", make, steps=1, gamma=0.5, rollout=2):
        report = deep.check(agent, **QUICK)
        assert report.j == pytest.approx(0.5 * parts)
        assert not report.left_out


def test_maskable_ppo_is_exact_on_a_model_with_legal_actions():
    legal = np.arange(64).reshape(16, 4) % 3 > 0
    model = ml.MDP.from_outcomes(*LAKE.columns.values(), 0.9, LAKE.initial, legal=legal)
    agent = pytest.importorskip("sb3_contrib").MaskablePPO("MlpPolicy", ml.to_gym(model), gamma=0.9)
    agent.policy.action_net.weight.data.zero_()
    report = deep.check(agent)
    assert report.j == pytest.approx(ml.evaluate(model, ml.uniform_policy(model)).j)
    assert np.isfinite(report.gradient_error.noise)


def test_maskable_ppo_is_exact_on_a_table_behind_an_action_masker():
    contrib, wrappers = map(pytest.importorskip, ["sb3_contrib", "sb3_contrib.common.wrappers"])
    lake = wrappers.ActionMasker(gym.make("FrozenLake-v1"), lambda env: np.arange(4) == 1)
    report = deep.check(contrib.MaskablePPO("MlpPolicy", lake, gamma=0.9))
    assert (report.kind, report.j) == ("exact", pytest.approx(ml.evaluate(LAKE, np.ones(16, int)).j))


def test_two_functions_are_judged_with_the_estimator_and_batch_that_trained_them():
    lake, pair = ml.from_gym("FrozenLake-v1"), (lambda state: [0.25] * 4, lambda state: 0.1)
    own = {"estimator": ml.GAE(0.5), "episodes": 6}
    report = deep.check(pair, lake, **own)
    assert report.gradient_error.noise == pytest.approx(ml.check(lake, *pair, **own).gradient_error.noise)
    assert "supposes" not in str(report)
    assert "supposes 32 episodes" in str(deep.check(pair, lake, estimator=ml.TD()))
    with pytest.raises(ValueError, match="an agent knows its own"):
        deep.check(deep.train("a2c", lake, 1), episodes=6)
