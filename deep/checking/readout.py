"""What a check reads from a trained agent, whoever trained it."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import torch

from deep.agent import Agent
from deep.checking import replay_findings
from deep.checking.actor_scores import Actor
from deep.configs.estimator_options import Unsaved
from deep.configs.off_policy_configs import ReplayConfig
from deep.configs.on_policy_configs import ActorCriticConfig
from mdp_lab.arrays import Floats, Ints
from mdp_lab.checking.check_report import Findings
from mdp_lab.checking.critic import Target
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.table_check import USUAL_LAM
from mdp_lab.estimators.descriptions import GAE, TD
from mdp_lab.model.mdp import MDP

# "follow" is the policy whose value the critic estimates, which TD3's smoothing sets apart from "sample".
Mode: TypeAlias = Literal["sample", "greedy", "follow"]


class Readout(Protocol):
    """Observations and actions are the environment's own, and values are in its units of reward."""

    gamma: float
    reward_limit: float  # The critic learned from rewards clipped to this size.
    has_critic: bool
    is_q: bool
    should_equal: str

    def tables(self) -> tuple[Floats, Floats | None]:
        """The policy [S, A], and the critic if there is one."""

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        """What the critic should equal, if not the policy's own V or Q."""

    def learning(self) -> Learning: ...

    def actor(self) -> Actor | None:
        """None if the policy has no weights of its own to follow a gradient."""

    def table_findings(self, report: ExactReport) -> Findings | None: ...

    def act(self, observations: Sequence[Any], mode: Mode) -> tuple[list[Any], Floats]:
        """Actions, and the bonus that the critic counts as reward for each."""

    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats | None:
        """V, or Q of these actions, [B]."""

    def sampled_findings(
        self, observations: Sequence[Any], weights: Floats, overestimation: float
    ) -> Findings | None: ...


class AgentReadout:
    """One of our agents. It acts by a generator of its own, so that training never notices."""

    def __init__(self, agent: Agent, seed: int = 0) -> None:
        self.agent, self.gamma = agent, agent.config.gamma
        self.generator = torch.Generator(agent.device).manual_seed(seed)
        self.is_q = not isinstance(agent.config, ActorCriticConfig)
        self.is_replay = isinstance(agent.config, ReplayConfig)
        self.should_equal = replay_findings.sampled_label(agent) if self.is_replay else "V"
        self.reward_limit = np.inf
        blank = np.zeros((1, *agent.observations.shape), agent.observations.dtype)
        self.has_critic = self.is_q or agent.values(blank) is not None

    def tables(self) -> tuple[Floats, Floats | None]:
        policy = self.agent.probabilities()
        assert policy is not None  # A table has Discrete actions.
        return policy, self.agent.q_values() if self.is_q else self.agent.values()

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        return replay_findings.table_target(self.agent, mdp, policy) if self.is_replay else None

    def learning(self) -> Learning:
        config = self.agent.config
        if not isinstance(config, ActorCriticConfig):
            return Learning(TD(), TD())
        estimator, target, caveat = config.advantage_estimator, config.target_estimator, None
        if self.is_replay:
            caveat = "the advantages and the gradient are those of fresh episodes, not of the buffer"
        for unsaved in (one for one in (estimator, target) if isinstance(one, Unsaved)):
            estimator = target = GAE(USUAL_LAM)
            caveat = f"the estimator {unsaved.name} is not saved with a run, so GAE stands in"
        episodes, steps, rollout = config.batch_episodes, config.batch_steps, config.cut_after
        return Learning(
            estimator, target, caveat=caveat, episodes=episodes, batch_steps=steps, rollout=rollout
        )

    def actor(self) -> Actor | None:
        agent, parameters = self.agent, self.agent.actor_parameters()
        if not (parameters and agent.observations.discrete and agent.actions.discrete):
            return None

        def log_policy(states: Ints) -> torch.Tensor:
            table = agent.log_probabilities(states)
            assert table is not None
            return table

        return Actor(log_policy, parameters, agent.observations.size, agent.actions.size)

    def table_findings(self, report: ExactReport) -> Findings | None:
        return replay_findings.table_findings(self.agent, report) if self.is_replay else None

    def act(self, observations: Sequence[Any], mode: Mode) -> tuple[list[Any], Floats]:
        agent, encoded = self.agent, self.agent.encode(observations)
        if mode == "follow" and self.is_replay:
            actions, bonus = replay_findings.continuation(agent, encoded, self.generator)
        else:
            actions, bonus = agent.choose(encoded, mode == "greedy", self.generator), np.zeros(len(encoded))
        return agent.actions.decode(actions), bonus

    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats | None:
        agent, encoded = self.agent, self.agent.encode(observations)
        if not self.is_q:
            return agent.values(encoded)
        if not agent.actions.discrete:
            return agent.q_values(encoded, agent.actions.encode(actions))
        table = agent.q_values(encoded)
        return None if table is None else table[np.arange(len(table)), agent.actions.encode(actions)]

    def sampled_findings(
        self, observations: Sequence[Any], weights: Floats, overestimation: float
    ) -> Findings | None:
        if not self.is_replay:
            return None
        return replay_findings.sampled_findings(
            self.agent, self.agent.encode(observations), weights, overestimation
        )
