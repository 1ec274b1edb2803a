"""Each feature on small and large inputs, beside a peer or a floor: `python -m benchmarks.features [WORD]`.

A floor does less than the feature, which also checks its input, so a ratio to one is expected to be below 1.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
import minigrid
import numpy as np
import pandas as pd
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import deep
import mdp_lab as ml
from benchmarks.peer_settings import speed_up
from benchmarks.start_up import COMMAND, command
from benchmarks.timing import OURS, SHORTEST_SAMPLE, Race, seconds_per_call
from mdp_lab.envs.fidelity import NoTableError

Cases: TypeAlias = Iterator[tuple[str, dict[str, Callable[[], object]]]]

EXAMPLES = Path(__file__).parents[1] / "examples"
PEER = "stable-baselines3"
SLOW = 1.0  # Seconds. A longer call is timed once.


def files() -> Cases:
    for states in 200, 5_000:
        mdp = ml.zoo.random_model(states, seed=1)
        frame, size = pd.DataFrame(mdp.columns), f"{mdp.n_outcomes:,} rows"
        for name, write, read in [
            ("model.csv", partial(frame.to_csv, "floor"), partial(pd.read_csv, float_precision="round_trip")),
            ("model.json", partial(frame.to_json, "floor", orient="records"), pd.read_json),
        ]:
            yield f"save {name}, {size}", {OURS: partial(ml.save, mdp, name), "pandas": write}
            ml.save(mdp, name)
            write()
            yield f"load {name}, {size}", {OURS: partial(ml.load, name), "pandas": partial(read, "floor")}
        yield f"from_frame, {size}", {OURS: partial(ml.MDP.from_frame, frame)}
        values = ml.optimal(mdp)
        yield f"to_frame, {states:,} states", {OURS: values.to_frame}
        yield (
            f"to_json, {states:,} states",
            {OURS: values.to_json, "json.dumps": partial(json.dumps, values.to_json())},
        )


def simulators() -> Cases:
    def refusal(env: Any) -> None:
        with suppress(NoTableError):
            raise AssertionError(f"expected a refusal, not {ml.from_simulator(env)}")

    for name in "CliffWalking-v1", "Taxi", "MiniGrid-LavaGapS7-v0":
        yield f"from_simulator {name}", {OURS: partial(ml.from_simulator, name)}
    for name in "MountainCar-v0", "MiniGrid-DoorKey-8x8-v0":
        yield f"refusing {name}", {OURS: partial(refusal, name)}
    bonus = minigrid.wrappers.PositionBonus(gym.make("MiniGrid-Empty-5x5-v0"))
    yield "refusing PositionBonus", {OURS: partial(refusal, bonus)}


def exact() -> Cases:
    def printed(function: Callable[..., object], *arguments: Any) -> Callable[[], str]:
        return lambda: str(function(*arguments))

    rng = np.random.default_rng(1)
    for mdp in ml.zoo.open_grid(7), ml.zoo.open_grid(22), ml.zoo.open_grid(140):
        policy, critic = rng.dirichlet(np.ones(mdp.n_actions), mdp.n_states), rng.random(mdp.n_states)
        size, floor = f"{mdp.n_states:,} states", {"evaluate": partial(ml.evaluate, mdp, policy)}
        functions = partial(np.take, policy, axis=0), partial(np.take, critic)
        yield f"check of tables, {size}", {OURS: printed(ml.check, mdp, policy, critic), **floor}
        yield f"check of functions, {size}", {OURS: printed(ml.check, mdp, *functions), **floor}
        yield (
            f"compare_estimators, {size}",
            {OURS: printed(ml.compare_estimators, mdp, policy, critic), **floor},
        )
    for prompts in 5, 500:
        tree = ml.zoo.token_tree(prompts, vocabulary=3, length=6, levels=3, seed=1)
        policy, size = rng.dirichlet(np.ones(tree.n_actions), tree.n_states), f"{tree.n_states:,} states"
        floor = {"evaluate": partial(ml.evaluate, tree, policy)}
        yield f"group_moments, {size}", {OURS: partial(ml.group_moments, tree, policy, ml.GRPO(8)), **floor}
        yield f"return_distribution, {size}", {OURS: partial(ml.return_distribution, tree, policy), **floor}


def agents() -> Cases:
    def evaluation(peer: PPO, env: str) -> object:
        return evaluate_policy(peer, make_vec_env(env, 20), 20)

    speed_up("stable_baselines3")
    for env in "Taxi", "Acrobot-v1":
        agent, peer = deep.train("ppo", env, 2048), PPO("MlpPolicy", env, device="cpu")
        space = gym.make(env).observation_space
        one, many = space.sample(), np.array([space.sample() for _ in range(4096)])
        yield f"act, {env}", {OURS: partial(agent.act, one), PEER: partial(peer.predict, one)}
        for name, seen in ("1", one), ("4,096", many):
            yield (
                f"predict {name}, {env}",
                {OURS: partial(agent.predict, seen), PEER: partial(peer.predict, seen)},
            )
        # Neither has learned, so both play to the time limit.
        untrained = deep.train("ppo", env, 1024, lr=1e-9)
        theirs = partial(evaluation, peer, env)
        yield f"evaluate 20 episodes, {env}", {OURS: partial(deep.evaluate, untrained), PEER: theirs}
        yield f"check, {env}", {OURS: lambda agent=agent: str(deep.check(agent))}
    pair = lambda seen: [0.3, 0.7] if seen[3] > 0 else [0.7, 0.3], lambda seen: 20.0
    yield "check of functions, CartPole-v1", {OURS: lambda: str(deep.check(pair, "CartPole-v1"))}
    saves = {OURS: partial(agent.save, "agent", overwrite=True), PEER: partial(peer.save, "peer")}
    yield "save an agent", saves
    for save in saves.values():
        save()
    yield "load an agent", {OURS: partial(deep.load, "agent"), PEER: partial(PPO.load, "peer")}
    floor = partial(torch.export.export, peer.policy.mlp_extractor.policy_net, (torch.as_tensor(many),))
    for name in "policy.pt2", "policy.onnx":
        yield f"export {name}", {OURS: partial(agent.export, name), "torch.export": floor}


def commands() -> Cases:
    here = Path.cwd()
    deep.train("ppo", "FrozenLake8x8-v1", 2048, out="lake")
    deep.train("ppo", "CartPole-v1", 2048, out="pole")
    for states in 200, 5_000:
        ml.save(ml.zoo.random_model(states, seed=1), f"{states}.csv")
    for line, floor in [
        (f"solve {here}/200.csv", "numpy"),
        (f"solve {here}/5000.csv --json", "numpy"),
        ("solve CliffWalking-v1 --simulate", "gymnasium"),
        ("estimators token-tree --group 8", "numpy"),
        (f"audit {EXAMPLES}/audit_my_gae.py:fixed_gae", "numpy"),
        (f"audit {EXAMPLES}/ppo_to_audit.py", "torch"),
        (f"check {here}/lake", "torch"),
        (f"check {here}/pole", "torch"),
        (f"evaluate {here}/pole", "torch"),
        (f"export {here}/pole pole.pt2", "torch"),
        (f"export {here}/pole pole.onnx", "torch"),
    ]:
        name = line.replace(f"{here}/", "").replace(f"{EXAMPLES}/", "")
        importing = command(sys.executable, "-c", f"import {floor}")
        yield f"mdp-lab {name}", {OURS: command(COMMAND, *line.split()), f"import {floor}": importing}


def seconds(call: Callable[[], object]) -> list[float]:
    """A quick call is warmed up first."""
    first = seconds_per_call(call)
    rounds = 3 if first < 10 * SHORTEST_SAMPLE else 1
    return [first] if first > SLOW else [seconds_per_call(call) for _ in range(rounds)]


def main(words: list[str]) -> None:
    """A word picks a group, such as `files`, and further words pick among its cases."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for group in files, simulators, exact, agents, commands:
            for case, rivals in group() if words[:1] in ([], [group.__name__]) else ():
                if not words[1:] or any(word in case for word in words[1:]):
                    print(Race(case, {name: seconds(call) for name, call in rivals.items()}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
