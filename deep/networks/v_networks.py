"""A policy and a V critic, as two networks or as one with two heads."""

from functools import partial

import torch
from torch import Tensor, nn

from deep.configs.on_policy_configs import ActorCriticConfig
from deep.envs.spaces import Actions, Observations
from deep.networks.heads import Categorical, Gaussian
from deep.networks.interface import Networks, require_finite_spaces, trainable
from deep.networks.perceptrons import MLP, NetworkFactory, build

ACTOR_GAIN = 0.01  # The first policy is nearly uniform.


class ActorCritic(Networks):
    """`actor` and `critic` are the two networks. A shared one is `actor`, whose last output is the value.

    A frozen table of probabilities and an oracle's table of values are networks with no hidden layer.
    """

    def __init__(
        self,
        config: ActorCriticConfig,
        observations: Observations,
        actions: Actions,
        generator: torch.Generator,
        network: NetworkFactory | None = None,
    ) -> None:
        super().__init__()
        if config.actor == "table" or config.critic == "oracle":
            require_finite_spaces("an oracle critic or a table of probabilities", observations, actions)
        if actions.discrete:
            config.refuse_ignored("the actions are Discrete", "std")
        learned = partial(
            build,
            network,
            observations.size,
            config.hidden,
            discrete=observations.discrete,
            device=config.device,
        )
        table = partial(MLP, observations.size, (), discrete=True, gain=0.0)
        self.shared = config.shared
        self.head = Categorical(actions.size) if actions.discrete else Gaussian(actions.size, config.std)
        self.actor: nn.Module
        self.critic: nn.Module | None = None
        if config.actor == "table":
            self.actor = table(actions.size, generator)
        else:
            self.actor = learned(self.head.width + self.shared, generator, gain=ACTOR_GAIN)
        if config.critic == "oracle":
            self.critic = table(1, generator)
        elif config.critic == "learned" and not self.shared:
            self.critic = learned(1, generator, gain=1.0)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The head's inputs [B, width] and the values [B], which are 0 if there is no critic."""
        outputs = self.actor(x)
        if self.shared:
            outputs, values = outputs.split(self.head.width, -1)
            return outputs, values.squeeze(-1)
        return outputs, outputs.new_zeros(len(x)) if self.critic is None else self.critic(x).squeeze(-1)

    def policy_outputs(self, x: Tensor) -> Tensor:
        outputs: Tensor = self(x)[0] if self.shared else self.actor(x)
        return outputs

    def value(self, x: Tensor) -> Tensor | None:
        if self.critic is not None:
            return torch.squeeze(self.critic(x), -1)
        return self.forward(x)[1] if self.shared else None

    def actor_parameters(self) -> list[nn.Parameter]:
        return trainable(self.actor, self.head)


def fill_table(table: nn.Module, rows: Tensor) -> None:
    """Set, in place, the rows of a network that is a table."""
    (weight,) = table.parameters()
    weight.detach().copy_(rows.view(weight.shape))
