"""The on-policy agents. Each is a loop, the learner, and a choice of loss and schedule."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch

from deep.agent import Agent
from deep.configs import on_policy_configs as configs
from deep.experience.collectors import open_collector, task_of
from deep.learners.losses import clipped_loss
from deep.learners.value_learner import ValueLearner
from deep.networks.v_networks import fill_table
from deep.training.asynchronous_loops import Team, pooling_gradients, pooling_transitions
from deep.training.rounds import Loop, Run, Stateful, synchronous

Options = TypeVar("Options", bound=configs.OnPolicyConfig)


def reinforce(agent: Agent, seed: int) -> Run:
    """The baseline learns after it has served, so it cannot bias the gradient (Williams, 1992)."""
    config = _config(agent, configs.Reinforce)
    learner = ValueLearner(agent, critic_steps=0, per_episode=True, discount_visits=config.discount_visits)
    return _in_lockstep(learner, seed, config.episodes, rollout=None)


def batch_ac(agent: Agent, seed: int) -> Run:
    config = _config(agent, configs.BatchAC)
    learner = ValueLearner(
        agent, critic_steps=config.critic_steps, per_episode=True, discount_visits=config.discount_visits
    )
    return _in_lockstep(learner, seed, config.episodes, rollout=None)


def online_ac(agent: Agent, seed: int) -> Run:
    config = _config(agent, configs.OnlineAC)
    return _in_lockstep(ValueLearner(agent), seed, config.n_envs, rollout=1)


def a2c(agent: Agent, seed: int) -> Run:
    config = _config(agent, configs.A2C)
    return _in_lockstep(ValueLearner(agent, critic_steps=0), seed, config.n_envs, config.rollout)


def ppo(agent: Agent, seed: int) -> Run:
    config = _config(agent, configs.PPO)
    loss = partial(clipped_loss, clip=config.clip)
    learner = ValueLearner(
        agent, actor_loss=loss, critic_steps=0, epochs=config.epochs, minibatch=config.minibatch
    )
    return _in_lockstep(learner, seed, config.n_envs, config.rollout)


def async_ac(agent: Agent, seed: int) -> Run:
    config = _config(agent, configs.AsyncAC)
    learner = ValueLearner(agent)
    team = Team(learner, config.workers, config.n_envs, config.rollout)
    loop = pooling_transitions(team, seed, config.batch, _with_oracle(learner, learner.update))
    return _run(learner, loop, team, team.metrics)


def a3c(agent: Agent, seed: int) -> Run:
    """Mnih et al., 2016, with one optimiser for all the workers."""
    config = _config(agent, configs.A3C)
    learner = ValueLearner(agent, critic_steps=0)
    team = Team(learner, config.workers, config.n_envs, config.rollout)
    loop = pooling_gradients(team, seed, _with_oracle(learner, learner.apply))
    return _run(learner, loop, team, team.metrics)


def _in_lockstep(learner: ValueLearner, seed: int, n_envs: int, rollout: int | None) -> Run:
    agent, config = learner.agent, _config(learner.agent, configs.OnPolicyConfig)
    learn = _with_oracle(learner, learner.update)
    collector = open_collector(agent, n_envs, rollout, seed, config.workers)
    return _run(learner, synchronous(agent, collector, rollout, learn), collector, learner.metrics)


def _run(
    learner: ValueLearner, loop: Loop, collector: Stateful, metrics: Callable[[], dict[str, float]]
) -> Run:
    anneal = learner.anneal if _config(learner.agent, configs.OnPolicyConfig).anneal else None
    return Run(learner.agent, loop, {"learner": learner, "collector": collector}, metrics, anneal)


def _with_oracle(learner: ValueLearner, learn: Callable[..., int]) -> Callable[..., int]:
    """`learn`, which also keeps an oracle critic at the policy's exact values."""
    agent, table = learner.agent, learner.networks.critic
    if learner.config.critic != "oracle" or table is None:
        return learn
    from mdp_lab.envs.gym_tables import from_gym
    from mdp_lab.exact.values import evaluate

    learner.config.refuse_ignored("an oracle critic needs no help with its scale", "normalise_rewards")
    task = task_of(agent)
    mdp = task.mdp or from_gym(task.make(), gamma=learner.config.gamma)

    def refresh() -> None:
        fill_table(table, torch.tensor(evaluate(mdp, agent.probabilities()).v))

    def learn_and_refresh(*arguments: object) -> int:
        updates = learn(*arguments)
        refresh()
        return updates

    refresh()
    return learn_and_refresh


def _config(agent: Agent, kind: type[Options]) -> Options:
    assert isinstance(agent.config, kind)
    return agent.config
