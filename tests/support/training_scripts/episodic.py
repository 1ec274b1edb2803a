"""Sound learners in the style of a tutorial: one environment, one step at a time, and the graph kept."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.nn import functional as F

GAMMA, STYLE = 0.95, sys.argv[1]
env = gym.make("Acrobot-v1")
torch.manual_seed(2)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.logits, self.value = nn.Linear(6, 32), nn.Linear(32, 3), nn.Linear(32, 1)

    def forward(self, state):
        features = F.relu(self.hidden(torch.from_numpy(state)))
        return F.softmax(self.logits(features), dim=-1), self.value(features)[0]


net = Net()
optimiser = torch.optim.SGD(net.parameters(), lr=0.01)


def descend(loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


for _ in range(1000):
    state, done, log_probs, values, rewards = env.reset()[0], False, [], [], []
    while not done:
        chances, value = net(state)
        action = torch.multinomial(chances, 1).item()
        state, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        if STYLE == "online":
            target = reward + GAMMA * (1 - terminated) * net(state)[1].detach()
            descend((target - value) ** 2 - chances[action].log() * (target - value).detach())
        log_probs.append(chances[action].log())
        values.append(value)
        rewards.append(reward)
    returns, total = [], 0
    for reward in reversed(rewards):
        total = reward + GAMMA * total
        returns.insert(0, total)
    log_probs, values, returns = torch.stack(log_probs), torch.stack(values), torch.tensor(returns)
    if STYLE == "reinforce":
        descend(-(log_probs * returns).sum())
    elif STYLE == "standardised":
        descend(-(log_probs * (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)).sum())
    elif STYLE == "baseline":
        advantages = (returns - values).detach()
        descend(F.smooth_l1_loss(values, returns) - (log_probs * advantages).mean())
