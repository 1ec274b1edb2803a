"""`from_simulator` against the simulator's own steps, and its growth with the states, in CPU time."""

import time
import tracemalloc
from unittest.mock import patch

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np

import mdp_lab as ml
from mdp_lab.envs.simulation.search import Search


def timed(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def seconds_per_step(name, steps=20_000):
    env = gym.make(name)
    env.reset(seed=0)

    def play():
        for action in np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist():
            if any(env.step(action)[2:4]):
                env.reset()

    return timed(play)[0] / steps


def against_its_own_steps(name):
    searches, run = [], Search.run

    def timed_run(search, report):
        searches.append((timed(lambda: run(search, report))[0], search.pairs))

    with patch.object(Search, "run", timed_run):
        seconds, mdp = timed(lambda: ml.from_simulator(name))
    searching, stepped = searches[-1]
    print(
        f"{name:<26} {mdp.n_states:>9,} states in {seconds:.1f} s, the time of "
        f"{seconds / seconds_per_step(name):,.0f} steps | pairs a second: "
        f"{mdp.n_states * mdp.n_actions / seconds:,.0f}, or {stepped / seconds:,.0f} without the clock, "
        f"and {stepped / searching:,.0f} in the search alone",
        flush=True,
    )


def open_lake(side):
    rows = ["S" + "F" * (side - 1), *["F" * side] * (side - 2), "F" * (side - 1) + "G"]
    env = gym.make("FrozenLake-v1", desc=rows, is_slippery=False)
    seconds, mdp = timed(lambda: ml.from_simulator(env))
    tracemalloc.start()
    ml.from_simulator(env)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"lake of {mdp.n_states:>6,} states: {1e6 * seconds / mdp.n_states:.0f} us and "
        f"{peak / mdp.n_states / 1024:.1f} KiB a state",
        flush=True,
    )


def main():
    for name in "Empty-16x16", "DoorKey-5x5", "DoorKey-6x6":
        against_its_own_steps(f"MiniGrid-{name}-v0")
    for side in 30, 60, 120:
        open_lake(side)


if __name__ == "__main__":
    main()
