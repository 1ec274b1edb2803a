"""What is PPO really worth on MiniGrid's DoorKey, how wrong is its critic, and how noisy is its gradient?

It needs `pip install "mdp-lab[minigrid]"`, and takes about a minute. Arguments: [STEPS [TIME_LIMIT]].
"""

import sys

import gymnasium as gym
import minigrid.wrappers

import deep
import mdp_lab as ml

STEPS = int(sys.argv[1]) if sys.argv[1:] else 150_000
MAX_STEPS = int(sys.argv[2]) if sys.argv[2:] else 250  # DoorKey's own limit.


def make() -> gym.Env:
    return minigrid.wrappers.ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0", max_steps=MAX_STEPS))


if __name__ == "__main__":
    agent = deep.train("ppo", make, STEPS, pictures="flat")

    # The reward depends on a clock that the agent cannot see, so the table has a state for each time.
    model = ml.from_simulator(make)
    print(model, end="\n\n")

    report = deep.check(agent, model)
    print(report, end="\n\n")

    print(f"Its exact J is {report.j:.3g}, and the optimum is {report.optimal_j:.3g}.")
    print(f"The critic's own error is {report.rmse:.2g}; hidden state adds {report.hidden_spread:.2g}.")
    print(f"A batch's gradient has noise {report.gradient_error.noise:.2g} times the true gradient's norm.")
