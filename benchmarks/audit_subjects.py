"""The glue that puts other libraries' real code, and ours, before the audit."""

import gymnasium as gym
import numpy as np
import torch


class Replay(gym.Env):
    """Plays back one column of a probe. An observation is its own value, so the critic is the identity."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, rewards, values, next_values, terminated, truncated):
        self.values, self.t = [*values, 0], 0
        self.steps = list(zip(next_values, rewards, terminated, truncated, strict=True))

    def reset(self, *, seed=None, options=None):
        return np.float32([self.values[self.t]]), {}

    def step(self, action):
        next_value, reward, terminated, truncated = self.steps[self.t]
        self.t += 1
        return np.float32([next_value]), float(reward), bool(terminated), bool(truncated), {}


def sb3_rollout(rewards, values, next_values, terminated, truncated, gamma, lam):
    """PPO's `collect_rollouts`, which handles truncation, and then its buffer's GAE."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    columns = zip(rewards.T, values.T, next_values.T, terminated.T, truncated.T, strict=True)
    envs = DummyVecEnv([lambda column=column: Replay(*column) for column in columns])
    settings = {"gamma": gamma, "gae_lambda": lam, "n_steps": len(rewards), "normalize_advantage": False}
    model = PPO("MlpPolicy", envs, policy_kwargs={"net_arch": []}, device="cpu", **settings)
    torch.nn.init.ones_(model.policy.value_net.weight)
    torch.nn.init.zeros_(model.policy.value_net.bias)
    model.train = lambda: None
    model.learn(rewards.size)
    return model.rollout_buffer.advantages, model.rollout_buffer.returns


class Sb3Rollouts:
    """PPO's rollout buffer on scripted environments, and the bootstrap that its collector adds to rewards."""

    def __call__(self, make_env):
        from stable_baselines3 import PPO
        from stable_baselines3.common.vec_env import DummyVecEnv

        self.model = PPO("MlpPolicy", DummyVecEnv([make_env] * 2), n_steps=32, seed=0, device="cpu")
        self.model.train = lambda: None
        return self.model.learn(64).rollout_buffer

    def bootstrap(self, observation):
        return self.model.gamma * self.model.policy.predict_values(torch.tensor(observation[None])).item()


def sb3_replay(make_env):
    from stable_baselines3 import DQN
    from stable_baselines3.common.vec_env import DummyVecEnv

    model = DQN("MlpPolicy", DummyVecEnv([make_env] * 3), buffer_size=120, learning_starts=1000, device="cpu")
    return model.learn(120).replay_buffer


def torchrl_collector(make_env):
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper

    env = GymWrapper(make_env(), categorical_action_encoding=True)
    collector = Collector(env, None, frames_per_batch=20, total_frames=60)
    names = {"next_observations": "observation", "rewards": "reward"}
    names |= {"terminated": "terminated", "truncated": "truncated"}
    return [
        {"observations": data["observation"], "actions": data["action"]}
        | {ours: data["next", theirs] for ours, theirs in names.items()}
        for data in collector
    ]


def _tianshou_buffer(rewards, terminated, truncated):
    from tianshou.data import Batch, ReplayBuffer

    buffer = ReplayBuffer(len(rewards))
    for reward, term, trunc in zip(rewards, terminated, truncated, strict=True):
        buffer.add(Batch(obs=0, act=0, rew=reward, terminated=term, truncated=trunc, obs_next=0, info={}))
    return buffer, *buffer.sample(0)


def tianshou_gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    from tianshou.algorithm import Algorithm

    buffer, batch, indices = _tianshou_buffer(rewards, terminated, truncated)
    return Algorithm.compute_episodic_return(batch, buffer, indices, next_values, values, gamma, lam)


def tianshou_n_step(rewards, next_values, terminated, truncated, gamma, n):
    from tianshou.algorithm import Algorithm

    buffer, batch, indices = _tianshou_buffer(rewards, terminated, truncated)
    target = lambda _, rows: torch.tensor(next_values[rows])  # noqa: E731
    return Algorithm.compute_nstep_return(batch, buffer, indices, target, gamma, n).returns[:, 0]


def tianshou_collector(make_env):
    from tianshou.algorithm.algorithm_base import RandomActionPolicy
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv

    envs, buffer = DummyVectorEnv([make_env] * 3), VectorReplayBuffer(120, 3)
    Collector(RandomActionPolicy(envs.action_space[0]), envs, buffer).collect(120, reset_before_collect=True)
    return buffer[np.arange(120).reshape(3, 40).T]


def our_collector(agent, method, **options):
    """The collector of one of our agents, driven as its training loop drives it."""

    def collect(make_env):
        from deep.experience.collectors import Collector
        from deep.training import start

        with start(agent, make_env, **options) as run:
            collector = Collector(run.agent, n_envs=3, seed=0)
            if method == "step":
                rows = [vars(collector.follow([collector.random_actions()])) for _ in range(30)]
                return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            return [collector.rollout(8) if method == "rollout" else collector.episodes() for _ in range(6)]

    return collect
