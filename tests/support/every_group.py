"""A group's gradient by brute force: every episode, and every ordered group of them."""

import itertools
import math
import statistics

import numpy as np


def episodes_from(mdp, acting, state):
    """(probability, return, [(state, action), ...]) of each."""
    for row in np.flatnonzero(mdp.state == state):
        step = state, mdp.action[row]
        if (chance := acting[step] * mdp.probability[row]) > 0:
            later = [(1, 0, [])] if mdp.terminated[row] else episodes_from(mdp, acting, mdp.next_state[row])
            for p, value, steps in later:
                yield chance * p, mdp.reward[row] + mdp.gamma * value, [step, *steps]


def softmax_scores(policy):
    scores = np.zeros((*policy.shape, *policy.shape))
    for s, a in np.ndindex(policy.shape):
        scores[s, a, s] = (np.arange(policy.shape[1]) == a) - policy[s]
    return scores.reshape(*policy.shape, -1)


def by_options(baseline, scale, length, eps=1e-6):
    def rule(returns, lengths):
        n, total = len(returns), math.fsum(returns)
        s = math.sqrt(sum((r - total / n) ** 2 for r in returns) / (n - 1)) + eps if scale == "std" else 1
        for r, steps in zip(returns, lengths, strict=True):
            gap = math.fsum(r - other for other in returns)
            top = {"none": r, "mean": gap / n, "others": gap / (n - 1)}[baseline]
            yield top / s / {"none": 1, "episode": steps, "group": statistics.fmean(lengths)}[length]

    return rule


def stale_factors(ratios, weight, level, clip, low, high):
    whole = math.prod(ratios)
    for own in ratios:
        ratio = {"none": 1, "token": own, "sequence": whole, "geometric": whole ** (1 / len(ratios))}[level]
        held = min(max(ratio, 1 - low), 1 + high)
        yield {"none": ratio, "cispo": held, "ppo": ratio * (ratio * weight <= held * weight)}[clip]


def every_group(mdp, policy, size, rule, scores=None, behaviour=None, stale=("none", "none", 0, 0)):
    """The mean, the variance, each start's mean, and the share of silent groups."""
    scores = softmax_scores(policy) if scores is None else scores
    acting, square, silent, means = policy if behaviour is None else behaviour, 0, 0, []
    for start in np.flatnonzero(mdp.initial):
        chances, returns, steps = zip(*episodes_from(mdp, acting, start), strict=True)
        sums = {
            (i, sign): np.array(list(stale_factors([policy[x] / acting[x] for x in path], sign, *stale)))
            @ np.array([scores[x] for x in path])
            for i, path in enumerate(steps)
            for sign in (1, -1)
        }
        means.append(0)
        for members in itertools.product(range(len(steps)), repeat=size):
            given = np.array([returns[i] for i in members]), np.array([len(steps[i]) for i in members], float)
            weights, chance = list(rule(*given)), math.prod(chances[i] for i in members)
            gradient = (
                sum(w * sums[i, 1 if w > 0 else -1] for i, w in zip(members, weights, strict=True)) / size
            )
            means[-1] += chance * gradient
            square += mdp.initial[start] * chance * (gradient @ gradient)
            silent += mdp.initial[start] * chance * (not any(weights))
    mean = mdp.initial[mdp.initial > 0] @ np.array(means)
    return mean, square - mean @ mean, np.array(means), silent
