"""Give a new agent a fixed policy, so that training fits only its critic."""

from typing import Any

import numpy as np
import torch

from deep.agent import Agent
from deep.configs import configure
from deep.configs.base import ActorConfig
from deep.configs.on_policy_configs import ActorCriticConfig
from deep.experience.collectors import task_of
from deep.networks.v_networks import ActorCritic, fill_table
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy

LOG_OF_ZERO = -1e4  # Its exponential is exactly 0, and unlike -inf it can be multiplied by that.


def frozen_options(name: str, policy: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of an agent that can hold `policy`: a table, or a trained agent."""
    defaults = configure(name)
    has_v_critic = isinstance(defaults, ActorCriticConfig)
    if not (has_v_critic or (isinstance(defaults, ActorConfig) and _is_table(policy))):
        raise ValueError(f"{name} cannot hold this policy fixed; an agent with a V critic, such as a2c, can")
    needed: dict[str, Any] = {"actor": "table"}
    if not _is_table(policy):
        config = policy.config
        if not isinstance(config, ActorCriticConfig) or config.shared:
            raise ValueError(f"only a separate on-policy actor can be frozen on {policy.observations.space}")
        needed = {
            "actor": "frozen",
            "hidden": config.hidden,
            "normalise_observations": bool(policy.standardiser),
        }
    for option, value in needed.items():
        if not np.array_equal(options.get(option, value), value):
            raise ValueError(f"this policy needs {option}={value!r}, got {options[option]!r}")
    return ({"critic": "learned"} if has_v_critic else {}) | options | needed


def adopt(agent: Agent, policy: Any) -> None:
    """Copy `policy` into an agent that was made with `frozen_options`."""
    if _is_table(policy):
        given = policy.probabilities() if isinstance(policy, Agent) else policy
        table = torch.tensor(as_policy(task_of(agent).mdp or _blank_model(agent), given))
        fill_table(agent.networks.get_submodule("actor"), table.log().clamp_min(LOG_OF_ZERO))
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
    return not isinstance(policy, Agent) or (policy.observations.discrete and policy.actions.discrete)


def _blank_model(agent: Agent) -> MDP:
    """A model of the right size, which is all that checking a policy needs."""
    states, actions = np.divmod(np.arange(agent.observations.size * agent.actions.size), agent.actions.size)
    return MDP.from_outcomes(states, actions, states, 1.0)
