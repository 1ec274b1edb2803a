"""PPO in one file, with a common fault. Find it with `mdp-lab audit examples/ppo_to_audit.py`."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

gamma, lam, clip, steps, n_envs = 0.99, 0.95, 0.2, 64, 4
same_step = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
envs = gym.make_vec("CartPole-v1", n_envs, "sync", vector_kwargs=same_step)
torch.manual_seed(0)
actor, critic = (nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, n)) for n in (2, 1))
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)
observation = torch.tensor(envs.reset(seed=0)[0])

for _ in range(20):
    with torch.no_grad():
        rows = []
        for _ in range(steps):
            policy = Categorical(logits=actor(observation))
            action = policy.sample()
            following, reward, terminated, truncated, _ = envs.step(action.numpy())
            reward, done = torch.tensor(np.array([reward, terminated | truncated])).float()
            rows.append((observation, action, policy.log_prob(action), reward, done))
            observation = torch.tensor(following)
        observations, actions, log_probs, rewards, dones = map(torch.stack, zip(*rows, strict=True))
        values = critic(torch.cat([observations, observation[None]])).squeeze(-1)
        advantages, carried = torch.zeros_like(rewards), 0
        for t in reversed(range(steps)):
            delta = rewards[t] + gamma * (1 - dones[t]) * values[t + 1] - values[t]
            advantages[t] = carried = delta + gamma * lam * (1 - dones[t]) * carried
    batch = [
        x.flatten(0, 1) for x in (observations, actions, log_probs, advantages, advantages + values[:-1])
    ]
    for _ in range(4):
        for chosen in torch.randperm(steps * n_envs).split(64):
            x, action, old, advantage, target = (part[chosen] for part in batch)
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            policy = Categorical(logits=actor(x))
            ratio = (policy.log_prob(action) - old).exp()
            gain = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
            error = critic(x).squeeze(-1) - target
            optimiser.zero_grad()
            (0.5 * error**2 - gain - 0.01 * policy.entropy()).mean().backward()
            optimiser.step()

print(f"mean episode length in the last rollout: {steps * n_envs / max(1, dones.sum()):.0f}")
