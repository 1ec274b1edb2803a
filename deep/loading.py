"""Open a run folder as an agent. Loading runs no code from the folder."""

import warnings
from contextlib import suppress
from os import PathLike

import gymnasium as gym

from deep.agent import Agent
from deep.configs import configure
from deep.configs.base import Config
from deep.configs.group_configs import GRPO
from deep.configs.on_policy_configs import OnPolicyConfig
from deep.envs.tasks import EnvChoice, Task, as_listed, require_spaces, resolve_task
from deep.networks.perceptrons import NetworkFactory, probe_users_networks, users_response
from deep.runs.description import Description, describe_env, fingerprint
from deep.runs.run_folder import MODEL, RunFolder
from deep.tape.torch_modes import usual_modes
from mdp_lab.model.space_descriptions import rebuild


def load(
    path: str | PathLike[str],
    env: EnvChoice | None = None,
    *,
    network: NetworkFactory | None = None,
    device: str = "cpu",
) -> Agent:
    """The agent at the folder's last checkpoint.

    A folder holds no code, so pass the `network` again if it was your own. The agent can act with no
    environment. To be checked it needs one: a model or a registered id is found again, or else pass `env`.
    """
    folder = RunFolder(path)
    saved, state = folder.read("agent", "history")
    if saved.own_network != (network is not None):
        had = (
            "your own network: pass it again" if saved.own_network else "the built-in networks, so pass none"
        )
        raise ValueError(f"{path} was trained with {had} (network=, or --network)")
    with folder.fitting():
        config = configure(saved.agent, **saved.options | {"device": device})
        spaces = rebuild(saved.observation_space), rebuild(saved.action_space)
    if env is None:
        task = _saved_task(folder, saved, config)
    else:
        task = resolve_task(env, config.time_limit, config.gamma, saved.env_options(env))
        task = require_spaces(task, spaces[0], as_listed(spaces[1], task))
    if task is not None and task.env_id is not None and (env is None or task.name == saved.env.name):
        task = _compared(task.obeying_info(config.mask_actions), saved, is_chosen=env is not None)
    with usual_modes():
        agent = Agent(config, *spaces, seed=saved.seed, task=task, network=network)
    with folder.fitting():
        agent.load_state_dict(state["agent"])
        agent.history[:] = state["history"]
    if isinstance(config, OnPolicyConfig | GRPO):  # The others' section holds a replay buffer too.
        with suppress(ValueError, LookupError, TypeError):  # Only a run has it, and only a check wants it.
            agent.optimiser_states = folder.read("training")[1]["training"]["parts"]["learner"]
    with usual_modes():
        probe_users_networks(agent.networks)
    if saved.had_other_network(users_response(agent.networks)):
        raise ValueError(f"{path} was trained with another network, whose weights had the same shapes")
    return agent


def _saved_task(folder: RunFolder, saved: Description, config: Config) -> Task | None:
    """None where the environment cannot be had again, or only by importing a module that the file names."""
    env = saved.env
    if env.table is not None and (folder.path / MODEL).is_file():
        task = resolve_task(folder.path / MODEL, config.time_limit, config.gamma)
        return task if task.mdp is not None and fingerprint(task.mdp) == env.table else None
    if env.id is None:
        return None
    # In "module:id", Gymnasium imports the module. If the caller has imported it, the bare id serves.
    bare = env.id.rpartition(":")[2]
    if any(bare in (spec.id, spec.name) for spec in gym.registry.values()):
        try:
            task = resolve_task(bare, config.time_limit, options=saved.env_options(env.name))
            return require_spaces(task, rebuild(saved.observation_space), rebuild(saved.action_space))
        except ValueError as error:  # Such as Box2D not being installed here. The agent can still act.
            warnings.warn(f"the agent is loaded without its environment: {error}", stacklevel=3)
    return None


def _compared(task: Task, saved: Description, is_chosen: bool) -> Task | None:
    """The task that the saved id now stands for, unless it is shown to be another and nobody chose it."""
    now = describe_env(task)
    if difference := saved.env.difference(now):
        outcome = "" if is_chosen else ". The agent is loaded without it; pass env to use it all the same"
        warnings.warn(f"{task.name} now makes another environment: {difference}{outcome}", stacklevel=3)
        return task if is_chosen else None
    if saved.env.was_edited(now):
        warnings.warn(
            f"the code or data of {task.name} has changed since this agent was trained", stacklevel=3
        )
    return task
