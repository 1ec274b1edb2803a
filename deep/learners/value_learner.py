"""Learn a policy and a V critic from a batch of experience."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from deep.agent import Agent
from deep.configs.on_policy_configs import ActorCriticConfig
from deep.experience.batches import Steps
from deep.learners.appraisal import appraise, log_probs_and_values
from deep.learners.estimates import Estimates
from deep.learners.learner import Learner, taped
from deep.learners.losses import ActorLoss, Figures, kl_estimate, score_loss, value_loss
from deep.learners.optimisers import SGD, Adam, Optimisers
from deep.networks.interface import Inputs
from deep.networks.v_networks import ActorCritic
from deep.tape.arguments import map_tensors, pieces
from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.scan_inputs import Experience
from mdp_lab.sampling.batch import Batch

ADAM_EPS = 1e-5
TINY = 1e-8
KL_SLACK = 1.5  # As in Spinning Up and stable-baselines3, so that a target tuned there means the same here.


class Samples(NamedTuple):
    """A batch as flat rows, with what the networks made of it before they were updated."""

    inputs: Inputs
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    targets: Tensor


class ValueLearner(Learner):
    """The defaults make it online actor-critic's learner.

    With `critic_steps`, the critic is fitted first, and the actor learns from the fitted critic's advantages.
    With none, both learn from one estimate. With `per_episode`, batches are whole episodes, and a loss is
    their mean of a sum over steps.
    """

    agent: Agent[ActorCritic]

    def __init__(
        self,
        config: ActorCriticConfig,
        agent: Agent[ActorCritic],
        *,
        actor_loss: ActorLoss = score_loss,
        critic_steps: int = 1,
        epochs: int = 1,
        minibatch: int | None = None,
        target_kl: float | None = None,
        actor_figures: Callable[[Tensor, Tensor, Tensor], Figures] | None = None,
        per_episode: bool = False,
        discount_visits: bool = False,
    ) -> None:
        self.config, self.agent, self.networks, self.actor_loss = config, agent, agent.networks, actor_loss
        self.epochs, self.minibatch = epochs, minibatch
        self.target_kl, self.actor_figures = target_kl, actor_figures
        self.per_episode, self.discount_visits = per_episode, discount_visits
        self.estimates = Estimates(config.advantage_estimator, config.target_estimator, config.gamma)
        self.trains_actor, self.trains_critic = not config.frozen, config.critic == "learned"
        self.critic_steps = critic_steps if self.trains_critic else 0
        self.optimisers = _optimisers(config, agent.networks)
        self._mean_length = torch.ones((), dtype=torch.float32, device=agent.device)
        self._latest: tuple[Samples, Floats] | None = None  # With the critic's values.

    def update(self, batch: Batch, behaviour: Floats | None = None) -> int:
        """Learn from [T] or [T, N] steps, and return how many updates the policy had (or a lone critic).

        `behaviour` holds the log probabilities with which the actions were chosen, if by another policy.
        """
        for _ in range(self.critic_steps):
            self._step_critic(*self._condensed(self.prepare(batch, behaviour)))
        if self.critic_steps and not self.trains_actor:
            return 1
        samples, updates = self.prepare(batch, behaviour), 0
        rows = len(samples.actions)
        size = min(self.minibatch or rows, rows)
        for _ in range(self.epochs):
            shuffled = samples if size == rows else self._shuffled(samples)
            if not self.target_kl:
                self._in_pieces(self._step, size, shuffled)
                updates += math.ceil(rows / size)
                continue
            for minibatch in map(self._condensed, pieces(shuffled, size)):
                if updates and self._kl(*minibatch) > KL_SLACK * self.target_kl:
                    return updates
                self._step(*minibatch)
                updates += 1
        return updates

    def prepare(self, batch: Batch, behaviour: Floats | None = None) -> Samples:
        """Estimate the advantages and the critic's targets."""
        batch = Steps.of(batch)
        inputs, actions, log_probs, values, next_values = appraise(
            self.agent, batch, self._log_probs_and_values
        )
        rewards = np.divide(batch.rewards, self.agent.reward_scale, dtype=np.float64)
        steps = Experience(rewards, values, next_values, batch.terminated, batch.cut)
        ratios = None if behaviour is None else np.exp(_as_steps(log_probs, batch) - behaviour)
        advantages, targets = self.estimates(steps, ratios)
        if self.config.normalise_advantages and advantages.size > 1:  # A lone one would become 0.
            advantages = (advantages - advantages.mean()) / (advantages.std() + TINY)
        if self.per_episode:
            times = _times_in_episode(batch)
            self._mean_length.fill_(len(times) / np.count_nonzero(times == 0))
            advantages = advantages * self.config.gamma**times if self.discount_visits else advantages
        estimates = (self.agent.tensor(part.ravel().astype(np.float32)) for part in (advantages, targets))
        samples = Samples(inputs, actions, log_probs, *estimates)
        self._latest = samples, values.ravel()
        return samples

    @torch.enable_grad()
    def losses(self, samples: Samples, actor: bool, critic: bool) -> dict[str, Tensor]:
        """What each optimiser descends."""
        head, config = self.networks.head, self.config
        outputs, values = self.networks(samples.inputs)
        losses = {}
        if actor:
            log_probs = head.log_prob(outputs, samples.actions)
            losses["actor"] = self.actor_loss(log_probs, samples.log_probs, samples.advantages)
            if config.entropy:
                losses["actor"] = losses["actor"] - config.entropy * head.entropy(outputs).mean()
        if critic:
            loss = value_loss(values, samples.targets)
            losses["critic"] = config.critic_weight * loss if config.shared else loss
        if config.shared:
            losses = {"shared": reduce(torch.add, losses.values())}
        if self.per_episode:  # Dividing by the steps would bias the gradient, as their number is random.
            losses = {role: loss * self._mean_length for role, loss in losses.items()}
        return losses

    @taped
    def _step_critic(self, *rows: Any) -> None:
        self.apply(self.optimisers.gradients(self.losses(Samples(*rows), actor=False, critic=True)))

    @taped
    def _step(self, *rows: Any) -> None:
        critic = self.trains_critic and not self.critic_steps
        self.apply(self.optimisers.gradients(self.losses(Samples(*rows), self.trains_actor, critic)))

    @taped
    @torch.no_grad()
    def _kl(self, inputs: Inputs, actions: Tensor, old_log_probs: Tensor, *_: Tensor) -> Tensor:
        outputs = self.networks.policy_outputs(inputs)
        return kl_estimate(self.networks.head.log_prob(outputs, actions), old_log_probs)

    @taped
    def _gradients(self, *rows: Any) -> dict[str, Tensor]:
        return self.optimisers.gradients(self.losses(Samples(*rows), self.trains_actor, self.trains_critic))

    def gradients(self, batch: Batch, behaviour: Floats | None = None) -> dict[str, Tensor]:
        """The gradients of the losses over a whole batch, at the present weights, which do not change."""
        return {role: flat.clone() for role, flat in self._gradients(*self.prepare(batch, behaviour)).items()}

    def log_probs(self, batch: Batch) -> Floats:
        """log pi(a | s) of each step, as `behaviour` wants it."""
        appraisal = appraise(self.agent, Steps.of(batch), self._log_probs_and_values)
        return _as_steps(appraisal.log_probs, batch).copy()

    @taped
    @torch.no_grad()
    def _policy_figures(self, *rows: Any) -> Figures:
        inputs, actions, old_log_probs, advantages, _ = rows
        head, outputs = self.networks.head, self.networks.policy_outputs(inputs)
        log_probs = head.log_prob(outputs, actions)
        figures = {"entropy": head.entropy(outputs).mean(), "kl": kl_estimate(log_probs, old_log_probs)}
        if self.actor_figures:
            figures |= self.actor_figures(log_probs, old_log_probs, advantages)
        return figures

    def metrics(self) -> dict[str, float]:
        """The critic's figures are from before it learned from the batch."""
        if self._latest is None:
            return {}
        samples, values = self._latest
        metrics = {name: float(one) for name, one in self._policy_figures(*self._condensed(samples)).items()}
        if self.config.critic != "none":
            targets = samples.targets.numpy(force=True)
            errors = targets - values
            metrics["critic_loss"] = float(np.mean(errors**2)) / 2 * self.agent.reward_scale**2
            if (spread := float(targets.var())) > 0:
                metrics["explained_variance"] = 1 - float(errors.var()) / spread
        return metrics

    def tensors(self) -> list[Tensor]:
        return [*super().tensors(), self._mean_length]

    def state_dict(self) -> dict[str, Any]:
        return self.optimisers.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimisers.load_state_dict(state)

    def _shuffled(self, samples: Samples) -> Samples:
        order = torch.randperm(len(samples.actions), generator=self.agent.generator, device=self.agent.device)
        return Samples(*[map_tensors(lambda rows: rows.index_select(0, order), part) for part in samples])

    @taped
    def _log_probs_and_values(self, both: Inputs, actions: Tensor) -> tuple[Tensor, Tensor]:
        return log_probs_and_values(self.networks, both, actions)


def _optimisers(config: ActorCriticConfig, networks: ActorCritic) -> Optimisers:
    groups = {}
    if not config.frozen:
        groups["shared" if config.shared else "actor"] = networks.actor_parameters(), config.rate("actor")
    if config.critic == "learned" and networks.critic is not None:
        groups["critic"] = list(networks.critic.parameters()), config.rate("critic")
    return Optimisers(
        (role, SGD(*group, max_norm=config.max_norm))
        if config.optimiser == "sgd"
        else (role, Adam(*group, eps=ADAM_EPS, max_norm=config.max_norm))
        for role, group in groups.items()
    )


def _as_steps(rows: Tensor, batch: Batch) -> Floats:
    return rows.numpy(force=True).reshape(batch.rewards.shape)


def _times_in_episode(episodes: Batch) -> Ints:
    ends = np.flatnonzero(episodes.terminated | episodes.truncated) + 1
    lengths = np.diff(ends, prepend=0)
    return np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
