"""Learn Q from replayed transitions, and a policy from Q."""

import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from deep.agent import Agent
from deep.configs.off_policy_configs import QConfig
from deep.experience.replay_buffer import Transitions
from deep.learners.losses import value_loss
from deep.learners.optimisers import Adam, flatten
from deep.learners.q_losses import QActorLoss
from deep.learners.targets import NextValue, soft_value
from deep.networks.q_heads import Unsquashed
from deep.networks.q_networks import Critics, trainable

Gradients = dict[str, Tensor]  # One flat gradient for each optimiser that is to step.


class QLearner:
    """Each critic regresses on r + discount * next_value(s'), and the actor descends `actor_loss`.

    The actor and the slow copies of the networks move in every `period`-th update. An update's gradients
    are all taken at the same weights. The loss is squared, not Huber's, whose minimum is not the mean.
    """

    def __init__(
        self, agent: Agent, next_value: NextValue, actor_loss: QActorLoss | None = None, period: int = 1
    ) -> None:
        config, networks = agent.config, agent.networks
        assert isinstance(config, QConfig)
        assert isinstance(networks, Critics)
        self.agent, self.config, self.networks = agent, config, networks
        self.next_value, self.period = next_value, period
        self.actor_loss = actor_loss if getattr(config, "actor", None) == "learned" else None
        self.slow = copy.deepcopy(networks)
        self.rates = {"critic": getattr(config, "critic_lr", None) or config.lr, "actor": config.lr}
        roles = ("critic",) if self.actor_loss is None else ("critic", "actor")
        self.optimisers = {
            role: Adam(_parameters(networks, role), self.rates[role], max_norm=config.max_norm)
            for role in roles
        }
        self.slow_weights = {role: flatten(_parameters(self.slow, role)) for role in roles}
        self.updates = 0
        self._update_critic = agent.taped(partial(self._descend, False))
        self._update_all = agent.taped(partial(self._descend, True))
        self._latest: Transitions | None = None

    def update(self, transitions: Transitions) -> None:
        self.updates += 1
        self._latest = transitions
        (self._update_critic if self.updates % self.period else self._update_all)(*self._tensors(transitions))

    def gradients(self, transitions: Transitions) -> Gradients:
        """The gradients of the losses at the present weights, which do not change."""
        return self._gradients(True, *self._tensors(transitions))

    def apply(self, gradients: Gradients) -> None:
        for role, gradient in gradients.items():
            self.optimisers[role].apply(gradient)
        if isinstance(head := getattr(self.networks, "head", None), Unsquashed):
            head.keep_noise()

    def anneal(self, remaining: float) -> None:
        for role, optimiser in self.optimisers.items():
            optimiser.set_lr(self.rates[role] * remaining)

    @torch.no_grad()
    def metrics(self) -> dict[str, float]:
        """About the latest batch, in the environment's units of reward."""
        if self._latest is None:
            return {}
        x, actions, *outcomes = self._tensors(self._latest)
        networks: Any = self.networks
        generator, scale = torch.Generator(self.agent.device).manual_seed(0), self.agent.reward_scale
        q = networks.q(x, actions)
        metrics = {
            "q": q.mean() * scale,
            "critic_loss": value_loss(q, self._targets(generator, *outcomes)) * scale**2,
        }
        if getattr(networks, "log_temperature", None) is not None:
            metrics["temperature"] = networks.log_temperature.exp() * scale
            metrics["entropy"] = -soft_value(networks, networks, x, generator)[1].mean()
        return {name: float(value) for name, value in metrics.items()}

    def state_dict(self) -> dict[str, Any]:
        optimisers = {role: optimiser.state_dict() for role, optimiser in self.optimisers.items()}
        return {"optimisers": optimisers, "slow": dict(self.slow.state_dict()), "updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for role, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state["optimisers"][role])
        self.slow.load_state_dict(state["slow"])
        self.updates = state["updates"]

    def _tensors(self, transitions: Transitions) -> tuple[Tensor, ...]:
        agent = self.agent
        return (
            agent.inputs(transitions.observations),
            agent.tensor(transitions.actions),
            agent.tensor(np.divide(transitions.rewards, agent.reward_scale, dtype=np.float32)),
            agent.inputs(transitions.next_observations),
            agent.tensor(transitions.discounts.astype(np.float32)),
        )

    @torch.no_grad()
    def _targets(
        self, generator: torch.Generator, rewards: Tensor, next_x: Tensor, discounts: Tensor
    ) -> Tensor:
        return torch.addcmul(rewards, discounts, self.next_value(self.networks, self.slow, next_x, generator))

    @torch.enable_grad()
    def _gradients(self, with_actor: bool, x: Tensor, actions: Tensor, *outcomes: Tensor) -> Gradients:
        generator = self.agent.generator
        targets = self._targets(generator, *outcomes)
        losses = [value_loss(q, targets) for q in self.networks.each_q(x, actions)]
        gradients = {"critic": self.optimisers["critic"].gradient(torch.stack(losses).sum())}
        if with_actor and self.actor_loss is not None:
            gradients["actor"] = self.optimisers["actor"].gradient(
                self.actor_loss(self.networks, x, generator)
            )
        return gradients

    def _descend(self, everything: bool, *tensors: Tensor) -> None:
        self.apply(self._gradients(everything, *tensors))
        if everything:
            for role, slow in self.slow_weights.items():
                slow.lerp_(self.optimisers[role].weights, self.config.tau)


def _parameters(networks: Critics, role: str) -> list[nn.Parameter]:
    """All that is not a critic's, the temperature included, learns from the actor's loss."""
    critics = trainable(networks.critics)
    if role == "critic":
        return critics
    return [
        parameter for parameter in trainable(networks) if all(parameter is not other for other in critics)
    ]
