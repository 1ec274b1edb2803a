"""Is the GAE in my own training script right?"""

import numpy as np

import mdp_lab as ml


def my_gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    """This learns well enough, and has the commonest bug there is: one mask for two jobs."""
    advantages, carried = np.zeros(rewards.shape), 0.0
    for t in reversed(range(len(rewards))):
        goes_on = ~(terminated[t] | truncated[t])
        delta = rewards[t] + gamma * np.where(goes_on, next_values[t], 0) - values[t]
        advantages[t] = carried = delta + gamma * lam * goes_on * carried
    return advantages


def fixed_gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    advantages, carried = np.zeros(rewards.shape), 0.0
    for t in reversed(range(len(rewards))):
        goes_on = ~(terminated[t] | truncated[t])
        delta = rewards[t] + gamma * np.where(terminated[t], 0, next_values[t]) - values[t]
        advantages[t] = carried = delta + gamma * lam * goes_on * carried
    return advantages


if __name__ == "__main__":
    # With a model, the report also says how much the bug matters there.
    print(ml.audit(my_gae, model="Taxi"), end="\n\n")
    print(ml.audit(fixed_gae))
