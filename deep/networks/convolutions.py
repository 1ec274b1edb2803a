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

    It takes bytes in the picture's shape, or floats that are already standardised.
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
        # Zeros at the far edges, so that the strides leave no pixel unseen.
        for _, kernel, stride in reversed(layers):
            sides = [(side - 1) * stride + kernel for side in sides]
        self.padding = 0, 0, 0, sides[1] - picture.sides[1], 0, sides[0] - picture.sides[0]

    def forward(self, pictures: Tensor, extra: Tensor | None = None) -> Tensor:
        x = self._channels_last(pictures.reshape(-1, *self.picture.shape))
        x = (F.pad(x, self.padding) if any(self.padding) else x).contiguous()
        if not x.is_floating_point():
            is_symbolic = min(self.picture.sides) < SYMBOLIC
            x = x.float().log1p_() if is_symbolic else x.float().mul_(1 / self.picture.highest)
        x = x.permute(0, 3, 1, 2)
        for weight, bias, stride in zip(self.weights, self.biases, self.strides, strict=True):
            x = F.conv2d(x, weight, bias, stride).relu_()
        # Adam moves every weight about as far, so without this a wide layer would learn unstably fast.
        x = x.permute(0, 2, 3, 1).reshape(-1, self.features) * min((USUAL_WIDTH / self.features) ** 0.5, 1)
        outputs: Tensor = self.top(x if extra is None else torch.cat([x, extra], -1))
        return outputs

    def _channels_last(self, x: Tensor) -> Tensor:
        """[B, H, W, channels], the layout that the processor's convolutions are quickest on."""
        rows = 1 + self.picture.row_axis
        return x.movedim((rows, rows + 1), (1, 2)).reshape(-1, *self.picture.sides, self.picture.channels)
