"""Open a run folder as an agent. Loading runs no code from the folder."""

from contextlib import suppress
from os import PathLike

import gymnasium as gym

from deep.agent import Agent
from deep.configs import configure
from deep.configs.base import Config
from deep.envs.spaces import rebuild
from deep.envs.tasks import EnvChoice, Task, require_spaces, resolve_task
from deep.networks.perceptrons import NetworkFactory
from deep.runs.description import Environment, fingerprint
from deep.runs.run_folder import MODEL, RunFolder
from deep.tape.torch_modes import usual_modes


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
        task = _saved_task(folder, saved.env, config)
    else:
        options = saved.env.options_for(env)
        task = resolve_task(env, config.time_limit, config.gamma, options)
        task = require_spaces(task, *spaces)
    with usual_modes():
        agent = Agent(config, *spaces, seed=saved.seed, task=task, network=network)
    with folder.fitting():
        agent.load_state_dict(state["agent"])
        agent.history[:] = state["history"]
    return agent


def _saved_task(folder: RunFolder, env: Environment, config: Config) -> Task | None:
    """None where the environment cannot be had again, or only by importing a module that the file names."""
    if env.table is not None and (folder.path / MODEL).is_file():
        task = resolve_task(folder.path / MODEL, config.time_limit, config.gamma)
        return task if task.mdp is not None and fingerprint(task.mdp) == env.table else None
    if env.id is None:
        return None
    # In "module:id", Gymnasium imports the module. If the caller has imported it, the bare id serves.
    bare = env.id.rpartition(":")[2]
    if any(bare in (spec.id, spec.name) for spec in gym.registry.values()):
        with suppress(ValueError):  # Such as Box2D not being installed here.
            return resolve_task(bare, config.time_limit, options=env.options)
    return None
