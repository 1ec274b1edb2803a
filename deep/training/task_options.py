"""The options that the task settles, and those that it rules out."""

from dataclasses import replace
from typing import Any

from deep.actions.action_spaces import Actions
from deep.configs.base import Config
from deep.envs.spaces import Picture
from deep.envs.tasks import Task


def settled(
    config: Config, task: Task, given: dict[str, Any], saved: dict[str, Any] | None, own_network: bool
) -> Config:
    """`config` on this task. `given` are the caller's options, and `saved` those of a run that is resumed."""
    if task.gamma is not None and "gamma" not in given:
        config = replace(config, gamma=task.gamma)
    if not Actions.of(task.action_space).maskable or (task.mdp is not None and not task.masking):
        config.refuse_ignored(f"{task.name} has no actions to mask", "mask_actions")
    if Picture.of(task.observation_space) is None:
        if config.pictures != "auto":  # A Box is slow to print.
            config.refuse_ignored(f"{task.observation_space} is no picture", "pictures")
    elif own_network or config.has_linear_actor:
        if config.convolves:
            raise ValueError(
                "pictures='cnn' would have no effect: your own network or a linear actor takes flat rows"
            )
    elif config.pictures == "auto":
        chosen: Any = saved["pictures"] if saved else "cnn" if config.hidden else "flat"
        config = replace(config, pictures=chosen)
    return config if task.vector is None else _for_vector(config, task.name, task.vector.size, given)


def _for_vector(config: Config, name: str, size: int, given: dict[str, Any]) -> Config:
    options = config.to_dict()
    if options.get("workers"):
        raise ValueError(
            f"workers cannot share the vector environment {name}: give a function that makes one copy"
        )
    if size > 1 and options.get("n_step", 1) > 1:
        raise ValueError(f"n_step needs the steps of one copy in turn, and {name} has {size} copies")
    copies: dict[str, Any] = dict.fromkeys(options.keys() & {"n_envs", "episodes"}, size)
    for option in copies:
        if given.get(option, size) != size:
            raise ValueError(f"{option}={given[option]}, but the vector environment {name} has {size} copies")
    return replace(config, **copies)
