"""Train SAC on my own environment, stop it, resume it and use the policy."""

import tempfile

import gymnasium as gym
import numpy as np

import deep


class Heater(gym.Env):
    """Hold a draughty room at its set point. The observation is how far off it is."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gap = self.np_random.uniform(-3, 3)
        return np.float32([self.gap]), {}

    def step(self, action):
        self.gap = 0.9 * self.gap + action[0] + self.np_random.normal(0, 0.05)
        return np.float32([self.gap]), -abs(self.gap), False, False, {}


def make_env():
    # The limit goes in a wrapper, so that a check can look past it.
    return gym.wrappers.TimeLimit(Heater(), 20)


if __name__ == "__main__":
    options = {"gamma": 0.8, "hidden": (32, 32), "batch": 64, "warmup": 200, "lr": 3e-3}
    with tempfile.TemporaryDirectory() as folder:
        # A run that is killed, or stopped with Ctrl-C, resumes in the same way as this short one.
        deep.train("sac", make_env, steps=600, out=folder, **options)
        resumed = deep.train("sac", make_env, steps=1_200, out=folder, resume=True)

        # A folder holds no code. Acting needs no environment, and a check needs it again.
        agent = deep.load(folder)
        for gap in -2.0, 0.0, 2.0:
            print(f"{gap:+} degrees off: power {agent.act([gap], deterministic=True)[0]:+.2f}")
        print(deep.check(agent, make_env))

    unbroken = deep.train("sac", make_env, steps=1_200, **options)
    same = np.array_equal(resumed.act([1.0], deterministic=True), unbroken.act([1.0], deterministic=True))
    print("Acts exactly as a run that was never stopped:", same)
