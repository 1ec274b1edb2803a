"""The replay agents' long runs: `python -m benchmarks.learning_off_policy [NAME ...]`, or `--report`."""

import sys

from benchmarks import learning
from benchmarks.learning import Case

WIDER = {"hidden": (128, 128)}
CASES = (
    Case("sac-pendulum", "sac", "Pendulum-v1", 20_000, -200),
    Case("td3-pendulum", "td3", "Pendulum-v1", 20_000, -200),
    Case("ddpg-pendulum", "ddpg", "Pendulum-v1", 20_000, -200),
    Case("dqn-cartpole", "dqn", "CartPole-v1", 100_000, 475),
    Case("sac-lander", "sac", "LunarLanderContinuous-v3", 100_000, None, 1, 0, WIDER),
    Case("sac-cheetah", "sac", "HalfCheetah-v5", 100_000, None, 3, 0, WIDER),
)

if __name__ == "__main__":
    sys.exit(learning.main(sys.argv[1:], CASES, "learning-off-policy.png"))
