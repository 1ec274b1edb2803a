"""What is to be checked: a readout of the agent, and the environment that it is really checked on."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym

from deep.agent import Agent
from deep.checking.readout import AgentReadout, Readout
from deep.checking.readout_sb3 import SB3Readout
from deep.checking.vec_envs import as_the_policy_sees, is_sb3, scales_rewards, unwrap
from deep.envs.env_signatures import signature
from deep.envs.tasks import EnvChoice, Task, require_spaces, resolve_task
from mdp_lab.envs.gym_tables import NoTableError
from mdp_lab.validation import shown
from mdp_lab.zoo import catalogue

COMPARED_STEPS = 50


@contextmanager
def opened(agent: Any, env: Any, seed: int, norm_reward: bool | None) -> Iterator[tuple[Readout, Task]]:
    if isinstance(agent, Agent):
        if norm_reward is not None:
            raise ValueError(
                "norm_reward is for stable-baselines3; our own agents know how they were trained"
            )
        config = agent.config
        if env is None:
            task = own_task(agent)
        else:
            task = agent.with_statistics(resolve_task(env, config.time_limit, config.gamma))
        require_spaces(task, agent.observations.space, agent.actions.space)
        if isinstance(env, str) and (own := agent.task) is not None:
            is_own_zoo_name = env in catalogue.names() and own.mdp is not None and own.name == task.name
            if task.env_id is not None or is_own_zoo_name:
                _require_the_same(own, task, config.gamma)
        yield AgentReadout(agent, seed), task
        return
    with evaluating(agent):
        if env is None and agent.get_env() is None:
            raise ValueError("this model has no environment: call deep.check(model, env)")
        given = unwrap(agent.get_env() if env is None else env)
        task = given.task(float(agent.gamma))
        if task.mdp is not None:  # The limit that our own training would add was never this model's.
            task = replace(task, time_limit=task.mdp.time_limit)
        seen = as_the_policy_sees(task.observation_space, agent.observation_space)
        require_spaces(replace(task, observation_space=seen), agent.observation_space, agent.action_space)
        if task.env_id is not None:
            for own in _trained_on(agent):
                _require_the_same(own, task, float(agent.gamma))
        normaliser = given.normaliser or agent.get_vec_normalize_env()
        readout = SB3Readout(agent, normaliser, scales_rewards(agent, normaliser, norm_reward, task))
        readout.probe()
        yield readout, task


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Put a stable-baselines3 model in evaluation mode for the block, if it is one that we can read."""
    if not is_sb3(model, "PPO", "A2C", "DQN"):
        raise ValueError(
            f"expected an agent from deep.train or deep.load, or a stable-baselines3 PPO, A2C or DQN, not "
            f"{shown(model)}; ml.check takes tables or functions from any framework"
        )
    if model.use_sde:
        raise ValueError(
            "use_sde=True ties the noise of many steps together, so the policy has no value per state"
        )
    was_training = model.policy.training
    model.policy.set_training_mode(False)
    try:
        yield
    finally:
        model.policy.set_training_mode(was_training)


def own_task(agent: Agent) -> Task:
    if agent.task is None:
        raise ValueError(
            "this agent's environment is not known here, since a run folder holds no code and imports no "
            "module: pass it as env (or --env)"
        )
    return agent.task


def _trained_on(model: Any) -> Iterator[Task]:
    """The model's own environments. Those in other processes are made again from their records."""
    if (env := model.get_env()) is None:
        return
    own = unwrap(env)
    choices: list[EnvChoice] = own.members or [partial(gym.make, x) for x in env.get_attr("spec") if x]
    for choice in choices:
        with suppress(ValueError):  # One that cannot be copied is a reason to give an id.
            yield resolve_task(choice)


def _require_the_same(own: Task, given: Task, gamma: float) -> None:
    """An id is made with its default options. Another id than the agent's own is meant as another task."""
    (own_id, own_options), (given_id, given_options) = map(_record, (own, given))
    if own_id not in (None, given_id):
        return
    try:
        agree = own.table(gamma).same_as(given.table(gamma))
    except NoTableError:
        agree = (own_id is None or own_options == given_options) and _play(own) == _play(given)
    if not agree or own.time_limit != given.time_limit:
        raise ValueError(
            f"{given.name} with its default options and the agent's own environment disagree: leave env out "
            "to check on its own, or pass a function that makes the one that you mean"
        )


def _record(task: Task) -> tuple[str | None, dict[str, str]]:
    with closing(task.make()) as env:
        if (spec := env.unwrapped.spec) is None:
            return None, {}
        return spec.id, {name: repr(value) for name, value in spec.kwargs.items() if name != "render_mode"}


def _play(task: Task) -> list[float] | None:
    with suppress(ValueError):  # Spaces that only stable-baselines3 can act in.
        return signature(task, COMPARED_STEPS).play
    return None
