"""A small convolutional network for pictures."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deep.envs.spaces import Picture

# For pictures whose shorter side is at least so long, each layer's filters, kernel and stride.
LAYERS = {36: ((16, 8, 4), (32, 4, 2)), 16: ((16, 4, 2), (32, 3, 2)), 0: ((16, 2, 1), (32, 2, 1))}
SYMBOLIC = 16  # A smaller picture is often a grid of codes such as 1, 2 and 5, which dividing by 255 erases.
USUAL_WIDTH = 64


def layers_for(side: int) -> tuple[tuple[int, int, int], ...]:
    return next(layers for least, layers in LAYERS.items() if side >= least)


class ConvNet(nn.Module):
    """Two convolutions, then `top(features + extra inputs)`. Large pictures get those of Mnih et al. (2013).

    It takes bytes in the picture's shape, flat rows that are standardised, or what `planes` made of either.
    """

    def __init__(self, picture: Picture, top: Callable[[int], nn.Module], generator: torch.Generator) -> None:
        super().__init__()
        self.picture, layers = picture, layers_for(min(picture.sides))
        self.strides = [stride for *_, stride in layers]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        channels, sides = picture.channels, picture.sides
        for filters, kernel, stride in layers:
            weight = torch.empty(filters, channels, kernel, kernel, dtype=torch.float32)
            self.weights.append(nn.init.orthogonal_(weight, math.sqrt(2), generator))
            self.biases.append(weight.new_zeros(filters))
            channels, sides = filters, [-(-(side - kernel) // stride) + 1 for side in sides]
        self.features = channels * math.prod(sides)
        self.top = top(self.features)
        self.is_symbolic = min(picture.sides) < SYMBOLIC
        self.unit = 1 if self.is_symbolic else picture.highest
        # Adam moves every weight about as far, so without this a wide layer would learn unstably fast.
        self.damping = min((USUAL_WIDTH / self.features) ** 0.5, 1)
        # Zeros at the far edges, so that the strides leave no pixel unseen.
        for _, kernel, stride in reversed(layers):
            sides = [(side - 1) * stride + kernel for side in sides]
        self.padding = 0, 0, 0, sides[1] - picture.sides[1], 0, sides[0] - picture.sides[0]

    def forward(self, pictures: Tensor, extra: Tensor | None = None) -> Tensor:
        x = self.planes(pictures)
        (first, second), (first_bias, second_bias) = self.weights, self.biases
        # Factors go on the weights, which are far fewer than the numbers that they multiply.
        x = F.conv2d(x, first / self.unit, first_bias, self.strides[0]).relu_()
        x = F.conv2d(x, second * self.damping, second_bias * self.damping, self.strides[1]).relu_()
        x = x.permute(0, 2, 3, 1).reshape(-1, self.features)
        outputs: Tensor = self.top(x if extra is None else torch.cat([x, extra], -1))
        return outputs

    def planes(self, pictures: Tensor) -> Tensor:
        """Floats [B, channels, H, W], with the channels last in memory, where convolutions are quickest."""
        if pictures.is_floating_point() and pictures.ndim == 4:
            return pictures
        rows = 1 + self.picture.row_axis
        x = pictures.reshape(-1, *self.picture.shape).movedim((rows, rows + 1), (1, 2))
        x = x.reshape(-1, *self.picture.sides, self.picture.channels)
        x = (F.pad(x, self.padding) if any(self.padding) else x).contiguous()
        if x.is_floating_point():
            return (x * self.unit).permute(0, 3, 1, 2)
        x = x.float().log1p_() if self.is_symbolic else x.float()
        return x.permute(0, 3, 1, 2)
