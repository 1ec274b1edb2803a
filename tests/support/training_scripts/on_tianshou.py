"""Sound agents from Tianshou's parts. The first argument says which."""

import sys

import gymnasium as gym
import torch
from tianshou import algorithm
from tianshou.algorithm.modelfree import ddpg, dqn, reinforce, sac
from tianshou.algorithm.optim import AdamOptimizerFactory as Adam
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.exploration import GaussianNoise
from tianshou.trainer import OffPolicyTrainerParams, OnPolicyTrainerParams
from tianshou.utils.net import continuous, discrete
from tianshou.utils.net.common import Net

kind = sys.argv[1]
torch.manual_seed(0)
name = "CartPole-v1" if kind in ("ppo", "dqn") else "Pendulum-v1"
envs, tests = (DummyVectorEnv([lambda: gym.make(name)] * 4) for _ in range(2))
space, shape = envs.action_space[0], envs.observation_space[0].shape


def body(**options):
    return Net(state_shape=shape, hidden_sizes=[32], **options)


if kind == "ppo":
    actor = discrete.DiscreteActor(preprocess_net=body(), action_shape=2)
    policy = reinforce.ProbabilisticActorPolicy(
        actor=actor, dist_fn=torch.distributions.Categorical, action_space=space, action_scaling=False
    )
    learner = algorithm.PPO(
        policy=policy, critic=discrete.DiscreteCritic(preprocess_net=body()), optim=Adam(), gamma=0.97
    )
elif kind == "dqn":
    policy = dqn.DiscreteQLearningPolicy(model=body(action_shape=2), action_space=space, eps_training=0.3)
    learner = algorithm.DQN(
        policy=policy, optim=Adam(), gamma=0.97, n_step_return_horizon=3, target_update_freq=100
    )
else:
    first, second = (
        continuous.ContinuousCritic(preprocess_net=body(action_shape=1, concat=True)) for _ in range(2)
    )
    parts = {"critic": first, "critic2": second, "gamma": 0.97}
    parts |= {f"{part}_optim": Adam() for part in ("policy", "critic", "critic2")}
    if kind == "td3":
        actor = continuous.ContinuousActorDeterministic(preprocess_net=body(), action_shape=1)
        policy = ddpg.ContinuousDeterministicPolicy(
            actor=actor, action_space=space, exploration_noise=GaussianNoise(sigma=0.3)
        )
        learner = algorithm.TD3(policy=policy, **parts)
    else:
        actor = continuous.ContinuousActorProbabilistic(
            preprocess_net=body(), action_shape=1, unbounded=True, conditioned_sigma=True
        )
        learner = algorithm.SAC(policy=sac.SACPolicy(actor=actor, action_space=space), **parts)

settings = {
    "training_collector": Collector(learner, envs, VectorReplayBuffer(20_000, 4), exploration_noise=True),
    "test_collector": Collector(learner, tests),
    "max_epochs": 10,
    "epoch_num_steps": 10_000,
    "test_step_num_episodes": 4,
    "batch_size": 64,
}
if kind == "ppo":
    learner.run_training(
        OnPolicyTrainerParams(collection_step_num_env_steps=256, update_step_num_repetitions=4, **settings)
    )
else:
    learner.run_training(
        OffPolicyTrainerParams(
            collection_step_num_env_steps=8, update_step_num_gradient_steps_per_sample=0.25, **settings
        )
    )
