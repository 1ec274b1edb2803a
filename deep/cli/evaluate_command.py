"""`mdp-lab evaluate DIR`."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mdp_lab.cli.inputs import Options, parse_options
from mdp_lab.cli.output import Flag, JsonFlag, print_json
from mdp_lab.reporting.display import printable
from mdp_lab.user_code import own_code, own_environment


def evaluate(
    folder: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    episodes: int = 20,
    video: Path | None = None,
    stochastic: Flag = False,
    seed: int = 0,
    env: str | None = None,
    option: Options = None,
    time_limit: int | None = None,
    network: str | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Play whole episodes, and give their mean return with its 95% interval.

    Parameters
    ----------
    folder
        A run's folder, or DIR/best if it was trained with --eval-every. It may still be training.
    episodes
        How many episodes to play.
    video
        Also film the first episode, as an .mp4 file.
    stochastic
        Sample the actions, in place of taking the likeliest.
    seed
        The seed of the episodes.
    env
        The environment, if it was your own code, which a folder does not hold; or another to play in.
    time_limit
        Cut episodes at this length. By default the environment's own limit, or else 10,000.
    network
        MODULE:FUNCTION, if the agent was trained with one.
    """
    from deep.evaluation.evaluator import evaluate
    from deep.loading import load
    from deep.runs.run_folder import RunFolder

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        agent, options = load(folder, network=own_code(stack, network)), parse_options(option)
        given = None if env is None else own_environment(stack, env)
        options = RunFolder(folder).description().env_options(given, options)
        score = evaluate(
            agent,
            given,
            episodes,
            not stochastic,
            seed,
            video=video,
            env_options=options,
            time_limit=time_limit,
        )
    if as_json:
        print_json({"agent": agent.name, "steps": agent.steps, **score.to_json()})
        return
    actions = "sampled" if stochastic else "deterministic"
    print(f"{agent.name} after {agent.steps:,} steps, with {actions} actions\n{score}")
    if video is not None:
        print(printable(f"the first episode is in {video}"))
