"""Is my stable-baselines3 critic right on Taxi, and how noisy is my gradient?

Pass a number of steps to train for longer: python examples/check_sb3_on_taxi.py 200000
"""

import sys

from stable_baselines3 import PPO

import deep


def main(steps=4_096):
    model = PPO("MlpPolicy", "Taxi-v4", policy_kwargs={"net_arch": [32]}, seed=0).learn(steps)

    # Taxi has a table, so every figure is exact: nothing is sampled.
    report = deep.check(model, "Taxi-v4")
    print(report, end="\n\n")

    print(f"The critic values the start at {report.critic_error.j:.3g}, and the truth is {report.j:.3g}.")
    print("Known faults that explain its error:", ", ".join(report.faults) or "none")
    error = report.gradient_error
    print(f"The noise in one batch's gradient is {error.noise:.2g} times the length of the true gradient.")


if __name__ == "__main__":
    main(*map(int, filter(str.isdecimal, sys.argv[1:])))
