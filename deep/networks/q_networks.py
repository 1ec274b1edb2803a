"""One or two Q critics, and the actor, if there is one."""

import math
from functools import partial, reduce

import torch
from torch import Tensor, nn

from deep.actions.heads import Greedy, masked
from deep.configs.off_policy_configs import SAC, QActorConfig, QConfig
from deep.networks.builder import Builder, rows_of
from deep.networks.interface import Inputs, Networks, trainable
from deep.networks.shortcuts import minimum


class Critics(Networks):
    """Q critics alone, whose policy is greedy. For Discrete actions, a critic has one output per action."""

    def __init__(self, config: QConfig, build: Builder) -> None:
        super().__init__()
        actions = build.actions
        config.require_space(actions.space, actions.serves.__name__, actions.bounded)
        self.observations, self.lists_actions = build.observations, actions.discrete
        self.convolves = config.convolves
        outputs, extra = (actions.size, 0) if self.lists_actions else (1, actions.size)
        self.critics = nn.ModuleList(
            build.learned(outputs, extra, activation=torch.relu) for _ in range(config.critics)
        )
        self.head = Greedy(outputs)

    def each_q(self, x: Inputs, actions: Tensor | None = None) -> list[Tensor]:
        """Every critic's values: [B] at the given actions, or [B, A] for all Discrete ones, legal or not."""
        seen = x.seen
        if self.lists_actions:
            tables = [x.through(critic) for critic in self.critics]
            return tables if actions is None else [at(table, actions) for table in tables]
        if actions is None:
            raise ValueError("a critic of Box actions needs the actions at which to read it")
        if self.observations.discrete:
            seen = (seen[..., None] == torch.arange(self.observations.size, device=seen.device)).float()
        both = (seen, actions) if self.convolves else (torch.cat([seen, actions], -1),)
        return [critic(*both).squeeze(-1) for critic in self.critics]

    def least_q(self, x: Inputs, actions: Tensor | None = None) -> Tensor:
        """With two critics, the lower: an error then has to be made twice to be built on."""
        return reduce(minimum, self.each_q(x, actions))

    def q(self, x: Inputs, actions: Tensor | None = None) -> Tensor:
        """The mean of the critics."""
        return torch.stack(self.each_q(x, actions)).mean(0)

    def policy_outputs(self, x: Inputs) -> Tensor:
        return masked(self.least_q(x), x.legal)

    def expectations(self, critic: "Critics", x: Inputs, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """E[Q(s, a)] by `critic`, and E[log pi(a | s)], under this policy."""
        return self.head.expectations(self.policy_outputs(x), partial(critic.least_q, x), generator)

    def trained_as(self, role: str) -> list[nn.Parameter]:
        """All that is not a critic's, the temperature included, learns from the actor's loss."""
        critics = set(self.critics.parameters())
        return [parameter for parameter in trainable(self) if (parameter in critics) == (role == "critic")]


class ActorAndCritics(Critics):
    """Q critics and a policy."""

    def __init__(self, config: QActorConfig, build: Builder) -> None:
        super().__init__(config, build)
        self.head = build.actions.q_head(config.deterministic, config.linear, config.least_std)
        self.is_table, width = config.actor == "table", self.head.width
        if self.is_table or config.linear:
            self.actor = build.table(width) if self.is_table else build.linear(width)
        else:
            self.actor = build.learned(width, activation=torch.relu)

    def policy_outputs(self, x: Inputs) -> Tensor:
        return masked(self.actor(x.table_rows) if self.is_table else x.through(self.actor), x.legal)

    def policy_table(self) -> Tensor | None:
        return rows_of(self.actor) if self.is_table else None

    def actor_parameters(self) -> list[nn.Parameter]:
        return trainable(self.actor, self.head)


class SoftActorAndCritics(ActorAndCritics):
    """Its values count the policy's entropy as reward."""

    def __init__(self, config: SAC, build: Builder) -> None:
        super().__init__(config, build)
        start = torch.tensor(math.log(config.temperature), dtype=torch.float32)
        self.log_temperature = nn.Parameter(start, config.tune_temperature)

    def temperature(self) -> Tensor:
        return self.log_temperature.detach().exp()

    def soft_value(self, critic: Critics, x: Inputs, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """E[Q(s, a) - temperature log pi(a | s)] by `critic`, and the E[log pi(a | s)] in it."""
        q, log_probs = self.expectations(critic, x, generator)
        return torch.addcmul(q, log_probs, -self.temperature()), log_probs


def at(table: Tensor, actions: Tensor) -> Tensor:
    """table[b, actions[b]], as [B]."""
    return table.gather(-1, actions[..., None]).squeeze(-1)
