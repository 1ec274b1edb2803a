"""The replay agents. Each is a rule for the next value, an actor's loss, and a way to explore."""

import math
from functools import partial
from typing import Any

from deep.agent import Agent
from deep.experience.collectors import Collector
from deep.experience.replay_buffer import ReplayBuffer
from deep.learners import q_losses, targets
from deep.learners.q_learner import QLearner
from deep.learners.value_learner import ValueLearner
from deep.training.replay_loop import Explore, Learn, Replay, epsilon_greedy, on_policy, replaying, with_noise
from deep.training.rounds import Run, Stateful
from mdp_lab.arrays import Ints

DISCRETE_ENTROPY_SHARE = 0.25


def naive_replay_ac(agent: Agent, seed: int) -> Run:
    """The online learner takes the replayed steps for one step of many environments. That is the mistake."""
    learner = ValueLearner(agent)
    return _run(learner, seed, lambda buffer, rows: learner.update(buffer.steps(rows[None])))


def q_ac(agent: Agent, seed: int) -> Run:
    config: Any = agent.config
    next_value = targets.expected if config.next_action == "expected" else targets.sampled
    return _q_run(QLearner(agent, next_value, partial(q_losses.score, baseline=config.baseline)), seed)


def reparam_ac(agent: Agent, seed: int) -> Run:
    return _q_run(QLearner(agent, targets.sampled, q_losses.pathwise), seed)


def dqn(agent: Agent, seed: int) -> Run:
    config: Any = agent.config
    learner = QLearner(
        agent, targets.double_greedy if config.double else targets.greedy, period=config.target_every
    )
    return _q_run(learner, seed, partial(epsilon_greedy, epsilon=config.epsilon, over=config.explore_steps))


def ddpg(agent: Agent, seed: int) -> Run:
    config: Any = agent.config
    learner = QLearner(agent, targets.deterministic, q_losses.pathwise)
    return _q_run(learner, seed, partial(with_noise, std=config.noise))


def td3(agent: Agent, seed: int) -> Run:
    config: Any = agent.config
    next_value = partial(targets.smoothed, std=config.smoothing, limit=config.smoothing_limit)
    learner = QLearner(agent, next_value, q_losses.pathwise, period=config.delay)
    return _q_run(learner, seed, partial(with_noise, std=config.noise))


def sac(agent: Agent, seed: int) -> Run:
    actor_loss = partial(q_losses.pathwise_with_entropy, target=_target_entropy(agent))
    return _q_run(QLearner(agent, targets.soft, actor_loss), seed)


def _target_entropy(agent: Agent) -> float:
    """A target that no policy can reach would drive the temperature to 0 or to infinity."""
    config: Any = agent.config
    networks: Any = agent.networks
    if agent.actions.discrete:
        n = agent.actions.size
        low, high, usual = 0.0, math.log(n), DISCRETE_ENTROPY_SHARE * math.log(n)
    else:
        n, scale = len(networks.head.free), networks.head.log_scale
        low, high, usual = -math.inf, math.inf if config.linear else scale + n * math.log(2), scale - n
    if config.target_entropy is None:
        return usual
    if not low < config.target_entropy < high:
        raise ValueError(
            f"target_entropy must be between {low:.4g} and {high:.4g} on {agent.actions.space}, "
            f"got {config.target_entropy}"
        )
    return float(config.target_entropy)


def _q_run(learner: QLearner, seed: int, explore: Explore = on_policy) -> Run:
    def learn(buffer: ReplayBuffer, rows: Ints) -> None:
        learner.update(buffer.transitions(rows, learner.config.gamma, learner.config.n_step))

    return _run(learner, seed, learn, explore)


def _run(learner: QLearner | ValueLearner, seed: int, learn: Learn, explore: Explore = on_policy) -> Run:
    agent = learner.agent
    replay, collector = Replay(agent, seed, learn), Collector(agent, 1, seed)
    parts: dict[str, Stateful] = {"learner": learner, "replay": replay, "collector": collector}
    anneal = learner.anneal if replay.config.anneal else None
    return Run(agent, replaying(replay, collector, explore), parts, learner.metrics, anneal)
