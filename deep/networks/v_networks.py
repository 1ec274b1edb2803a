"""A policy and a V critic, as two networks or as one with two heads."""

from torch import Tensor, nn

from deep.actions.heads import masked
from deep.configs.on_policy_configs import ActorCriticConfig
from deep.networks.builder import Builder, rows_of
from deep.networks.convolutions import ConvNet
from deep.networks.interface import Inputs, Networks, trainable

ACTOR_GAIN = 0.01  # The first policy is nearly uniform.


class ActorCritic(Networks):
    """`actor` and `critic` are the two networks. A shared one is `actor`, whose last output is the value."""

    def __init__(self, config: ActorCriticConfig, build: Builder) -> None:
        super().__init__()
        self.shared, self.head = config.shared, build.actions.head(config.std)
        if not trainable(self.head):
            config.refuse_ignored("the actions are Discrete", "std")
        self.is_table, self.is_oracle = config.actor == "table", config.critic == "oracle"
        width = self.head.width + self.shared
        self.actor = build.table(width) if self.is_table else build.learned(width, gain=ACTOR_GAIN)
        self.critic: nn.Module | None = None
        if self.is_oracle:
            self.critic = build.table(1)
        elif config.critic == "learned" and not self.shared:
            # Until a reward is met, a table's random values would be all that the advantages hold.
            is_table = build.observations.discrete and not config.hidden
            self.critic = build.learned(1, gain=0.0 if is_table else 1.0)

    def forward(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """The head's inputs [B, width] and the values [B], which are 0 if there is no critic."""
        if self.shared:
            outputs, values = x.through(self.actor).split(self.head.width, -1)
            return masked(outputs, x.legal), values.squeeze(-1)
        if isinstance(self.actor, ConvNet):  # Both networks start from the same floats.
            x = x._replace(seen=self.actor.planes(x.seen))
        outputs, values = self.policy_outputs(x), self.value(x)
        return outputs, outputs.new_zeros(outputs.shape[:-1]) if values is None else values

    def policy_outputs(self, x: Inputs) -> Tensor:
        if self.shared:
            return self.forward(x)[0]
        return masked(self.actor(x.table_rows) if self.is_table else x.through(self.actor), x.legal)

    def value(self, x: Inputs) -> Tensor | None:
        if self.critic is None:
            return self.forward(x)[1] if self.shared else None
        values: Tensor = self.critic(x.table_rows) if self.is_oracle else x.through(self.critic)
        return values.squeeze(-1)

    def policy_table(self) -> Tensor | None:
        return rows_of(self.actor) if self.is_table else None

    def value_table(self) -> Tensor | None:
        return rows_of(self.critic) if self.is_oracle and self.critic is not None else None

    def actor_parameters(self) -> list[nn.Parameter]:
        return trainable(self.actor, self.head)
