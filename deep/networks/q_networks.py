"""One or two Q critics, and the actor, if there is one."""

import math
from functools import partial, reduce
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from deep.configs.off_policy_configs import SAC, QActorConfig, QConfig
from deep.envs.spaces import Actions, Observations
from deep.networks.heads import Categorical, Deterministic, Gaussian, Greedy, Head, Squashed
from deep.networks.interface import Networks, require_finite_spaces, trainable
from deep.networks.perceptrons import MLP, NetworkFactory, build
from deep.networks.shortcuts import minimum


class Critics(Networks):
    """Q critics alone, whose policy is greedy. For Discrete actions, a critic has one output per action."""

    def __init__(
        self,
        config: QConfig,
        observations: Observations,
        actions: Actions,
        generator: torch.Generator,
        network: NetworkFactory | None = None,
    ) -> None:
        super().__init__()
        config.require_space(actions.space, actions.discrete, actions.bounded)
        self.observations, self.discrete = observations, actions.discrete
        self._build = partial(
            build,
            network,
            hidden=config.hidden,
            generator=generator,
            activation=torch.relu,
            device=config.device,
        )
        inputs, outputs = (
            (observations.size, actions.size) if self.discrete else (observations.size + actions.size, 1)
        )
        indexed = observations.discrete and self.discrete
        self.critics = nn.ModuleList(
            self._build(inputs, outputs=outputs, discrete=indexed) for _ in range(config.critics)
        )
        self.head = Greedy(outputs)

    def each_q(self, x: Tensor, actions: Tensor | None = None) -> list[Tensor]:
        """Every critic's values: [B] at the given actions, or [B, A] for all Discrete ones."""
        if self.discrete:
            tables = [critic(x) for critic in self.critics]
            return tables if actions is None else [at(table, actions) for table in tables]
        if actions is None:
            raise ValueError("a critic of Box actions needs the actions at which to read it")
        if self.observations.discrete:
            x = (x[:, None] == torch.arange(self.observations.size, device=x.device)).float()
        both = torch.cat([x, actions], 1)
        return [critic(both).squeeze(1) for critic in self.critics]

    def least_q(self, x: Tensor, actions: Tensor | None = None) -> Tensor:
        """With two critics, the lower: an error then has to be made twice to be built on."""
        return reduce(minimum, self.each_q(x, actions))

    def q(self, x: Tensor, actions: Tensor | None = None) -> Tensor:
        """The mean of the critics."""
        return torch.stack(self.each_q(x, actions)).mean(0)

    def policy_outputs(self, x: Tensor) -> Tensor:
        return self.least_q(x)

    def expectations(self, critic: "Critics", x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """E[Q(s, a)] by `critic`, and E[log pi(a | s)], under this policy."""
        return self.head.expectations(self.policy_outputs(x), partial(critic.least_q, x), generator)

    def trained_as(self, role: str) -> list[nn.Parameter]:
        """All that is not a critic's, the temperature included, learns from the actor's loss."""
        critics = set(self.critics.parameters())
        return [parameter for parameter in trainable(self) if (parameter in critics) == (role == "critic")]


class ActorAndCritics(Critics):
    """Q critics and a policy."""

    def __init__(
        self,
        config: QActorConfig,
        observations: Observations,
        actions: Actions,
        generator: torch.Generator,
        network: NetworkFactory | None = None,
    ) -> None:
        super().__init__(config, observations, actions, generator, network)
        self.head = _head(config, actions)
        if config.actor == "table":
            require_finite_spaces("a table of probabilities", observations, actions)
        self.actor: nn.Module
        if config.linear or config.actor == "table":
            self.actor = MLP(
                observations.size, (), self.head.width, generator, discrete=observations.discrete, gain=0.0
            )
        else:
            self.actor = self._build(
                observations.size, outputs=self.head.width, discrete=observations.discrete
            )

    def policy_outputs(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.actor(x)
        return outputs

    def actor_parameters(self) -> list[nn.Parameter]:
        return trainable(self.actor, self.head)


class SoftActorAndCritics(ActorAndCritics):
    """Its values count the policy's entropy as reward."""

    def __init__(self, config: SAC, *arguments: Any) -> None:
        super().__init__(config, *arguments)
        start = torch.tensor(math.log(config.temperature), dtype=torch.float32)
        self.log_temperature = nn.Parameter(start, config.tune_temperature)

    def temperature(self) -> Tensor:
        return self.log_temperature.detach().exp()


def at(table: Tensor, actions: Tensor) -> Tensor:
    """table[b, actions[b]], as [B]."""
    return table.gather(1, actions[:, None]).squeeze(1)


def _head(config: QActorConfig, actions: Actions) -> Head:
    if not isinstance(space := actions.space, Box):
        return Categorical(actions.size)
    if config.deterministic:
        return Deterministic(actions.size, bounded=not config.linear)
    if config.linear:
        return Gaussian(actions.size, min_std=config.least_std)
    return Squashed((space.high / 2 - space.low / 2).ravel().tolist())
