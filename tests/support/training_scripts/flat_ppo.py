"""A sound PPO as one long script, with storage made in advance and a vector environment."""

import argparse

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical, Normal

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--mode", default="SameStep")
parser.add_argument("--envs", type=int, default=4)
parser.add_argument("--steps", type=int, default=48)
parser.add_argument("--gamma", type=float, default=0.97)
parser.add_argument("--gae-lambda", type=float, default=0.9)
for flag in ("--workers", "--wrap", "--shared"):
    parser.add_argument(flag, action="store_true")
args = parser.parse_args()
torch.manual_seed(1)


def make_env():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(args.env))
    if args.wrap:
        env = gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(env), gamma=args.gamma)
    return env


vector = gym.vector.AsyncVectorEnv if args.workers else gym.vector.SyncVectorEnv
envs = vector([make_env] * args.envs, autoreset_mode=args.mode)
space, width = envs.single_action_space, envs.single_observation_space.shape[0]
is_discrete = isinstance(space, gym.spaces.Discrete)


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(width, 32), nn.Tanh())
        self.value_body = self.body if args.shared else nn.Sequential(nn.Linear(width, 32), nn.Tanh())
        self.policy_head = nn.Linear(32, space.n if is_discrete else space.shape[0])
        self.value_head = nn.Linear(32, 1)
        nn.init.orthogonal_(self.policy_head.weight, 0.01)
        self.log_std = nn.Parameter(torch.zeros(self.policy_head.out_features))

    def value(self, x):
        return self.value_head(self.value_body(x)).squeeze(-1)

    def act(self, x, action=None):
        outputs = self.policy_head(self.body(x))
        policy = Categorical(logits=outputs) if is_discrete else Normal(outputs, self.log_std.exp())
        action = policy.sample() if action is None else action
        log_prob, entropy = policy.log_prob(action), policy.entropy()
        return (action, log_prob, entropy) if is_discrete else (action, log_prob.sum(-1), entropy.sum(-1))


def tensor(x):
    return torch.tensor(np.array(x), dtype=torch.float32)


agent = Agent()
optimiser = torch.optim.Adam(agent.parameters(), lr=3e-4)
shape = args.steps, args.envs
observations, actions = torch.zeros(*shape, width), torch.zeros(*shape, *space.shape)
log_probs, rewards, values, next_values, stops, cuts, valid = torch.zeros(7, *shape)
observation, done = envs.reset(seed=1)[0], np.zeros(args.envs, bool)

for iteration in range(100):
    optimiser.param_groups[0]["lr"] = 3e-4 * (1 - iteration / 100)
    with torch.no_grad():
        for t in range(args.steps):
            observations[t], valid[t] = tensor(observation), tensor(~done | (args.mode != "NextStep"))
            action, log_probs[t], _ = agent.act(observations[t])
            played = action.numpy() if is_discrete else action.numpy().clip(space.low, space.high)
            actions[t] = action
            values[t] = agent.value(observations[t])
            observation, reward, terminated, truncated, info = envs.step(played)
            done, final = terminated | truncated, observation.copy()
            if args.mode == "SameStep" and done.any():
                final[done] = np.stack(info["final_obs"][done])
            next_values[t] = agent.value(tensor(final))
            if args.mode == "Disabled" and done.any():
                observation = envs.reset(options={"reset_mask": done})[0]
            rewards[t], stops[t], cuts[t] = tensor(reward), tensor(terminated), tensor(done)
        advantages, carried = torch.zeros(shape), 0
        for t in reversed(range(args.steps)):
            delta = rewards[t] + args.gamma * (1 - stops[t]) * next_values[t] - values[t]
            advantages[t] = carried = delta + args.gamma * args.gae_lambda * (1 - cuts[t]) * carried
        returns = advantages + values
    kept = valid.flatten().nonzero()[:, 0]
    for _ in range(3):
        for rows in kept[torch.randperm(len(kept))].chunk(3):
            x, old_value = observations.flatten(0, 1)[rows], values.flatten()[rows]
            advantage, target = advantages.flatten()[rows], returns.flatten()[rows]
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            _, log_prob, entropy = agent.act(x, actions.flatten(0, 1)[rows])
            ratio = (log_prob - log_probs.flatten()[rows]).exp()
            policy_loss = torch.max(-advantage * ratio, -advantage * ratio.clamp(0.8, 1.2)).mean()
            value = agent.value(x)
            near = old_value + (value - old_value).clamp(-0.2, 0.2)
            value_loss = 0.5 * torch.max((value - target) ** 2, (near - target) ** 2).mean()
            loss = policy_loss - 0.01 * entropy.mean() + 0.5 * value_loss
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimiser.step()
