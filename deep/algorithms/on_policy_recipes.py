"""The on-policy agents. Each is a loop, the learner, and a choice of loss and schedule."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import torch

from deep.agent import Agent
from deep.configs import on_policy_configs as configs
from deep.experience.collector_choice import open_collector
from deep.experience.collectors import task_of
from deep.learners.losses import clipped_loss, clipping_figures
from deep.learners.value_learner import ValueLearner
from deep.networks.v_networks import ActorCritic
from deep.training.asynchronous_loops import Team, pooling_gradients, pooling_transitions
from deep.training.rounds import Run, synchronous

VAgent: TypeAlias = Agent[ActorCritic]


def reinforce(config: configs.Reinforce, agent: VAgent) -> Run:
    """The baseline learns after it has served, so it cannot bias the gradient (Williams, 1992)."""
    return _episodic(config, agent, critic_steps=0)


def batch_ac(config: configs.BatchAC, agent: VAgent) -> Run:
    return _episodic(config, agent, config.critic_steps)


def online_ac(config: configs.OnlineAC, agent: VAgent) -> Run:
    return _in_lockstep(config, ValueLearner(config, agent), config.n_envs, rollout=1)


def a2c(config: configs.A2C, agent: VAgent) -> Run:
    return _in_lockstep(config, ValueLearner(config, agent, critic_steps=0), config.n_envs, config.rollout)


def ppo(config: configs.PPO, agent: VAgent) -> Run:
    loss = partial(clipped_loss, clip=config.clip)
    learner = ValueLearner(
        config,
        agent,
        actor_loss=loss,
        critic_steps=0,
        epochs=config.epochs,
        minibatch=config.minibatch,
        target_kl=config.target_kl,
        actor_figures=partial(clipping_figures, clip=config.clip),
    )
    return _in_lockstep(config, learner, config.n_envs, config.rollout)


def async_ac(config: configs.AsyncAC, agent: VAgent) -> Run:
    learner = ValueLearner(config, agent)
    team = Team(config, learner)
    loop = pooling_transitions(team, config.batch, _with_oracle(learner, learner.update))
    return Run(learner, loop, team.metrics, collector=team)


def a3c(config: configs.A3C, agent: VAgent) -> Run:
    """Mnih et al., 2016, with one optimiser for all the workers."""
    learner = ValueLearner(config, agent, critic_steps=0)
    team = Team(config, learner)
    loop = pooling_gradients(team, _with_oracle(learner, learner.apply))
    return Run(learner, loop, team.metrics, collector=team)


def _episodic(config: configs.EpisodicConfig, agent: VAgent, critic_steps: int) -> Run:
    learner = ValueLearner(
        config, agent, critic_steps=critic_steps, per_episode=True, discount_visits=config.discount_visits
    )
    return _in_lockstep(config, learner, config.episodes, rollout=None)


def _in_lockstep(
    config: configs.OnPolicyConfig, learner: ValueLearner, n_envs: int, rollout: int | None
) -> Run:
    agent, learn = learner.agent, _with_oracle(learner, learner.update)
    agent.optimiser_states = {role: optimiser.state for role, optimiser in learner.optimisers.items()}
    collector = open_collector(agent, n_envs, rollout, agent.seed, config.workers)
    return Run(learner, synchronous(agent, collector, rollout, learn), collector=collector)


def _with_oracle(learner: ValueLearner, learn: Callable[..., int]) -> Callable[..., int]:
    """`learn`, which also keeps an oracle critic at the policy's exact values, by state."""
    agent, table = learner.agent, learner.networks.value_table()
    if table is None:
        return learn
    from mdp_lab.exact.values import evaluate

    learner.config.refuse_ignored("an oracle critic needs no help with its scale", "normalise_rewards")
    mdp = task_of(agent).table(learner.config.gamma) if agent.model is None else agent.model.mdp

    def refresh() -> None:
        table.copy_(torch.tensor(evaluate(mdp, agent.probabilities()).v)[:, None])

    def learn_and_refresh(*arguments: object) -> int:
        updates = learn(*arguments)
        refresh()
        return updates

    refresh()
    return learn_and_refresh
