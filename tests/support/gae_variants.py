"""Advantage code as people write it: one backward loop, with a switch for each well-known mistake."""

import numpy as np

KNOWN = (
    "flags-early",
    "flags-late",
    "last-step-bootstraps-from-itself",
    "last-step-dropped",
    "bootstrap-counted-twice",
    "mask-covers-baseline",
    "truncation-as-termination",
    "truncation-ignored",
    "trace-crosses-truncation",
    "truncation-bootstraps-from-current",
    "truncation-bootstraps-from-reset",
    "truncation-overrides-termination",
    "last-step-not-bootstrapped",
    "termination-ignored",
    "trace-crosses-termination",
    "termination-bootstraps",
)


def with_faults(*faults):
    def gae(rewards, values, next_values, terminated, truncated, gamma, lam):
        steps, never = len(rewards), np.zeros_like(terminated[0])
        advantages = np.zeros(rewards.shape)
        carried = next_values[-1] if "bootstrap-counted-twice" in faults else 0.0
        for t in reversed(range(steps - ("last-step-dropped" in faults))):
            term, trunc, next_value = terminated[t], truncated[t], next_values[t]
            following = values[t + 1] if t + 1 < steps else next_values[t]
            if "flags-early" in faults or "flags-late" in faults:
                source = t + (1 if "flags-early" in faults else -1)
                term = terminated[source] | truncated[source] if 0 <= source < steps else never
                trunc, next_value = never, following
            if "truncation-overrides-termination" in faults:
                term = term & ~trunc
            if "truncation-as-termination" in faults:
                term = term | trunc
            if "truncation-ignored" in faults:
                next_value, trunc = following, never
            if "termination-ignored" in faults:
                term = never
            if "truncation-bootstraps-from-current" in faults:
                next_value = np.where(trunc, values[t], next_value)
            if "truncation-bootstraps-from-reset" in faults:
                next_value = following
            if t == steps - 1 and "last-step-bootstraps-from-itself" in faults:
                next_value = values[t]
            if t == steps - 1 and "last-step-not-bootstrapped" in faults:
                next_value = 0.0
            if "termination-bootstraps" not in faults:
                next_value = np.where(term, 0, next_value)
            baseline = np.where(term, 0, values[t]) if "mask-covers-baseline" in faults else values[t]
            cut = (term & ("trace-crosses-termination" not in faults)) | (
                trunc & ("trace-crosses-truncation" not in faults)
            )
            carried = rewards[t] + gamma * next_value - baseline + gamma * lam * np.where(cut, 0, carried)
            advantages[t] = carried
        return advantages

    return gae


right = with_faults()


def by_definition(rewards, values, next_values, terminated, truncated, gamma, lam):
    """[T] advantages as the lam-mixture of n-step returns, which uses no TD error."""
    advantages = []
    for start in range(len(rewards)):
        total, earned = 0.0, 0.0
        for k, t in enumerate(range(start, len(rewards))):
            earned += gamma**k * rewards[t]
            n_step = earned + (0 if terminated[t] else gamma ** (k + 1) * next_values[t])
            is_last = terminated[t] or truncated[t] or t == len(rewards) - 1
            total += lam**k * (1 if is_last else 1 - lam) * n_step
            if is_last:
                break
        advantages.append(total - values[start])
    return np.array(advantages)
