"""Train one agent from each of several seeds."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from deep.agent import Agent
from deep.configs.base import Whole, checked
from deep.envs.tasks import EnvChoice
from deep.runs.description import Description
from deep.runs.run_folder import RunFolder
from deep.tape.company import side_by_side
from deep.tape.torch_modes import own_torch_settings
from deep.training.schedule import Stops
from deep.training.trainer import train
from mdp_lab.validation import shown, whole_number

Result = TypeVar("Result")

MOST_SEEDS = 100_000
MOST_AT_ONCE = 32  # More gain no speed, and each holds its environments, buffer and files open.


class SeedFailed(UserWarning):
    """One seed's run failed, and the others went on."""


def train_many(
    agent: str,
    env: EnvChoice,
    steps: int | None = None,
    *,
    seeds: int | Iterable[int],
    out: str | PathLike[str] | None = None,
    progress: bool = False,
    **arguments: Any,
) -> list[Agent | None]:
    """`deep.train` for each of `seeds`, or for that many from 0, with the same results, but sooner.

    Each has the folder `out`/seed-N. A seed that fails has None in its place, and a warning says why. If all
    fail, the first one's error is raised.

    >>> train_many("a2c", "chain", 512, seeds=[3, 7])
    [<a2c agent on chain, 512 steps>, <a2c agent on chain, 512 steps>]
    """
    if "seed" in arguments:
        raise ValueError("seed and seeds exclude each other")
    folders = {seed: None if out is None else seed_folder(out, seed) for seed in _listed(seeds)}
    if not (arguments.get("resume") or arguments.get("overwrite")):
        for folder in filter(None, folders.values()):
            RunFolder(folder).require_unused()
    begun = {folder for folder in folders.values() if folder and RunFolder(folder).checkpoint.exists()}
    for_new = for_begun = {"steps": steps, **arguments}
    if begun and len(begun) < len(folders) and arguments.get("resume"):
        for_new = _like(RunFolder(min(begun)).description(), agent, env, for_begun)
    run = partial(train, agent, env)
    with ExitStack() as stack:
        if progress:
            from mdp_lab.reporting.progress import progress_bar

            run = partial(run, progress=stack.enter_context(progress_bar()))
        calls = [
            partial(run, seed=seed, out=folder, **(for_begun if folder in begun else for_new))
            for seed, folder in folders.items()
        ]
        outcomes = list(together(calls))
    errors = {seed: one for seed, one in zip(folders, outcomes, strict=True) if isinstance(one, Exception)}
    if len(errors) == len(outcomes):
        raise next(iter(errors.values()))
    for seed, error in errors.items():
        warnings.warn(f"seed {seed} failed: {type(error).__name__}: {error}", SeedFailed, stacklevel=2)
    return [None if isinstance(one, Exception) else one for one in outcomes]


def _like(saved: Description, agent: str, env: EnvChoice, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with which a seed that has no run yet starts as the saved one did."""
    given = {name: value for name, value in arguments.items() if value is not None or name in saved.options}
    for name, was in {"init": saved.init, "eval_env": saved.eval_env}.items():
        if was and name not in given:
            raise ValueError(f"some seeds have not started, so give {name} again: the others had {was}")
    as_saved = saved.options_for(agent) | asdict(Stops().settled(saved)) | {"steps": saved.planned_steps}
    return as_saved | given | {"env_options": saved.env_options(env, given.get("env_options"))}


def together(calls: Sequence[Callable[[], Result]]) -> Iterator[Result | Exception]:
    """The outcomes of calls that each train a run. Runs that are alike share their recordings."""
    for some in evenly(calls, MOST_AT_ONCE):
        with own_torch_settings(1):  # The runs end in any order, so none can be left to restore the caller's.
            outcomes = side_by_side(some)
        yield from outcomes


def evenly(items: Sequence[Result], most: int) -> list[Sequence[Result]]:
    """As few parts as can be, of nearly one size.

    >>> evenly("abcdefg", 3)
    ['ab', 'cd', 'efg']
    """
    parts = -(-len(items) // most)
    return [items[k * len(items) // parts : (k + 1) * len(items) // parts] for k in range(parts)]


def seed_folder(out: str | PathLike[str], seed: int) -> Path:
    return Path(out, f"seed-{seed}")


def _listed(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(whole_number(seeds, "seeds", most=MOST_SEEDS)))
    listed = [
        checked("each seed", seed, Whole) for seed, _ in zip(seeds, range(MOST_SEEDS + 1), strict=False)
    ]
    if not 0 < len(set(listed)) == len(listed) <= MOST_SEEDS:
        raise ValueError(f"seeds must be from 1 to {MOST_SEEDS:,} different numbers, got {shown(seeds)}")
    return listed
