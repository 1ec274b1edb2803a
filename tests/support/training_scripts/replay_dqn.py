"""A sound DQN, with a deque of transitions. Its options are words: double, duelling and a number of steps."""

import copy
import random
import sys
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from torch import nn

GAMMA, N, WARM_UP = 0.9, 3 if "3" in sys.argv else 1, 64
env = gym.make("CartPole-v1")
random.seed(3)
torch.manual_seed(3)


class Q(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 32), nn.ReLU())
        self.value, self.gaps = nn.Linear(32, 1), nn.Linear(32, 2)

    def forward(self, x):
        gaps = self.gaps(features := self.body(x))
        return self.value(features) + gaps - gaps.mean(-1, keepdim=True) if "duelling" in sys.argv else gaps


online = Q()
slow = copy.deepcopy(online)
optimiser = torch.optim.AdamW(online.parameters(), lr=1e-3)
memory, window = deque(maxlen=10_000), deque()
state = env.reset()[0]

for step in range(100_000):
    action = random.randrange(2) if random.random() < 0.5 else online(torch.tensor(state)).argmax().item()
    following, reward, terminated, truncated, _ = env.step(action)
    window.append((state, action, reward))
    while len(window) == N or (window and (terminated or truncated)):
        total = sum(GAMMA**k * row[2] for k, row in enumerate(window))
        discount = GAMMA ** len(window) * (1 - terminated)
        memory.append((*window.popleft()[:2], total, following, discount))
    state = env.reset()[0] if terminated or truncated else following
    if step < WARM_UP:
        continue
    x, a, r, y, d = (torch.tensor(np.array(part)) for part in zip(*random.sample(memory, 48), strict=True))
    with torch.no_grad():
        chooser = online if "double" in sys.argv else slow
        best = chooser(y).argmax(1, keepdim=True)
        target = (r + d * slow(y).gather(1, best)[:, 0]).float()
    loss = nn.functional.smooth_l1_loss(online(x).gather(1, a[:, None])[:, 0], target)
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_value_(online.parameters(), 0.01)
    optimiser.step()
    if step % 500 == 0:
        slow.load_state_dict(online.state_dict())
