"""Start a new run from a trained agent's weights and statistics."""

from dataclasses import fields
from os import PathLike
from typing import Any, TypeAlias

from deep.agent import Agent
from deep.configs import configure
from deep.experience.collectors import task_of
from deep.loading import load
from deep.networks.perceptrons import NetworkFactory
from deep.runs.description import MACHINE_OPTIONS
from deep.serving.wrapper_statistics import require_normaliser
from mdp_lab.validation import shown

InitChoice: TypeAlias = Agent | str | PathLike[str]

# The weights mean nothing under other values of these.
FIXED = "hidden", "shared", "linear", "pictures", "normalise_observations", "normalise_rewards"
# An agent of another name takes these too. Its rates and batches are its own.
OF_THE_TASK = "gamma", "time_limit", "mask_actions"
# Options that give a weight its first value.
FIRST_VALUES = {"std": "head.log_std", "temperature": "log_temperature"}


def as_agent(init: InitChoice, network: NetworkFactory | None) -> Agent:
    if isinstance(init, str | PathLike):
        return load(init, network=network)
    if not isinstance(init, Agent):
        raise ValueError(f"init must be an agent from deep.train, or a run's folder, not {shown(init)}")
    return init


def inherited_options(name: str, init: Agent) -> dict[str, Any]:
    """Those of `init` that differ from the defaults of the agent called `name`, and that it should keep."""
    defaults, given = configure(name), _options(init)
    names = {field.name for field in fields(defaults)} & given.keys() - {*MACHINE_OPTIONS}
    if name != init.name:
        names &= {*FIXED, *OF_THE_TASK}
    return {option: given[option] for option in names if given[option] != vars(defaults)[option]}


def _options(agent: Agent) -> dict[str, Any]:
    """Where pictures is still auto, the networks read flat rows."""
    is_flat = agent.observations.picture is not None and not agent.config.convolves
    return vars(agent.config) | ({"pictures": "flat"} if is_flat else {})


def inherit(agent: Agent, init: Agent, given: dict[str, Any]) -> None:
    """Copy `init` into a new agent. `given` are the options that the caller chose."""
    new, old = _options(agent), _options(init)
    for option in FIXED:
        if option in new and option in old and new[option] != old[option]:
            raise ValueError(f"init was trained with {option}={old[option]!r}, which its weights need")
    if (task := task_of(agent)).vector is None:
        require_normaliser(task, init.learned)
    weights, own = dict(init.networks.state_dict()), agent.networks.state_dict()
    shapes = [{key: tensor.shape for key, tensor in one.items()} for one in (weights, own)]
    if shapes[0] != shapes[1] or type(agent.networks.head) is not type(init.networks.head):
        raise ValueError(f"init is {init}, whose networks are not those of this {agent.name}")
    weights |= {key: own[key] for option, key in FIRST_VALUES.items() if option in given and key in own}
    agent.networks.load_state_dict(weights)
    for normaliser, trained in zip(agent.normalisers, init.normalisers, strict=True):
        normaliser.load_state_dict(trained.state_dict() | {"gathered": {}})  # No episode is under way.
    agent.learned.latest = init.learned.latest().copy
