"""What a check reads from a trained agent, whoever trained it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

from deep.agent import Agent
from deep.checking import replay_findings
from deep.checking.actor_scores import Actor
from deep.checking.remedies import own_remedies
from deep.configs.estimator_options import Unsaved
from deep.configs.group_configs import GRPO
from deep.configs.off_policy_configs import ReplayConfig
from deep.configs.on_policy_configs import ActorCriticConfig
from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.checking.aliasing import Views
from mdp_lab.checking.check_report import Findings
from mdp_lab.checking.critic import Target
from mdp_lab.checking.diagnosis import Remedies
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.policy_weights import PolicyWeights
from mdp_lab.checking.table_check import USUAL_LAM
from mdp_lab.estimators.descriptions import GAE, TD, Estimator
from mdp_lab.model.mdp import MDP

# "follow" is the policy whose value the critic estimates, which TD3's smoothing sets apart from "sample".
Mode: TypeAlias = Literal["sample", "greedy", "follow"]


class NoReference(ValueError):
    """Monte Carlo cannot give this figure."""


class Readout(ABC):
    """Observations and actions are the environment's own, and values are in its units of reward."""

    gamma: float
    is_q: bool
    should_equal: str
    has_critic = True
    reward_limit = np.inf  # The critic learned from rewards clipped to this size.

    @abstractmethod
    def tables(self, mdp: MDP) -> tuple[Floats, Floats | None]:
        """The policy [S, A], and the critic if there is one, at the model's observations."""

    def trained_with(self, estimator: Estimator | None, episodes: int | None) -> None:
        raise ValueError("estimator and episodes are for a pair of functions; an agent knows its own")

    @abstractmethod
    def learning(self) -> Learning: ...

    @abstractmethod
    def act(self, observations: Sequence[Any], mode: Mode, legal: Bools | None) -> tuple[list[Any], Floats]:
        """Actions, and the bonus that the critic counts as reward for each."""

    @abstractmethod
    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats | None:
        """V, or Q of these actions, [B]."""

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        """What the critic should equal, if not the policy's own V or Q."""
        return None

    def policy_weights(self, mdp: MDP) -> PolicyWeights | None:
        """None if the policy has no weights of its own to follow a gradient."""
        return None

    def reseed(self, seed: int) -> None:
        """Seed any generator that it acts by, other than the global ones."""
        return

    def table_findings(self, report: ExactReport) -> Findings | None:
        return None

    def sampled_findings(
        self, observations: Sequence[Any], weights: Floats, overestimation: float
    ) -> Findings | None:
        return None


class AgentReadout(Readout):
    """One of our agents. It acts by a generator of its own, so that training never notices."""

    def __init__(self, agent: Agent, seed: int = 0) -> None:
        self.agent, self.gamma = agent, agent.config.gamma
        self.generator = torch.Generator(agent.device).manual_seed(seed)
        self.is_q = not isinstance(agent.config, ActorCriticConfig)
        self.is_replay = isinstance(agent.config, ReplayConfig)
        self.should_equal = replay_findings.sampled_label(agent) if self.is_replay else "V"
        self.has_critic = not isinstance(agent.config, ActorCriticConfig) or agent.config.critic != "none"

    def tables(self, mdp: MDP) -> tuple[Floats, Floats | None]:
        policy = self.agent.probabilities(mdp)
        assert policy is not None  # A table has Discrete actions.
        return policy, self.agent.q_values(mdp) if self.is_q else self.agent.values(mdp)

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        return replay_findings.table_target(self.agent, mdp, policy) if self.is_replay else None

    def learning(self) -> Learning:
        config, remedies = self.agent.config, self._remedies
        if not isinstance(config, ActorCriticConfig):
            return Learning(TD(), TD(), remedies=remedies)
        estimator, target, caveat = config.advantage_estimator, config.target_estimator, None
        if self.is_replay:
            caveat = "the advantages and the gradient are those of fresh episodes, not of the buffer"
        for unsaved in (one for one in (estimator, target) if isinstance(one, Unsaved)):
            estimator = target = GAE(USUAL_LAM)
            caveat = f"the estimator {unsaved.name} is not saved with a run, so GAE stands in"
        episodes, steps, rollout = config.batch_episodes, config.batch_steps, config.cut_after
        group = config.group_estimator if isinstance(config, GRPO) else None
        return Learning(
            estimator,
            target,
            episodes,
            steps,
            rollout,
            remedies=remedies,
            caveat=caveat,
            group=group,
            entropy=config.entropy * (1 if config.normalise_advantages else self.agent.reward_scale),
            normalises=config.normalise_advantages,
        )

    @cached_property
    def _remedies(self) -> Remedies:
        agent = self.agent
        return own_remedies(agent.config, can_tabulate=agent.observations.discrete and agent.network is None)

    def policy_weights(self, mdp: MDP) -> Actor | None:
        if not (parameters := self.agent.actor_parameters()):
            return None
        # A table of probabilities may tell apart states that look alike.
        views = Views.of(mdp if self.agent.networks.policy_table() is None else mdp.with_observations(None))

        def log_policy(places: Ints) -> torch.Tensor:
            table = self.agent.log_probabilities(mdp, states=views.states[places])
            assert table is not None
            return table

        return Actor(log_policy, parameters, views)

    def reseed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    def table_findings(self, report: ExactReport) -> Findings | None:
        return replay_findings.table_findings(self.agent, report) if self.is_replay else None

    def act(self, observations: Sequence[Any], mode: Mode, legal: Bools | None) -> tuple[list[Any], Floats]:
        agent, encoded = self.agent, self.agent.encode(observations)
        if mode == "follow" and self.is_replay:
            actions, bonus = replay_findings.continuation(agent, encoded, self.generator, legal)
        else:
            actions = agent.choose(encoded, mode == "greedy", self.generator, legal)
            bonus = np.zeros(len(encoded))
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
