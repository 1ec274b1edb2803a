"""The replay agents. Each is a rule for the next value, an actor's loss, and a way to explore."""

from functools import partial
from typing import TypeAlias

from deep.agent import Agent
from deep.configs import off_policy_configs as configs
from deep.experience.collector_choice import open_stepper
from deep.experience.replay_buffer import ReplayBuffer
from deep.learners import q_losses, targets
from deep.learners.learner import Learner
from deep.learners.q_learner import QLearner
from deep.learners.targets import Q
from deep.learners.value_learner import ValueLearner
from deep.networks.q_networks import ActorAndCritics, Critics, SoftActorAndCritics
from deep.networks.v_networks import ActorCritic
from deep.training.replay_loop import Explore, Learn, Replay, epsilon_greedy, on_policy, replaying, with_noise
from deep.training.rounds import Run
from mdp_lab.arrays import Ints

QAgent: TypeAlias = Agent[ActorAndCritics]


def naive_replay_ac(config: configs.NaiveReplayAC, agent: Agent[ActorCritic]) -> Run:
    """The online learner takes the replayed steps for one step of many environments. That is the mistake."""
    learner = ValueLearner(config, agent)

    def learn(buffer: ReplayBuffer, batches: Ints) -> None:
        for rows in batches:
            learner.update(buffer.steps(rows[None]))

    return _run(config, learner, learn)


def q_ac(config: configs.QAC, agent: QAgent) -> Run:
    next_value = targets.expected if config.next_action == "expected" else targets.sampled
    return _q_run(QLearner(config, agent, next_value, partial(q_losses.score, baseline=config.baseline)))


def reparam_ac(config: configs.ReparamAC, agent: QAgent) -> Run:
    return _q_run(QLearner(config, agent, targets.sampled, q_losses.pathwise))


def dqn(config: configs.DQN, agent: Agent[Critics]) -> Run:
    next_value = targets.double_greedy if config.double else targets.greedy
    learner = QLearner(config, agent, next_value, period=config.target_every)
    return _q_run(learner, partial(epsilon_greedy, epsilon=config.epsilon, over=config.explore_steps))


def ddpg(config: configs.DDPG, agent: QAgent) -> Run:
    learner = QLearner(config, agent, targets.deterministic, q_losses.pathwise)
    return _q_run(learner, partial(with_noise, std=config.noise))


def td3(config: configs.TD3, agent: QAgent) -> Run:
    next_value = partial(targets.smoothed, std=config.smoothing, limit=config.smoothing_limit)
    learner = QLearner(config, agent, next_value, q_losses.pathwise, period=config.delay)
    return _q_run(learner, partial(with_noise, std=config.noise))


def sac(config: configs.SAC, agent: Agent[SoftActorAndCritics]) -> Run:
    low, high, usual = agent.networks.head.entropies
    target = config.target_entropy
    # Any other would drive the temperature to 0 or to infinity.
    if target is not None and target != usual and not low < target < high:
        raise ValueError(
            f"target_entropy must be between {low:.4g} and {high:.4g} on {agent.actions.space}, got {target}"
        )
    return _q_run(QLearner(config, agent, targets.soft, partial(q_losses.soft, target=target)))


def _q_run(learner: QLearner[Q], explore: Explore = on_policy) -> Run:
    config = learner.config

    def learn(buffer: ReplayBuffer, batches: Ints) -> None:
        learner.update(buffer.transitions(batches.ravel(), config.gamma, config.n_step), len(batches))

    return _run(config, learner, learn, explore)


def _run(config: configs.ReplayConfig, learner: Learner, learn: Learn, explore: Explore = on_policy) -> Run:
    agent = learner.agent
    replay, collector = Replay(config, agent, learn), open_stepper(agent, 1, agent.seed)
    loop = replaying(replay, collector, explore)
    return Run(learner, loop, pace=replay.pace, replay=replay, collector=collector)
