"""stable-baselines3 models, with weights set so that the right report is known."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import deep
import mdp_lab as ml
from tests.support.paths import softmax_scores
from tests.support.simulators import JACKPOT
from tests.support.toy_envs import Cue

LAKE = ml.from_gym("FrozenLake-v1", gamma=0.9)
POLICY = 0.8 * ml.optimal(LAKE).policy + 0.05
TABULAR = {"policy_kwargs": {"net_arch": []}, "gamma": 0.9, "seed": 0}


def fill(layer, table):
    layer.weight.data[:] = torch.tensor(table).reshape(len(table), -1).T
    layer.bias.data[:] = 0


@pytest.mark.parametrize("kind", [PPO, A2C])
def test_tables_are_read_from_the_networks(kind):
    model, v = kind("MlpPolicy", "FrozenLake-v1", **TABULAR), ml.evaluate(LAKE, POLICY).v
    fill(model.policy.action_net, np.log(POLICY))
    fill(model.policy.value_net, v + 0.25)
    report = deep.check(model, "FrozenLake-v1")
    np.testing.assert_allclose(report.policy, POLICY, atol=1e-6)
    assert report.rmse == pytest.approx(0.25, abs=1e-6)
    assert f"lambda {model.gae_lambda:g}:" in str(report)
    weights = deep.network_scores(model)[..., :64].reshape(16, 4, 4, 16).swapaxes(2, 3)
    np.testing.assert_allclose(weights.reshape(16, 4, 64), softmax_scores(POLICY), atol=1e-6)
    fill(model.policy.value_net, ml.evaluate(LAKE.with_gamma(0.99), POLICY).v)
    assert deep.check(model).faults == ("wrong-gamma",)


def test_dqn_is_set_against_the_optimal_q():
    model, best = DQN("MlpPolicy", "FrozenLake-v1", buffer_size=10, **TABULAR), ml.optimal(LAKE)
    fill(model.q_net.q_net[0], best.q + 0.1)
    report = deep.check(model)
    assert (report.j, report.rmse) == pytest.approx((best.j, 0.1), abs=1e-6)
    assert "compared with Q*" in str(report)


def test_normalised_rewards_are_undone_and_their_clip_is_counted(tmp_path):
    env = VecNormalize(make_vec_env("FrozenLake-v1", monitor_dir=tmp_path), norm_obs=False, gamma=0.9)
    model, v = A2C("MlpPolicy", env, **TABULAR).learn(5), ml.evaluate(LAKE, POLICY).v
    fill(model.policy.action_net, np.log(POLICY))
    for spread, top_reward in (0.5, 2), (0.05, 10):  # 1 / spread, clipped at 10.
        env.ret_rms.var = spread**2
        assert env.normalize_reward(np.ones(1)) == pytest.approx(top_reward)
        fill(model.policy.value_net, v * top_reward)
        assert deep.check(model).rmse < 1e-6
    model.save(tmp_path / "model")
    loaded = A2C.load(tmp_path / "model")
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        deep.check(loaded, "FrozenLake-v1")
    assert deep.check(loaded, env).rmse < 1e-6


def test_monte_carlo_normalises_observations_and_leaves_training_alone():
    def trained(checked):
        env = VecNormalize(make_vec_env("CartPole-v1", seed=0), norm_reward=False)
        model = A2C("MlpPolicy", env, **TABULAR).learn(20)
        if checked:
            deep.check(model, states=3, rollouts=2)
        return model.learn(20, reset_num_timesteps=False)

    model = trained(True)
    np.testing.assert_array_equal(
        model.policy.parameters_to_vector(), trained(False).policy.parameters_to_vector()
    )
    fill(model.policy.value_net, np.array([1.0, 0, 0, 0]))
    model.env.obs_rms.mean[0], model.env.obs_rms.var[0] = -500, 100**2
    np.testing.assert_allclose(deep.check(model, states=3, rollouts=2).states.critic, 5, atol=0.03)


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="two functions from any framework"):
        deep.check(torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="VecFrameStack may change"):
        deep.check(A2C("MlpPolicy", VecFrameStack(make_vec_env("CartPole-v1"), 2)))
    with pytest.raises(ValueError, match=r"but Taxi(-v\d)? has"):
        deep.check(A2C("MlpPolicy", "FrozenLake-v1"), gym.make("Taxi"))


@pytest.mark.parametrize("env", ["FrozenLake-v1", "mdp_lab.envs:mdp_lab/forest-v0"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(PPO, {"n_steps": 64, "n_epochs": 1}), (A2C, {}), (DQN, {"learning_starts": 8, "buffer_size": 64})],
)
def test_a_model_that_has_trained_is_read_before_and_after_saving(kind, options, env, tmp_path):
    model = kind("MlpPolicy", env, **TABULAR, **options).learn(20)
    model.save(tmp_path / "model")
    for report in deep.check(model), deep.check(kind.load(tmp_path / "model"), env):
        greedy = model.predict(np.arange(report.mdp.n_states), deterministic=True)[0]
        assert report.policy.argmax(axis=1).tolist() == greedy.tolist()


def test_a_monitors_log_is_left_alone_under_other_wrappers(tmp_path):
    env = make_vec_env("CartPole-v1", monitor_dir=tmp_path, wrapper_class=gym.wrappers.FlattenObservation)
    model, log = A2C("MlpPolicy", env, **TABULAR).learn(50), tmp_path / "0.monitor.csv"
    before = log.read_text()
    assert deep.check(model, states=3, rollouts=2).j > 1
    assert log.read_text() == before
    env.close()


def test_no_time_limit_is_made_up_for_an_explicit_model():
    forest = ml.zoo.forest()
    assert deep.check(A2C("MlpPolicy", ml.to_gym(forest), **TABULAR), forest).time_limit is None


def test_a_normaliser_set_for_evaluation_needs_the_users_word(tmp_path):
    env = VecNormalize(make_vec_env("FrozenLake-v1"), norm_obs=False, gamma=0.9)
    model = A2C("MlpPolicy", env, **TABULAR).learn(5)
    env.ret_rms.var = 0.25
    fill(model.policy.action_net, np.log(POLICY))
    fill(model.policy.value_net, 2 * ml.evaluate(LAKE, POLICY).v)
    model.save(tmp_path / "model")
    env.training = env.norm_reward = False
    for each in model, A2C.load(tmp_path / "model"):
        with pytest.raises(ValueError, match="pass norm_reward=True or False"):
            deep.check(each, env)
        assert (
            deep.check(each, env, norm_reward=True).rmse
            < 1e-6
            < deep.check(each, env, norm_reward=False).rmse
        )


def test_monte_carlo_counts_the_clip_too():
    env = VecNormalize(make_vec_env(JACKPOT.make), norm_obs=False, clip_reward=1)
    model = A2C("MlpPolicy", env, **TABULAR)
    fill(model.policy.value_net, np.zeros(1))
    report = deep.check(model)
    assert report.intervals["critic_rmse"].high < 0.1 < report.intervals["j"].low


def test_a_saved_dqn_whose_observations_were_normalised_is_refused(tmp_path):
    env = VecNormalize(make_vec_env("MountainCar-v0", seed=0))
    DQN("MlpPolicy", env, buffer_size=64, **TABULAR).learn(20).save(tmp_path / "model")
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        deep.check(DQN.load(tmp_path / "model"), "MountainCar-v0")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {"max_episode_steps": 7}),
        ("CartPole-v1", {"sutton_barto_reward": True}),
    ],
)
def test_an_id_that_is_not_the_agents_own_environment_is_refused(name, options):
    make = partial(gym.make, name, **options)
    for agent in A2C("MlpPolicy", make(), **TABULAR), deep.train("a2c", make, 1):
        with pytest.raises(ValueError, match="disagree"):
            deep.check(agent, name)
        assert deep.check(agent, partial(gym.make, name), states=2).name == name


def test_different_lakes_are_all_sampled():
    lakes = [partial(gym.make, "FrozenLake-v1", desc=[row], is_slippery=False) for row in ("SG", "SH")]
    report = deep.check(A2C("MlpPolicy", DummyVecEnv(lakes), **TABULAR), states=4)
    assert report.kind == "monte-carlo"
    assert report.intervals["return"].mean == pytest.approx(0.5)
    assert deep.check(A2C("MlpPolicy", DummyVecEnv(lakes[:1] * 2), **TABULAR)).kind == "exact"


@pytest.mark.parametrize("is_dict", [False, True])
def test_pictures_may_have_their_channels_last(is_dict):
    space = gym.spaces.Box(0, 255, (36, 40, 3), np.uint8)

    def show(bit):
        picture = np.full(space.shape, 255 * bit, np.uint8)
        return {"picture": picture} if is_dict else picture

    env = gym.Wrapper(Cue(gym.spaces.Dict(picture=space) if is_dict else space, show))
    env.action_space = gym.spaces.Discrete(2)
    model = A2C("MultiInputPolicy" if is_dict else "CnnPolicy", env, seed=0)
    model.policy.value_net.weight.data[:] = 0
    found = deep.check(model, states=2).intervals
    assert found["critic_mean_error"].mean == pytest.approx(-0.25, abs=0.11)  # Four standard errors.


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda x: x - x.mean(0), "rest of the batch"), (lambda x: x + torch.rand_like(x), "second call")],
)
@pytest.mark.parametrize("kind", [A2C, DQN])
def test_a_policy_that_does_not_work_row_by_row_is_refused(kind, change, message):
    class Features(FlattenExtractor):
        def forward(self, observations):
            return change(super().forward(observations))

    model = kind("MlpPolicy", "FrozenLake-v1", policy_kwargs={"features_extractor_class": Features})
    with pytest.raises(ValueError, match=message):
        deep.check(model)


@pytest.mark.parametrize("options", [None, {}, {"norm_obs": False}])
def test_a_saved_dqn_is_taken_as_raw_only_if_its_last_step_looks_so(options, tmp_path):
    env = make_vec_env("CartPole-v1", seed=0)
    env = env if options is None else VecNormalize(env, **options)
    DQN("MlpPolicy", env, buffer_size=64, **TABULAR).learn(40).save(tmp_path / "model")
    check = partial(deep.check, DQN.load(tmp_path / "model"), "CartPole-v1", states=2)
    if options is None:
        assert check().rmse == check(norm_reward=False).rmse
    else:
        with pytest.raises(ValueError, match="VecNormalize"):
            check()


def test_a_zoo_name_is_refused_if_the_agent_had_other_options():
    with pytest.raises(ValueError, match="disagree"):
        deep.check(deep.train("a2c", "forest", 1, env_options={"fire": 0.5}), "forest")
    assert deep.check(deep.train("a2c", "forest", 1), "forest").kind == "exact"
