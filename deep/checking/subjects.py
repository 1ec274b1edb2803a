"""What is to be checked: a readout of the agent, and the environment that it is really checked on."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym

from deep.agent import Agent
from deep.checking.readout import AgentReadout, Readout
from deep.checking.readout_functions import FunctionReadout
from deep.checking.readout_sb3 import SB3Readout
from deep.checking.readout_sb3_box import BoxQReadout
from deep.checking.readout_sbx import SBXBoxQReadout, SBXReadout
from deep.checking.vec_envs import as_the_policy_sees, is_sb3, scales_rewards, unwrap
from deep.envs.env_signatures import signature
from deep.envs.masking import KEY, Masking
from deep.envs.tasks import EnvChoice, Task, as_listed, require_spaces, resolve_task
from mdp_lab.checking.callables import required_arguments
from mdp_lab.envs.gym_tables import NoTableError
from mdp_lab.model.mdp import DEFAULT_GAMMA
from mdp_lab.validation import fraction, shown
from mdp_lab.zoo import catalogue

COMPARED_STEPS = 50
MODELS = "PPO", "A2C", "TRPO", "MaskablePPO", "DQN", "SAC", "TD3", "DDPG"


@contextmanager
def opened(
    agent: Any, env: Any, seed: int, norm_reward: bool | None, gamma: float | None
) -> Iterator[tuple[Readout, Task]]:
    is_pair = isinstance(agent, tuple | list)
    if norm_reward is not None and (is_pair or isinstance(agent, Agent)):
        raise ValueError("norm_reward is for stable-baselines3; our own agents know how they were trained")
    if gamma is not None and not is_pair:
        raise ValueError("gamma is for a pair of functions; an agent is checked at the gamma that it learned")
    if is_pair:
        yield _functions(agent, env, seed, gamma)
    elif isinstance(agent, Agent):
        yield AgentReadout(agent, seed), own_task(agent) if env is None else _given_task(agent, env)
    else:
        with evaluating(agent):
            yield _sb3(agent, env, norm_reward)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Put a stable-baselines3 model in evaluation mode for the block, if it is one that we can read."""
    if not is_sb3(model, *MODELS):
        raise ValueError(
            f"expected an agent from deep.train or deep.load, or one of {', '.join(MODELS)} "
            f"from stable-baselines3, sb3-contrib or SBX, not {shown(model)}; "
            "deep.check((policy, critic), env) takes two functions from any framework"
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


def sb3_readout(model: Any, normaliser: Any, scales_rewards: bool) -> SB3Readout:
    is_jax = is_sb3(model.policy, "BaseJaxPolicy")
    if is_sb3(model, "SAC", "TD3"):
        return (SBXBoxQReadout if is_jax else BoxQReadout)(model, normaliser, scales_rewards)
    return (SBXReadout if is_jax else SB3Readout)(model, normaliser, scales_rewards)


def offers_mask(task: Task) -> bool:
    """Whether it gives `info["action_mask"]`."""
    with closing(task.make()) as env:
        return KEY in env.reset(seed=0)[1]


def _given_task(agent: Agent, env: Any) -> Task:
    config = agent.config
    task = agent.with_statistics(resolve_task(env, config.time_limit, config.gamma))
    task = task.obeying_info(config.mask_actions)
    require_spaces(task, agent.observations.space, as_listed(agent.actions.space, task))
    if isinstance(env, str) and (own := agent.task) is not None:
        is_own_zoo_name = env in catalogue.names() and own.mdp is not None and own.name == task.name
        if task.env_id is not None or is_own_zoo_name:
            _require_the_same(own, task, config.gamma)
    if config.mask_actions and task.mdp is not None and task.mdp.mask is None:
        raise ValueError(
            f"the agent was trained with mask_actions=True, but {task.name} makes every action legal: "
            "make the model with ml.from_simulator(env, mask_actions=True)"
        )
    is_from_simulator = agent.task is not None and agent.task.mdp is None and config.time_limit is None
    return _with_own_limit(task) if is_from_simulator else task


def _functions(pair: Sequence[Any], env: Any, seed: int, gamma: float | None) -> tuple[Readout, Task]:
    if len(pair) != 2 or not callable(pair[0]) or not (pair[1] is None or callable(pair[1])):
        raise ValueError(
            f"expected (policy, critic), two functions of an observation, not {shown(pair)}; "
            "the critic may be None, and ml.check takes tables"
        )
    if env is None:
        raise ValueError("two functions have no environment: call deep.check((policy, critic), env)")
    gamma = None if gamma is None else fraction(gamma, "gamma")
    task = _with_own_limit(unwrap(env).task(gamma))
    if required_arguments(pair[0]) == 2:
        task = task.obeying_info(not task.masking and offers_mask(task))
    elif task.mdp is None:
        task = replace(task, masking=Masking())
    gamma = next(each for each in (gamma, task.gamma, DEFAULT_GAMMA) if each is not None)
    return FunctionReadout(pair[0], pair[1], task, gamma, seed), task


def _sb3(model: Any, env: Any, norm_reward: bool | None) -> tuple[Readout, Task]:
    if env is None and model.get_env() is None:
        raise ValueError("this model has no environment: call deep.check(model, env)")
    given = unwrap(model.get_env() if env is None else env)
    task = _with_own_limit(given.task(float(model.gamma)))
    seen = as_the_policy_sees(task.observation_space, model.observation_space)
    actions = (
        model.action_space if is_sb3(model.policy, "BaseJaxPolicy") else as_listed(model.action_space, task)
    )
    require_spaces(replace(task, observation_space=seen), model.observation_space, actions)
    if task.env_id is not None:
        for own in _trained_on(model):
            _require_the_same(own, task, float(model.gamma))
    if not is_sb3(model, "MaskablePPO"):
        task = replace(task, masking=Masking())
    elif not task.masking and task.mdp is None:
        raise ValueError(f"MaskablePPO needs action_masks(), which {task.name} lacks: wrap it as in training")
    normaliser = given.normaliser or model.get_vec_normalize_env()
    readout = sb3_readout(model, normaliser, scales_rewards(model, normaliser, norm_reward, task))
    readout.probe()
    return readout, task


def _with_own_limit(task: Task) -> Task:
    """Without the limit that our own training adds to a model, for an agent that never met it."""
    return task if task.mdp is None else replace(task, time_limit=task.mdp.time_limit)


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
