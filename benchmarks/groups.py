"""Exact group moments against our own compiled sampler, run until the variance is known to 1%."""

import math
import statistics
import time
from functools import partial

import numpy as np

import mdp_lab as ml
from benchmarks.timing import duration
from mdp_lab.estimators.groups import NAMES

SIZE, PILOT, ERROR = 64, 4000, 0.01


def timed(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def compare(**shape):
    """The sampler runs until its 95% interval reaches 1% to each side; a pilot says how long that is."""
    mdp = ml.zoo.token_tree(**shape)
    # Few answers end early, so that the whole depth of the tree is in use.
    concentration = np.append(np.full(mdp.n_actions - 1, 8.0), 2.0)
    policy = np.random.default_rng(0).dirichlet(concentration, mdp.n_states)
    print(f"{mdp}; {shape}")
    first = timed(partial(ml.group_moments, mdp, policy, ml.RLOO(SIZE)))[0]
    print(f"  the first call, which builds the model's graph: {duration(first)}")
    for options, name in NAMES.items():
        given = mdp, policy, ml.Group(SIZE, *options)
        runs = [timed(partial(ml.group_moments, *given)) for _ in range(7)]
        ours, exact = statistics.median(seconds for seconds, _ in runs), runs[0][1].variance
        pilot = ml.sample_group_moments(*given, groups=PILOT).variance
        groups = math.ceil(PILOT * ((pilot.high - pilot.low) / 2 / (ERROR * exact)) ** 2)
        theirs, sampled = timed(partial(ml.sample_group_moments, *given, groups=groups, seed=1))
        # The pilot's guess is corrected by the width that the run really reached.
        theirs *= ((sampled.variance.high - sampled.variance.low) / 2 / (ERROR * exact)) ** 2
        error = sampled.variance.mean / exact - 1
        assert abs(error) < 3 * ERROR, f"{name}: the sampled variance is off by {error:.1%}"
        print(
            f"  {name:<13} exact {duration(ours):>8} | sampled {duration(theirs)}, "
            f"off by {error:+.2%} | {theirs / ours:.0f}x",
            flush=True,
        )


def main():
    small = ml.zoo.token_tree()
    for call in ml.group_moments, ml.sample_group_moments:  # Load the compiled loops.
        call(small, ml.uniform_policy(small), ml.GRPO(2))
    compare(prompts=100, vocabulary=2, length=10)


if __name__ == "__main__":
    main()
