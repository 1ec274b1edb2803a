"""Choose the kind of network that reads an agent's observations."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from deep.actions.action_spaces import Actions
from deep.configs.base import Config
from deep.envs.spaces import Observations
from deep.networks.convolutions import ConvNet
from deep.networks.perceptrons import MLP, NetworkFactory, users_network


@dataclass(frozen=True)
class Builder:
    """Makes an agent's networks. All their first weights come from `generator`."""

    config: Config
    observations: Observations
    actions: Actions
    generator: torch.Generator
    network: NetworkFactory | None = None

    def learned(self, outputs: int, extra: int = 0, **style: Any) -> nn.Module:
        """The user's network, a `ConvNet` or an `MLP`, which takes `extra` numbers after the observation."""
        config, observations, generator = self.config, self.observations, self.generator
        inputs, discrete = observations.size + extra, observations.discrete and not extra
        if self.network is not None:
            return users_network(self.network, inputs, outputs, generator, discrete, config.device)
        if config.convolves and observations.picture is not None:
            style |= {"activation": torch.relu}
            return ConvNet(
                observations.picture,
                lambda features: MLP(features + extra, config.hidden, outputs, generator, **style),
                generator,
            )
        return MLP(inputs, config.hidden, outputs, generator, discrete=discrete, **style)

    def linear(self, outputs: int) -> nn.Module:
        size, discrete = self.observations.size, self.observations.discrete
        return MLP(size, (), outputs, self.generator, discrete=discrete, gain=0.0)

    def table(self, outputs: int) -> nn.Module:
        """A row for each state, as a network with no hidden layer."""
        if self.observations.n_states is None or not self.actions.discrete:
            raise ValueError(
                "an oracle critic or a table of probabilities needs Discrete observations and actions, or an "
                f"MDP, got {self.observations.space} and {self.actions.space}"
            )
        return MLP(self.observations.n_states, (), outputs, self.generator, discrete=True, gain=0.0)


def rows_of(table: nn.Module) -> Tensor:
    """The rows of a network that is a table. Changing them changes it."""
    (weight,) = table.parameters()
    return weight.detach()
