"""Learn a policy and a V critic from a batch of experience."""

import math
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from deep.configs.on_policy_configs import ActorCriticConfig
from deep.learners.losses import ActorLoss, score_loss, value_loss
from deep.learners.optimisers import SGD, Adam
from deep.networks.v_networks import ActorCritic
from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.descriptions import Estimator, VTrace, clip
from mdp_lab.estimators.scan import estimate
from mdp_lab.sampling.batch import Batch

if TYPE_CHECKING:
    from deep.agent import Agent

Gradients: TypeAlias = dict[str, Tensor]  # One flat gradient for each optimiser that is to step.

ADAM_EPS = 1e-5
TINY = 1e-8
FEW_STEPS = 50_000  # Scanning so many in plain Python takes less time than loading the compiled scan.


class Samples(NamedTuple):
    """A batch as flat rows, with what the networks made of it before they were updated."""

    inputs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    targets: Tensor


class ValueLearner:
    """The defaults make it online actor-critic's learner.

    With `critic_steps`, the critic is fitted first, and the actor learns from the fitted critic's advantages.
    With none, both learn from one estimate. With `per_episode`, batches are whole episodes, and a loss is
    their mean of a sum over steps.
    """

    def __init__(
        self,
        agent: "Agent",
        *,
        actor_loss: ActorLoss = score_loss,
        critic_steps: int = 1,
        epochs: int = 1,
        minibatch: int | None = None,
        per_episode: bool = False,
        discount_visits: bool = False,
    ) -> None:
        config, networks = agent.config, agent.networks
        assert isinstance(config, ActorCriticConfig)
        assert isinstance(networks, ActorCritic)
        self.agent, self.config, self.networks, self.actor_loss = agent, config, networks, actor_loss
        self.epochs, self.minibatch = epochs, minibatch
        self.per_episode, self.discount_visits = per_episode, discount_visits
        self.advantage, self.target = config.advantage_estimator, config.target_estimator
        self._one_estimate = self.target == self.advantage and type(self.target).target is Estimator.target
        self._mean_length = torch.ones((), dtype=torch.float32, device=agent.device)
        self.roles = tuple(role for role in ("actor", "critic") if getattr(config, role) == "learned")
        self.critic_steps = critic_steps if "critic" in self.roles else 0
        self.rates = {"actor": config.lr, "critic": config.critic_rate, "shared": config.lr}
        self.optimisers = {
            name: self._optimiser(name) for name in (("shared",) if config.shared else self.roles)
        }
        last_roles = tuple(role for role in self.roles if role == "actor" or not self.critic_steps)
        self._evaluate = agent.taped(self._log_probs_and_values)
        self._gradients = agent.taped(partial(self._flat_gradients, self.roles))
        self._fit_critic = agent.taped(partial(self._descend, ("critic",)))
        self._improve = agent.taped(partial(self._descend, last_roles)) if last_roles else None
        self._scanned = 0
        self._latest: tuple[Samples, Floats] | None = None

    def update(self, batch: Batch, behaviour: Floats | None = None) -> int:
        """Learn from [T] or [T, N] steps, and return how many updates the policy had (or a lone critic).

        `behaviour` holds the log probabilities with which the actions were chosen, if by another policy.
        """
        for _ in range(self.critic_steps):
            self._fit_critic(*self.prepare(batch, behaviour))
        if self._improve is None:
            return 1
        samples = self.prepare(batch, behaviour)
        rows = len(samples.actions)
        size = min(self.minibatch or rows, rows)
        for _ in range(self.epochs):
            if size == rows:
                self._improve(*samples)
                continue
            order = torch.randperm(rows, generator=self.agent.generator, device=self.agent.device)
            for minibatch in zip(*(part.index_select(0, order).split(size) for part in samples), strict=True):
                self._improve(*minibatch)
        return self.epochs * math.ceil(rows / size)

    def gradients(self, batch: Batch, behaviour: Floats | None = None) -> Gradients:
        """The gradients of the losses over a whole batch, at the present weights, which do not change."""
        gradients: Gradients = self._gradients(*self.prepare(batch, behaviour))
        return {name: gradient.clone() for name, gradient in gradients.items()}

    def apply(self, gradients: Gradients) -> int:
        """Make one update."""
        for name, gradient in gradients.items():
            self.optimisers[name].apply(gradient)
        return 1

    def log_probs(self, batch: Batch) -> Floats:
        """log pi(a | s) of each step, as `behaviour` wants it."""
        return self._evaluated(batch)[2].numpy(force=True).reshape(batch.rewards.shape).copy()

    def prepare(self, batch: Batch, behaviour: Floats | None = None) -> Samples:
        """Estimate the advantages and the critic's targets."""
        agent, shape, gamma = self.agent, batch.rewards.shape, self.config.gamma
        inputs, actions, log_probs, both = self._evaluated(batch)
        values, next_values = both.numpy(force=True).astype(np.float64).reshape(2, *shape)
        if not math.isfinite(both.sum()):
            raise agent.diverged("the critic")
        rewards = np.divide(batch.rewards, agent.reward_scale, dtype=np.float64)
        ratios = None if behaviour is None else np.exp(log_probs.numpy(force=True).reshape(shape) - behaviour)
        steps = rewards, values, next_values, batch.terminated, batch.truncated, gamma, ratios
        self._scanned += rewards.size
        scan = partial(estimate, compiled=self._scanned > FEW_STEPS)
        advantages = scan(self.advantage, *steps)
        targets = values + advantages if self._one_estimate else scan(self.target, *steps, target=True)
        if isinstance(self.advantage, VTrace):  # Its estimate leaves out the first step's ratio.
            advantages = advantages * clip(1.0 if ratios is None else ratios, self.advantage.rho_max)
        if self.config.normalise_advantages and advantages.size > 1:  # A lone one would become 0.
            advantages = (advantages - advantages.mean()) / (advantages.std() + TINY)
        if self.per_episode:
            times = _times_in_episode(batch)
            self._mean_length.fill_(len(times) / np.count_nonzero(times == 0))
            advantages = advantages * gamma**times if self.discount_visits else advantages
        estimates = (agent.tensor(part.ravel().astype(np.float32)) for part in (advantages, targets))
        samples = Samples(inputs, actions, log_probs, *estimates)
        self._latest = samples, values.ravel()
        return samples

    def anneal(self, remaining: float) -> None:
        for name, optimiser in self.optimisers.items():
            optimiser.set_lr(self.rates[name] * remaining)

    @torch.no_grad()
    def metrics(self) -> dict[str, float]:
        """About the latest batch. The critic's figures are from before it learned from that batch."""
        if self._latest is None:
            return {}
        samples, values = self._latest
        outputs = self.networks.policy_outputs(samples.inputs)
        change = self.networks.head.log_prob(outputs, samples.actions) - samples.log_probs
        metrics = {
            "entropy": float(self.networks.head.entropy(outputs).mean()),
            "kl": float((change.expm1() - change).mean()),
        }
        if self.config.critic != "none":
            targets = samples.targets.numpy(force=True)
            errors = targets - values
            metrics["critic_loss"] = float(np.mean(errors**2)) / 2 * self.agent.reward_scale**2
            if (spread := float(targets.var())) > 0:
                metrics["explained_variance"] = 1 - float(errors.var()) / spread
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {name: optimiser.state_dict() for name, optimiser in self.optimisers.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state[name])

    def _optimiser(self, name: str) -> SGD:
        critic = self.networks.critic
        parameters = critic.parameters() if name == "critic" and critic else self.networks.actor_parameters()
        if self.config.optimiser == "sgd":
            return SGD(parameters, self.rates[name], max_norm=self.config.max_norm)
        return Adam(parameters, self.rates[name], eps=ADAM_EPS, max_norm=self.config.max_norm)

    def _evaluated(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The inputs, the actions, their log probabilities, and the values before and after each step."""
        agent = self.agent
        both = np.concatenate((batch.observations, batch.next_observations))
        inputs = agent.inputs(both.reshape(-1, *agent.observations.shape))
        actions = agent.tensor(batch.actions.reshape(-1, *agent.actions.shape))
        log_probs, values = self._evaluate(inputs, actions)
        return inputs[: len(actions)], actions, log_probs, values

    @torch.no_grad()
    def _log_probs_and_values(self, inputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        outputs, values = self.networks.policy_outputs(inputs[: len(actions)]), self.networks.value(inputs)
        values = outputs.new_zeros(len(inputs)) if values is None else values
        return self.networks.head.log_prob(outputs, actions), values

    @torch.enable_grad()
    def _flat_gradients(self, roles: tuple[str, ...], *rows: Tensor) -> Gradients:
        samples, head, config = Samples(*rows), self.networks.head, self.config
        outputs, values = self.networks(samples.inputs)
        losses = {}
        if "actor" in roles:
            log_probs = head.log_prob(outputs, samples.actions)
            losses["actor"] = self.actor_loss(log_probs, samples.log_probs, samples.advantages)
            if config.entropy:
                losses["actor"] = losses["actor"] - config.entropy * head.entropy(outputs).mean()
        if "critic" in roles:
            loss = value_loss(values, samples.targets)
            losses["critic"] = config.critic_weight * loss if config.shared else loss
        if config.shared:
            losses = {"shared": reduce(torch.add, losses.values())}
        if self.per_episode:  # Dividing by the steps would bias the gradient, as their number is random.
            losses = {name: loss * self._mean_length for name, loss in losses.items()}
        return {name: self.optimisers[name].gradient(loss) for name, loss in losses.items()}

    def _descend(self, roles: tuple[str, ...], *rows: Tensor) -> None:
        self.apply(self._flat_gradients(roles, *rows))


def _times_in_episode(episodes: Batch) -> Ints:
    ends = np.flatnonzero(episodes.terminated | episodes.truncated) + 1
    lengths = np.diff(ends, prepend=0)
    return np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
