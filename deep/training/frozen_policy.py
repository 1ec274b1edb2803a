"""Give a new agent a fixed policy, so that training fits only its critic."""

from typing import Any, TypeGuard

import numpy as np
import torch

from deep.agent import Agent
from deep.configs import configure
from deep.configs.base import ActorConfig, Config
from deep.configs.on_policy_configs import ActorCriticConfig
from deep.experience.collectors import task_of
from deep.networks.v_networks import ActorCritic
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy

LOG_OF_ZERO = -1e4  # Its exponential is exactly 0, and unlike -inf it can be multiplied by that.


def frozen_options(name: str, policy: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of an agent that can hold `policy`: a table, or a trained agent."""
    defaults = configure(name)
    has_v_critic = isinstance(defaults, ActorCriticConfig)
    if not (
        has_v_critic
        or (isinstance(defaults, ActorConfig) and (_is_table(policy) or policy.model is not None))
    ):
        raise ValueError(f"{name} cannot hold this policy fixed; an agent with a V critic, such as a2c, can")
    needed: dict[str, Any] = {"actor": "table"}
    if has_v_critic and not _is_table(policy):
        config = policy.config
        if not _has_own_actor(config):
            raise ValueError(f"only a separate on-policy actor can be frozen on {policy.observations.space}")
        needed = {
            "actor": "frozen",
            "hidden": config.hidden,
            "normalise_observations": bool(policy.standardiser),
        }
        if policy.observations.picture is not None:
            needed["pictures"] = "cnn" if config.convolves else "flat"
        if config.mask_actions and policy.model is None:
            needed["mask_actions"] = True
    for option, value in needed.items():
        if not np.array_equal(options.get(option, value), value):
            raise ValueError(f"this policy needs {option}={value!r}, got {options[option]!r}")
    return ({"critic": "learned"} if has_v_critic else {}) | options | needed


def adopt(agent: Agent, policy: Any) -> None:
    """Copy `policy` into an agent that was made with `frozen_options`."""
    if (rows := agent.networks.policy_table()) is not None:
        mdp = task_of(agent).mdp
        if isinstance(policy, Agent):
            policy = policy.probabilities(np.arange(len(rows)) if mdp is None else mdp)
        rows.copy_(torch.tensor(as_policy(mdp or _blank_model(agent), policy)).log().clamp_min(LOG_OF_ZERO))
        return
    if policy.network is not agent.network:
        raise ValueError(f"pass the same network that {policy} was trained with")
    agent.learned.latest = policy.learned.latest().copy
    networks = agent.networks
    assert isinstance(networks, ActorCritic)
    networks.actor.load_state_dict(policy.networks.actor.state_dict())
    networks.head.load_state_dict(policy.networks.head.state_dict())
    if agent.standardiser is not None:
        agent.standardiser.load_state_dict(policy.standardiser.state_dict())


def _is_table(policy: Any) -> bool:
    """An agent's actor is copied where a table would not hold it, or would not carry over to a simulator."""
    if not isinstance(policy, Agent):
        return True
    if policy.model is not None:
        return policy.networks.policy_table() is not None or not _has_own_actor(policy.config)
    return policy.observations.discrete and policy.actions.discrete and not policy.masked


def _has_own_actor(config: Config) -> TypeGuard[ActorCriticConfig]:
    return isinstance(config, ActorCriticConfig) and not config.shared


def _blank_model(agent: Agent) -> MDP:
    """A model of the right size, which is all that checking a policy needs."""
    states, actions = np.divmod(np.arange(agent.observations.size * agent.actions.size), agent.actions.size)
    return MDP.from_outcomes(states, actions, states, 1.0)
