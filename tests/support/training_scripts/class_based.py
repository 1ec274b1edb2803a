"""Sound DDPG, TD3 and SAC, as one class. The first argument says which."""

import copy
import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn


def perceptron(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = perceptron(4, 1)

    def forward(self, state, action):
        return self.layers(torch.cat([state, action], 1))


class Learner:
    def __init__(self, kind, discount=0.98, alpha=0.2):
        self.kind, self.discount, self.alpha, self.updates = kind, discount, alpha, 0
        self.actor = perceptron(3, 2 if kind == "sac" else 1)
        self.critics = nn.ModuleList(Critic() for _ in range(1 if kind == "ddpg" else 2))
        self.slow = copy.deepcopy(self.critics)
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters())
        self.critic_optimiser = torch.optim.Adam(self.critics.parameters())

    def act(self, state):
        if self.kind != "sac":
            return 2 * self.actor(state).tanh(), 0
        mean, log_std = self.actor(state).chunk(2, -1)
        gaussian = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
        drawn = gaussian.rsample()
        log_prob = gaussian.log_prob(drawn) - torch.log(2 * (1 - drawn.tanh() ** 2) + 1e-6)
        return 2 * drawn.tanh(), log_prob.sum(-1, keepdim=True)

    def update(self, state, action, reward, following, stop):
        with torch.no_grad():
            next_action, next_log_prob = self.act(following)
            if self.kind == "td3":
                next_action = (next_action + (0.2 * torch.randn_like(action)).clamp(-0.5, 0.5)).clamp(-2, 2)
            next_q = torch.stack([critic(following, next_action) for critic in self.slow]).amin(0)
            target = reward + self.discount * (1 - stop) * (next_q - self.alpha * next_log_prob)
        self.critic_optimiser.zero_grad()
        sum(((critic(state, action) - target) ** 2).mean() for critic in self.critics).backward()
        self.critic_optimiser.step()
        self.updates += 1
        if self.kind != "td3" or self.updates % 2 == 0:
            chosen, log_prob = self.act(state)
            q = torch.stack([critic(state, chosen) for critic in self.critics]).amin(0)
            self.actor_optimiser.zero_grad()
            (self.alpha * log_prob - q).mean().backward()
            self.actor_optimiser.step()
            for slow, online in zip(self.slow.parameters(), self.critics.parameters(), strict=True):
                slow.data.lerp_(online.data, 0.005)


if __name__ == "__main__":
    torch.manual_seed(4)
    env, learner, memory, rng = gym.make("Pendulum-v1"), Learner(sys.argv[1]), [], np.random.default_rng(4)
    state, age = env.reset()[0], 0
    for step in range(100_000):
        action = np.clip(learner.act(torch.tensor(state))[0].detach().numpy() + rng.normal(0, 0.3), -2, 2)
        following, reward, terminated, truncated, _ = env.step(action)
        age += 1
        memory.append((state, action, [reward], following, [terminated]))
        state, age = (env.reset()[0], 0) if terminated or truncated else (following, age)
        if step >= 150:
            rows = [memory[index] for index in rng.integers(len(memory), size=100)]
            learner.update(*(torch.tensor(np.array(part)).float() for part in zip(*rows, strict=True)))
