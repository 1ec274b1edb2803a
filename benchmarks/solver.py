"""`evaluate` and `optimal` beside QuantEcon, mdpsolver and Storm, and the cost of a million states.

A peer is asked for values as accurate as our `error_bound`, and its answer is checked against ours. Building
the model is timed for nobody, nor are the tables that each side derives from it once, whatever the policy.
Some peers take hours on some cases, so each has a trial that can be stopped.
"""

import multiprocessing
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

import mdp_lab as ml
from benchmarks.solver_peers import MdpSolver, QuantEcon, Storm
from benchmarks.timing import OURS, Race, duration, race, seconds_per_call
from mdp_lab import zoo

SIZES = 500, 5000, 100_000
GAMMAS = 0.9, 0.99, 0.999
PATIENCE = 12  # A trial is stopped at this many times our time,
LEAST_PATIENCE, MOST_PATIENCE = 0.15, 3.0  # kept between so many seconds, unless that is under twice ours.
SHORT = 0.03  # Seconds.
METHODS = "mpi", "pi", "vi"  # QuantEcon's modified policy iteration, policy iteration and value iteration.
STORM_METHODS = "optimistic_value_iteration", "topological", "policy_iteration"
LAKE_SIDES = 12, 25, 50, 100, 300


def cases() -> Iterator[tuple[str, ml.MDP, tuple[float, ...]]]:
    for states in SIZES:
        yield "random", zoo.random_model(states), GAMMAS
    for outcomes in 1, 2:
        yield f"random, {outcomes} next,", zoo.random_model(100_000, outcomes=outcomes), (0.9,)
    for states in SIZES:
        yield "grid", zoo.open_grid(round(states**0.5)), GAMMAS
    for states in SIZES[:2]:
        yield "rough grid", with_random_rewards(zoo.open_grid(round(states**0.5))), GAMMAS
    yield "chain", zoo.chain(100_000, slip=0.1), (0.999,)
    yield "cycle", zoo.cycle(100_000), (0.999,)
    rng = np.random.default_rng(0)
    yield (
        "dense",
        ml.MDP.from_arrays(rng.dirichlet(np.ones(1000), (1000, 4)), rng.normal(size=(1000, 4))),
        (0.999,),
    )


def lake(side: int) -> ml.MDP:
    """FrozenLake with no discount, and a hole in a tenth of its cells."""
    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.1, "H", ".")
    cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return zoo.gridworld(map("".join, cells), slip=2 / 3, hole_reward=0, gamma=1)


def undiscounted() -> None:
    """Only Storm takes a gamma of 1."""
    clocked = ml.with_clock(lake(30), 200)
    for shape, mdp in [*(("lake", lake(side)) for side in LAKE_SIDES), ("lake with a clock", clocked)]:
        storm, error = Storm(mdp), ml.optimal(mdp).error_bound
        methods = {f"Storm {method}": partial(storm.solver, method, error) for method in STORM_METHODS}
        contest(f"optimal  {shape} {mdp.n_states:,}, gamma 1", partial(ml.optimal, mdp), {}, methods)


def with_random_rewards(mdp: ml.MDP) -> ml.MDP:
    """Many small loops compete, in place of one goal."""
    reward = np.random.default_rng(0).normal(size=mdp.expected_reward.size)[mdp.pair]
    return ml.MDP.from_outcomes(
        mdp.state, mdp.action, mdp.next_state, mdp.probability, reward, mdp.terminated
    )


def trial(
    prepare: Callable[[], Callable[[], object]], limit: float, agree: Callable[[object], bool]
) -> float:
    """The seconds of a checked run, in a child process; inf if it was stopped at `limit`.

    A short run is mostly a new process's page faults, so the best of three counts.
    """
    ours, theirs = multiprocessing.Pipe()

    def run() -> None:
        while True:
            call = prepare()
            signal.setitimer(signal.ITIMER_PROF, limit)  # It ends the process, even in compiled code.
            start = time.thread_time()  # While that timer is set, the process's clock moves in ticks.
            answer = call()
            taken = time.thread_time() - start
            signal.setitimer(signal.ITIMER_PROF, 0)
            theirs.send((taken, agree(answer() if callable(answer) else answer)))
            theirs.recv()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    theirs.close()
    seconds, agreed = np.inf, True
    with suppress(EOFError):
        for _ in range(3):
            taken, is_same = ours.recv()
            seconds, agreed = min(seconds, taken), agreed and is_same
            if seconds > SHORT:
                break
            ours.send("again")
        child.kill()
    child.join()
    if child.exitcode not in (-signal.SIGKILL, -signal.SIGPROF):
        raise RuntimeError(f"a peer failed, with exit code {child.exitcode}")
    if not agreed:
        raise AssertionError("a peer's values differ from ours by more than both error bounds")
    return seconds


def contest(
    case: str,
    ours: Callable[[], ml.Values],
    repeatable: dict[str, Callable[[], object]],
    single: dict[str, Callable[[], Callable[[], object]]],
) -> None:
    """Race the quickest repeatable peer. The others are reported from their trial."""
    truth = ours()
    seconds = seconds_per_call(ours)
    limit = max(np.clip(PATIENCE * seconds, LEAST_PATIENCE, MOST_PATIENCE), 2 * seconds)

    def agree(values: object) -> bool:
        return bool(np.abs(np.asarray(values)[: len(truth.v)] - truth.v).max() <= 2 * truth.error_bound)

    peers = {name: partial(lambda call: call, call) for name, call in repeatable.items()} | single
    trials = {name: trial(prepare, limit, agree) for name, prepare in peers.items()}
    quickest = sorted(repeatable, key=trials.__getitem__)[:1]
    rivals = {name: repeatable[name] for name in quickest if np.isfinite(trials[name])}
    if rivals:
        race(case, {OURS: ours, **rivals}, rounds=5 if seconds < 0.02 else 3)
    else:
        print(Race(case, {OURS: [seconds]}))
    rest = [
        f"{name} {f'{taken / seconds:.3g}x' if np.isfinite(taken) else f'stopped at {limit / seconds:.0f}x'}"
        for name, taken in trials.items()
        if name not in rivals
    ]
    if rest:
        print(f"{'':8}from their trials: {', '.join(rest)}", flush=True)


def footprint(states: int) -> str:
    """Build, evaluate and optimise one random model. Run in a fresh process, so that the peak is its own."""
    ml.optimal(zoo.random_model(1000)).occupancy  # noqa: B018  Loads the compiled code.
    parts, start = [], time.process_time()

    def lap(name: str) -> None:
        nonlocal start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            1e9 if sys.platform == "darwin" else 1e9 / 1024
        )
        parts.append(f"{name} {duration(time.process_time() - start)} (peak {peak:.2f} GB)")
        start = time.process_time()

    mdp = zoo.random_model(states)
    lap("build")
    ml.evaluate(mdp, ml.uniform_policy(mdp))
    lap("first evaluate")
    ml.optimal(mdp)
    lap("optimal")
    return f"random, {states:,} states x 4 actions x 5 outcomes: {', '.join(parts)}"


def main(words: list[str]) -> None:
    """With words, only the shapes that have one of them, such as `dense` or `lake`."""
    ml.evaluate(zoo.random_model(1000), np.zeros(1000))  # Compiled once, here, and then read from the cache.
    ml.optimal(zoo.random_model(1000))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for line in pool.map(footprint, () if words else (100_000, 1_000_000)):
            print(line, flush=True)
    # Both of QuantEcon's forms compile on first use.
    for small in (zoo.random_model(100), zoo.random_model(3)):
        for method in METHODS:
            QuantEcon(small).solver(method, 1e-3)()
    for shape, model, gammas in cases():
        if words and not {*words} & {*shape.split()}:
            continue
        actions = np.random.default_rng(0).integers(model.n_actions, size=model.n_states)
        mdpsolver = MdpSolver(model)
        for gamma in gammas:
            mdp = model.with_gamma(gamma)
            quantecon, case = QuantEcon(mdp), f"{shape} {mdp.n_states:,}, gamma {gamma}"
            contest(
                f"evaluate {case}",
                partial(ml.evaluate, mdp, actions),
                {"QuantEcon": quantecon.evaluator(actions)},
                {},
            )
            error = ml.optimal(mdp).error_bound
            methods = {f"QuantEcon {method}": quantecon.solver(method, error) for method in METHODS}
            contest(
                f"optimal  {case}",
                partial(ml.optimal, mdp),
                methods,
                {"mdpsolver": partial(mdpsolver.prepare, gamma, error)},
            )
    if not words or "lake" in words:
        undiscounted()


if __name__ == "__main__":
    main(sys.argv[1:])
