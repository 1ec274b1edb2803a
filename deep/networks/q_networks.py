"""One or two Q critics, and the actor, if there is one."""

import math
from functools import partial, reduce
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from deep.configs.off_policy_configs import SAC, QActorConfig, QConfig
from deep.envs.spaces import Actions, Observations
from deep.networks.heads import Categorical
from deep.networks.perceptrons import MLP, NetworkFactory, Networks, build
from deep.networks.q_heads import Deterministic, Squashed, Unsquashed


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
            build, network, hidden=config.hidden, generator=generator, activation=torch.relu
        )
        inputs, outputs = (
            (observations.size, actions.size) if self.discrete else (observations.size + actions.size, 1)
        )
        indexed = observations.discrete and self.discrete
        self.critics = nn.ModuleList(
            self._build(inputs, outputs=outputs, discrete=indexed) for _ in range(config.critics)
        )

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
        # The gradient of torch.minimum takes four times as many operations, to share out ties.
        return reduce(lambda a, b: torch.where(a < b, a, b), self.each_q(x, actions))

    def q(self, x: Tensor, actions: Tensor | None = None) -> Tensor:
        """The mean of the critics."""
        return torch.stack(self.each_q(x, actions)).mean(0)

    def act(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return self.mode(x)

    def mode(self, x: Tensor) -> Tensor:
        return self.least_q(x).argmax(1)

    def probabilities(self, x: Tensor) -> Tensor | None:
        q = self.least_q(x)
        return torch.zeros_like(q).scatter_(1, q.argmax(1, keepdim=True), 1)


class ActorAndCritics(Critics):
    """Q critics and a policy. `log_temperature` weights the entropy, and is None unless values are soft."""

    def __init__(
        self,
        config: QActorConfig,
        observations: Observations,
        actions: Actions,
        generator: torch.Generator,
        network: NetworkFactory | None = None,
    ) -> None:
        super().__init__(config, observations, actions, generator, network)
        self.head: Any = _head(config, actions)
        if config.actor == "table" and not (observations.discrete and actions.discrete):
            raise ValueError(
                "a table of probabilities needs Discrete observations and actions, "
                f"got {observations.space} and {actions.space}"
            )
        self.actor: nn.Module
        if config.linear or config.actor == "table":
            self.actor = MLP(
                observations.size, (), self.head.width, generator, discrete=observations.discrete, gain=0.0
            )
        else:
            self.actor = self._build(
                observations.size, outputs=self.head.width, discrete=observations.discrete
            )
        self.log_temperature: Any = None
        if isinstance(config, SAC):
            self.log_temperature = nn.Parameter(
                torch.tensor(math.log(config.temperature), dtype=torch.float32), config.tune_temperature
            )

    def act(self, x: Tensor, generator: torch.Generator) -> Tensor:
        actions: Tensor = self.head.sample(self.actor(x), generator)
        return actions

    def mode(self, x: Tensor) -> Tensor:
        actions: Tensor = self.head.mode(self.actor(x))
        return actions

    def draw(self, x: Tensor, generator: torch.Generator, pathwise: bool = True) -> tuple[Tensor, Tensor]:
        """Fresh actions, and their log probabilities [B]."""
        outputs = self.actor(x)
        if self.discrete:
            actions = self.head.sample(outputs.detach(), generator)
            return actions, self.head.log_prob(outputs, actions)
        drawn: tuple[Tensor, Tensor] = self.head.draw(outputs, generator, pathwise)
        return drawn

    def probabilities(self, x: Tensor) -> Tensor | None:
        return torch.softmax(self.actor(x), 1) if self.discrete else None

    def log_probabilities(self, x: Tensor) -> Tensor | None:
        return torch.log_softmax(self.actor(x), 1) if self.discrete else None

    def actor_parameters(self) -> list[nn.Parameter]:
        return trainable(self.actor, self.head)


def at(table: Tensor, actions: Tensor) -> Tensor:
    """table[b, actions[b]], as [B]."""
    return table.gather(1, actions[:, None]).squeeze(1)


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


def _head(config: QActorConfig, actions: Actions) -> Categorical | Deterministic | Squashed | Unsquashed:
    if not isinstance(space := actions.space, Box):
        return Categorical(actions.size)
    if config.deterministic:
        return Deterministic(actions.size, bounded=not config.linear)
    if config.linear:
        return Unsquashed(actions.size, getattr(config, "min_std", 0.0))
    return Squashed((space.high / 2 - space.low / 2).ravel().tolist())
