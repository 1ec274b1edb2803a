"""Is my stable-baselines3 critic right on Taxi, and how noisy is my gradient?"""

from stable_baselines3 import PPO

import deep

STEPS = 2_048  # One update, to be quick. Raise it to watch the critic's error change.

if __name__ == "__main__":
    # With no version in the id, Gymnasium takes the one that it has.
    model = PPO("MlpPolicy", "Taxi", batch_size=256, policy_kwargs={"net_arch": [32]}, seed=0).learn(STEPS)

    # Taxi has a table, so every figure is exact: nothing is sampled.
    report = deep.check(model, "Taxi")
    print(report, end="\n\n")

    print(f"The critic values the start at {report.critic_error.j:.3g}, and the truth is {report.j:.3g}.")
    print("Known faults that explain its error:", ", ".join(report.faults) or "none")
    noise = report.gradient_error.noise
    print(f"The noise in one batch's gradient is {noise:.2g} times the norm of the true gradient.")
