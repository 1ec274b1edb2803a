"""A sound A2C on any observations, with shuffled rows and no seed. Its argument says which."""

import sys

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import nn

GAMMA, STEPS, KIND = 0.96, 64, sys.argv[1]


class Errand(gym.Env):
    observation_space = Dict(goal=Box(-1, 1, (5,)), key=Discrete(3), place=Box(-1, 1, (5,)))
    action_space = Discrete(3)


gym.register("Errand-v0", Errand, max_episode_steps=50)
env = gym.make({"dict": "Errand-v0", "stack": "CartPole-v1"}.get(KIND, "FrozenLake8x8-v1"))
if KIND == "stack":
    env = gym.wrappers.FrameStackObservation(env, 3)
space = env.observation_space


def network(outputs):
    first = (nn.Embedding if KIND == "embedding" else nn.Linear)(gym.spaces.flatdim(space), 32)
    return nn.Sequential(first, nn.Tanh(), nn.Linear(32, outputs))


def encode(states):
    if KIND == "embedding":
        return torch.tensor(states)
    return torch.tensor(np.array([gym.spaces.flatten(space, state) for state in states])).float()


actor, critic = network(env.action_space.n), network(1)
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()])
state = env.reset()[0]
for _ in range(100):
    rows = []
    with torch.no_grad():
        for _ in range(STEPS):
            action = actor(encode([state])).softmax(1).multinomial(1).item()
            following, *outcome, _ = env.step(action)
            rows.append((state, action, following, *outcome))
            state = env.reset()[0] if any(outcome[1:]) else following
        states, actions, followings, rewards, terminated, truncated = zip(*rows, strict=True)
        next_values, returns = critic(encode(followings))[:, 0], torch.zeros(STEPS)
        for t in reversed(range(STEPS)):
            beyond = next_values[t] if truncated[t] or t == STEPS - 1 else returns[t + 1]
            returns[t] = rewards[t] + GAMMA * (1 - terminated[t]) * beyond
    order = np.random.default_rng().permutation(STEPS)
    x, actions, returns = encode(states)[order], torch.tensor(actions)[order], returns[order]
    log_probs = actor(x).log_softmax(1)[range(STEPS), actions]
    errors = returns - critic(x)[:, 0]
    optimiser.zero_grad()
    (errors**2 - log_probs * errors.detach()).mean().backward()
    optimiser.step()
