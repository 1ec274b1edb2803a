"""`mdp-lab train AGENT ENV`."""

import itertools
import os
import re
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

from deep.cli.agent_options import Leftover, agent_command, own_estimators, own_schedules, summary
from deep.configs import CONFIGS, configure
from deep.training.quick_import import import_training
from mdp_lab.cli.inputs import Options, parse_options
from mdp_lab.cli.output import Flag, JsonFlag, print_json
from mdp_lab.reporting.display import printable
from mdp_lab.user_code import own_code, own_environment

if TYPE_CHECKING:
    from deep.agent import Agent

RECENT_EPISODES, RECENT_FROM = 100, 0.9  # The closing return is of so many, from the run's last tenth.

train = App(name="train", help="Train an agent. `mdp-lab train AGENT --help` lists that agent's options.")


def _train(
    agent: str,
    env: str,
    /,
    *,
    steps: int | None = None,
    seed: int | None = None,
    seeds: str | None = None,
    out: Path | None = None,
    resume: Flag = False,
    overwrite: Flag = False,
    init: Path | None = None,
    check_every: int | None = None,
    checkpoint_every: int | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    eval_env: str | None = None,
    goal: float | None = None,
    option: Options = None,
    network: str | None = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Train an agent.

    Parameters
    ----------
    env
        A Gymnasium id, a zoo name, a model file, or MODULE:FUNCTION for a function that makes an environment.
    steps
        Environment steps in all: 100,000, or with --resume as many as were planned.
    seed
        The seed of everything random: 0 if not given.
    seeds
        Train several runs at once, in OUT/seed-N: a count such as 16, a range such as 4-7, or a list: 1,5,9.
    out
        The run's folder. By default a new one under runs/.
    resume
        Go on from the folder's last checkpoint, with its options. With no checkpoint, start.
    overwrite
        Replace the run that the folder holds.
    init
        A trained run's folder, whose weights and options this run starts from.
    check_every
        Log J, the critic's error and the gradient's cosine every so many steps.
    checkpoint_every
        Steps between checkpoints. By default they come about every 10 seconds.
    eval_every
        Evaluate the agent every so many steps, and keep the best in the folder OUT/best.
    eval_episodes
        Episodes per evaluation: 20 if not given.
    eval_env
        The environment to evaluate in, if it is not ENV.
    goal
        Stop once an evaluation's mean return is at least this.
    network
        MODULE:FUNCTION, which takes the input and output widths and makes a torch module.
    """
    if out is None and (resume or overwrite):
        raise ValueError(f"--{'resume' if resume else 'overwrite'} needs --out, the run's folder")
    if seed is not None and seeds is not None:
        raise ValueError("--seed and --seeds exclude each other")
    chosen = None if seeds is None else _seeds(seeds)
    started = time.perf_counter()
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Whatever an environment prints is no result.
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_: print("note:", printable(message), file=sys.stderr)
        options = own_schedules(stack, own_estimators(stack, options))
        import_training()
        from deep.training.many_seeds import seed_folder, train_many
        from deep.training.trainer import train

        folder = out or _new_folder(stack, agent, env)
        stack.push(
            partial(_offer_to_resume, folder, folder if chosen is None else seed_folder(folder, chosen[0]))
        )
        run: Callable[..., Any] = (
            partial(train, seed=seed) if chosen is None else partial(train_many, seeds=chosen)
        )
        trained = run(
            agent,
            own_environment(stack, env),
            steps,
            out=folder,
            resume=resume,
            overwrite=overwrite,
            init=init,
            check_every=check_every,
            checkpoint_every=checkpoint_every,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            eval_env=eval_env and own_environment(stack, eval_env),
            goal=goal,
            progress=True,
            env_options=parse_options(option),
            network=own_code(stack, network),
            **options,
        )
    seconds = time.perf_counter() - started
    agents = [trained] if chosen is None else list(filter(None, trained))
    folders = [folder if chosen is None else seed_folder(folder, one.seed) for one in agents]
    failed = sorted(set(chosen or ()) - {one.seed for one in agents})
    if as_json:
        runs = [_summary(one, place, seconds) for one, place in zip(agents, folders, strict=True)]
        print_json(runs[0] if chosen is None else {"out": str(folder), "runs": runs, "failed": failed})
    else:
        for one, place in zip(agents, folders, strict=True):
            _report(one, place, seconds)
        # A folder holds no code, so a check needs the user's own again.
        own = ["--env", env] * (":" in env) + (["--network", network] if network else [])
        check = f"mdp-lab check {shlex.join([str(folders[0]), *own])}"
        print(printable(f"saved in {folder}; check {'it' if chosen is None else 'one'} with: {check}"))
    if failed:
        raise SystemExit(1)


for _order, (_name, _config) in enumerate(CONFIGS.items()):
    train.command(agent_command(_train, _config), name=_name, help=summary(_config), sort_key=_order)


@train.default
def _unknown_agent(*words: Leftover) -> None:
    if words:
        configure(words[0])
    raise ValueError(f"expected mdp-lab train AGENT ENV; the agents are {', '.join(CONFIGS)}")


def _seeds(text: str) -> Sequence[int]:
    if re.fullmatch(r"\d+(,\d+)*,\d*", text):
        return [int(word) for word in text.split(",") if word]
    if found := re.fullmatch(r"(\d+)(?:-(\d+))?", text):
        first, last = found.groups()
        if seeds := range(int(first)) if last is None else range(int(first), int(last) + 1):
            return seeds
    raise ValueError(f"--seeds takes a count such as 16, a range such as 4-7, or a list: 1,5,9; got {text!r}")


def _new_folder(stack: ExitStack, agent: str, env: str) -> Path:
    """Claimed by making it, so that two commands at once get two. It goes again if nothing is written."""
    label = re.sub(r"[^\w-]+", "-", Path(env).name.removesuffix(".json"))[:80]
    for number in itertools.count(1):
        folder = Path("runs", f"{agent}-{label}-{number}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break

    @stack.callback
    def remove_if_empty() -> None:
        with suppress(OSError):
            os.removedirs(folder)

    return folder


def _offer_to_resume(folder: Path, first: Path, error: type[BaseException] | None, *_: object) -> None:
    from deep.runs.run_folder import RunFolder

    if error is KeyboardInterrupt and RunFolder(first).checkpoint.exists():
        print(printable(f"to go on, add: --out {shlex.quote(str(folder))} --resume"), file=sys.stderr)


def _summary(agent: "Agent", folder: Path, seconds: float) -> dict[str, Any]:
    total, episodes = 0.0, 0
    for row in reversed(agent.history):
        is_recent = episodes < RECENT_EPISODES and row["steps"] > RECENT_FROM * agent.steps
        if "return" in row and (is_recent or not episodes):
            total, episodes = total + row["return"] * row["episodes"], episodes + row["episodes"]
    env = agent.task.name if agent.task else None
    head = {"agent": agent.name, "env": env, "seed": agent.seed, "steps": agent.steps, "out": str(folder)}
    recent = {"return": total / episodes if episodes else None, "episodes": episodes}
    return {**head, "seconds": seconds, **recent, "metrics": agent.history[-1]}


def _report(agent: "Agent", folder: Path, seconds: float) -> None:
    env, mean, episodes = itemgetter("env", "return", "episodes")(_summary(agent, folder, seconds))
    print(printable(f"{agent.name} on {env}, seed {agent.seed}: {agent.steps:,} steps ({seconds:.1f} s)"))
    if episodes:
        print(f"return {mean:.4g} (undiscounted, over the last {episodes:,} training episodes)")
    if evaluated := [row for row in agent.history if "eval_return" in row]:
        best = max(evaluated, key=lambda row: row["eval_return"])
        place = printable(folder / "best")
        print(f"the best evaluation was {best['eval_return']:.4g}, at step {best['steps']:,}: see {place}")
