"""Sound agents from TorchRL's parts. The first argument says which."""

import sys

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl import modules, objectives
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymEnv
from torchrl.objectives.value import GAE

kind = sys.argv[1]
torch.manual_seed(0)
env = GymEnv("CartPole-v1" if kind == "dqn" else "Pendulum-v1")


def perceptron(inputs, outputs):
    return modules.MLP(inputs, outputs, num_cells=[32])


if kind == "dqn":
    actor = modules.QValueActor(perceptron(4, 2), spec=env.action_spec)
    player = TensorDictSequential(actor, modules.EGreedyModule(env.action_spec))
    loss = objectives.DQNLoss(actor, action_space=env.action_spec, double_dqn=True)
elif kind == "td3":
    actor = TensorDictModule(nn.Sequential(perceptron(3, 1), nn.Tanh()), ["observation"], ["action"])
    player = TensorDictSequential(actor, modules.AdditiveGaussianModule(env.action_spec))
    critic = modules.ValueOperator(perceptron(4, 1), ["observation", "action"])
    loss = objectives.TD3Loss(actor, critic, action_spec=env.action_spec)
else:
    body = TensorDictModule(
        nn.Sequential(perceptron(3, 2), NormalParamExtractor()), ["observation"], ["loc", "scale"]
    )
    player = actor = modules.ProbabilisticActor(
        body,
        in_keys=["loc", "scale"],
        spec=env.action_spec,
        distribution_class=modules.TanhNormal,
        distribution_kwargs={"low": -2.0, "high": 2.0},
        return_log_prob=True,
    )
    if kind == "sac":
        loss = objectives.SACLoss(actor, modules.ValueOperator(perceptron(4, 1), ["observation", "action"]))
    else:
        critic = modules.ValueOperator(perceptron(3, 1), ["observation"])
        estimate = GAE(gamma=0.97, lmbda=0.9, value_network=critic, average_gae=True)
        loss = objectives.ClipPPOLoss(actor, critic, entropy_bonus=len(sys.argv) > 2)
if kind != "ppo":
    loss.make_value_estimator(gamma=0.97)
    follower = objectives.SoftUpdate(loss, eps=0.99)
optimiser = torch.optim.Adam(loss.parameters())
memory = ReplayBuffer(storage=LazyTensorStorage(10_000))


def learn(rows):
    sum(part for name, part in loss(rows).items() if name.startswith("loss")).backward()
    optimiser.step()
    optimiser.zero_grad()


for batch in Collector(env, player, frames_per_batch=128, total_frames=100_000):
    if kind == "ppo":
        for _ in range(4):
            with torch.no_grad():
                estimate(batch)
            for rows in torch.randperm(128).split(64):
                learn(batch[rows])
    else:
        memory.extend(batch)
        for _ in range(8):
            learn(memory.sample(128))
            follower.step()
