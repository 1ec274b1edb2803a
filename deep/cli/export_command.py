"""`mdp-lab export DIR FILE`."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mdp_lab.reporting.display import printable
from mdp_lab.user_code import own_code, own_environment


def export(
    folder: Annotated[Path, Parameter(name="DIR")],
    file: Path,
    /,
    *,
    env: str | None = None,
    network: str | None = None,
    wrappers: bool = True,
) -> None:
    """Write the deterministic policy, from a batch of raw observations to actions, for use without mdp-lab.

    Parameters
    ----------
    folder
        A run's folder.
    file
        NAME.pt2 for torch.export, or NAME.onnx.
    env
        The environment, if it was your own code and its wrappers learned statistics.
    network
        MODULE:FUNCTION, if the agent was trained with one.
    wrappers
        Include what the environment's wrappers learned. Without it, the file takes what they give.
    """
    from deep.loading import load

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        agent = load(folder, env and own_environment(stack, env), network=own_code(stack, network))
        policy = agent.export(file, wrappers=wrappers)
    masks = ", with their masks," if policy.needs_masks else ""
    print(printable(f"{file} maps a batch of {policy.observation_space}{masks} to {agent.actions.space}"))
