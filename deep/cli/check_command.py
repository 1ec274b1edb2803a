"""`mdp-lab check DIR`."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mdp_lab.cli.output import JsonFlag, print_json
from mdp_lab.user_code import own_code, own_environment


def check(
    folder: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    plot: Path | None = None,
    env: str | None = None,
    network: str | None = None,
    states: int = 32,
    rollouts: int = 4,
    seed: int = 0,
    as_json: JsonFlag = False,
) -> None:
    """Compare a trained agent with the truth: exactly if there is a table, or else by Monte Carlo.

    Parameters
    ----------
    folder
        A run's folder. It may still be training.
    plot
        Also save a picture of the critic against the truth, such as check.png.
    env
        The environment, if it was your own code, which a folder does not hold; or another to check on.
    network
        MODULE:FUNCTION, if the agent was trained with one.
    states
        For Monte Carlo: the least number of episodes and saved states. All the sampling grows with it.
    rollouts
        For Monte Carlo: how many returns are sampled from each saved state.
    seed
        For Monte Carlo: its seed.
    """
    from deep.checking.agent_check import check
    from deep.cli.agent_options import as_flags
    from deep.loading import load

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        given = None if env is None else own_environment(stack, env)
        agent = load(folder, given, network=own_code(stack, network))
        report = check(agent, states=states, rollouts=rollouts, seed=seed)
    if as_json:
        print_json({"agent": agent.name, "steps": agent.steps, **report.to_json()})
    else:
        print(f"{agent.name} after {agent.steps:,} steps\n{report}")
        if options := report.diagnosis.options:
            print(f"\nThe advice as flags of mdp-lab train: {as_flags(options)}")
    if plot is not None:
        report.plot(plot)
