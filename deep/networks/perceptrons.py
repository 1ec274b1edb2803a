"""Multilayer perceptrons, and a user's own network in their place."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

import torch
from torch import Tensor, nn

from deep.envs.global_generators import borrowed
from deep.networks.row_probe import require_row_by_row, response
from deep.networks.shortcuts import tanh
from deep.tape.torch_modes import usual_modes

NetworkFactory: TypeAlias = Callable[[int, int], nn.Module]  # (inputs, outputs) -> a new module

FEWEST_SPARED = 32  # Rows. To spare a network fewer gains less than looking up its outputs costs.
FEWEST_ROWS, MOST_ROWS, PROBED_NUMBERS = 8, 300, 2**16  # The size of a probe's batch.


class MLP(nn.Module):
    """Maps [B, inputs] to [B, outputs].

    With `discrete`, the input is [B] indices, and looking up a row stands in for the product with a one-hot
    vector; with no hidden layers that is a plain table. `gain` chooses orthogonal weights, with that gain on
    the last layer (Saxe et al., 2014), in place of torch's uniform ones.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        generator: torch.Generator,
        *,
        activation: Callable[[Tensor], Tensor] = tanh,
        discrete: bool = False,
        gain: float | None = None,
    ) -> None:
        super().__init__()
        self.activation, self.discrete = activation, discrete
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for layer, (fan_in, fan_out) in enumerate(pairwise([inputs, *hidden, outputs])):
            weight = torch.empty(fan_in, fan_out, dtype=torch.float32)
            bias = weight.new_zeros(fan_out)
            if gain is None:
                for tensor in (weight, bias):
                    tensor.uniform_(-(fan_in**-0.5), fan_in**-0.5, generator=generator)
            else:
                nn.init.orthogonal_(weight, gain if layer == len(hidden) else math.sqrt(2), generator)
            self.weights.append(weight)
            if hidden or not discrete:
                self.biases.append(bias)

    def forward(self, x: Tensor) -> Tensor:
        if not self.biases:
            return torch.index_select(self.weights[0], -2, x)
        # An exported module's batch has no fixed size.
        if (
            self.discrete
            and not torch.compiler.is_compiling()
            and len(x) >= len(self.weights[0]) + FEWEST_SPARED
        ):
            return torch.index_select(self._layers(None), 0, x)
        return self._layers(x)

    def _layers(self, x: Tensor | None) -> Tensor:
        """None stands for every index, once."""
        (first, bias), *others = zip(self.weights, self.biases, strict=True)
        if self.discrete or x is None:
            x = (first if x is None else torch.index_select(first, -2, x)) + bias
        else:
            x = torch.addmm(bias, x, first)
        for weight, bias in others:
            x = torch.addmm(bias, self.activation(x), weight)
        return x


class UsersNetwork(nn.Module):
    """A user's module, behind the inputs and outputs of an `MLP`."""

    def __init__(
        self, network: NetworkFactory, inputs: int, outputs: int, discrete: bool, device: str
    ) -> None:
        super().__init__()
        self.inputs, self.outputs, self.discrete, self.device = inputs, outputs, discrete, device
        if isinstance(network, nn.Module) or not callable(network):
            raise ValueError(f"network must be a function (inputs, outputs) -> nn.Module, got {network!r}")
        module = network(inputs, outputs)
        if not isinstance(module, nn.Module):
            raise ValueError(f"network({inputs}, {outputs}) must return an nn.Module, got {module!r}")
        self.module = module.to(device).float().eval()
        blank = torch.zeros(2, dtype=torch.int64) if discrete else torch.zeros(2, inputs).float()
        with torch.no_grad():  # Lazy layers get their weights, and a wrong shape shows before any work.
            self(blank.to(device))
        self.probe()

    def probe(self) -> None:
        """Refuse a module whose result for a row depends on other rows, or on earlier calls."""
        require_row_by_row(self, self.random_rows, f"network({self.inputs}, {self.outputs})")

    def random_rows(self, generator: torch.Generator) -> Tensor:
        rows = min(max(PROBED_NUMBERS // self.inputs, FEWEST_ROWS), MOST_ROWS)
        if self.discrete:
            return torch.randint(self.inputs, (rows,), generator=generator).to(self.device)
        x = torch.rand(rows, self.inputs, generator=generator)
        x[rows // 2 :].round_()  # Some modules read an input as an index or a mask.
        return x.to(self.device)

    def forward(self, x: Tensor) -> Tensor:
        # A copy, since the module may change its input in place, and that is the stored experience.
        x = nn.functional.one_hot(x, self.inputs).float() if self.discrete else x.clone()
        result = self.module(x)
        if not isinstance(result, Tensor):
            raise ValueError(
                f"network({self.inputs}, {self.outputs}) must return one tensor, got a "
                f"{type(result).__name__}; recurrent networks are not supported"
            )
        if result.shape != (x.shape[0], self.outputs):
            raise ValueError(
                f"network({self.inputs}, {self.outputs}) must map {list(x.shape)} to "
                f"{[len(x), self.outputs]}, got {list(result.shape)}"
            )
        return result


def users_network(
    network: NetworkFactory,
    inputs: int,
    outputs: int,
    generator: torch.Generator,
    discrete: bool = False,
    device: str = "cpu",
) -> UsersNetwork:
    """Its first weights come from `generator`, though it draws them from torch's global one."""
    with borrowed(int(torch.randint(2**62, (), generator=generator))):
        return UsersNetwork(network, inputs, outputs, discrete, device)


def probe_users_networks(networks: nn.Module) -> None:
    """Probe again, at weights that training has reached."""
    for part in _users(networks):
        part.probe()


def users_response(networks: nn.Module) -> list[float]:
    """Numbers that tell a user's network from another with the same shapes of weights."""
    with usual_modes():
        return [number for part in _users(networks) for number in response(part, part.random_rows)]


def refuse_common_weights(networks: nn.Module) -> None:
    """An optimiser keeps its weights in a buffer of its own, so a second would silently take them over."""
    weights = [
        id(weight) for part in _users(networks) for weight in part.parameters() if weight.requires_grad
    ]
    if len(set(weights)) < len(weights):
        raise ValueError(
            "network must make new layers at each call; for one trunk with two heads, see shared"
        )


def _users(networks: nn.Module) -> list[UsersNetwork]:
    return [part for part in networks.modules() if isinstance(part, UsersNetwork)]
