"""GRPO (Shao et al., 2024), without its penalty for leaving a reference policy. Its options give RLOO too."""

from deep.agent import Agent
from deep.configs.group_configs import GRPO
from deep.experience.group_collectors import open_group_collector
from deep.learners.group_learner import GroupLearner
from deep.networks.v_networks import ActorCritic
from deep.training.rounds import Run, synchronous


def grpo(config: GRPO, agent: Agent[ActorCritic]) -> Run:
    learner, collector = GroupLearner(config, agent), open_group_collector(agent, config.groups, config.group)
    agent.optimiser_states = {role: optimiser.state for role, optimiser in learner.optimisers.items()}
    return Run(learner, synchronous(agent, collector, None, learner.learn), collector=collector)
