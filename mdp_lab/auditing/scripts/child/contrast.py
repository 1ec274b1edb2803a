"""Make an untrained network's outputs differ enough that a wrong use of them shows."""

import torch
from torch import Tensor, nn

FAINT, SPREAD = 0.05, 0.8  # Norms of a row of a last layer's weights.
USUAL_INPUT, MOST_BOOST = 0.3, 10.0
LEVEL = 0.5
LEAST_BATCH = 16


def wake(layer: nn.Linear) -> None:
    """A critic that starts at zero would hide every bootstrap. Equal copies stay equal."""
    if type(layer.weight) is nn.Parameter and layer.weight.data.norm(dim=-1).max() < FAINT:
        layer.weight.data += noise_like(layer.weight, torch.Generator().manual_seed(0))


def noise_like(matrix: Tensor, generator: torch.Generator) -> Tensor:
    noise: Tensor = torch.randn(matrix.shape, generator=generator) * SPREAD / max(matrix.shape) ** 0.5
    return noise


def boost(inputs: Tensor | None) -> float:
    """Weights on faint features must move further, for their outputs to move as far."""
    size = USUAL_INPUT if inputs is None else float(inputs.float().square().mean().sqrt())
    return min(max(USUAL_INPUT / (size + 1e-12), 1.0), MOST_BOOST)


class Leveller:
    """Gives all Q outputs one mean, so that the best action and the lower critic vary with the state."""

    def __init__(self) -> None:
        self.is_on = False
        self._done: set[int] = set()

    def level(self, bias: Tensor, outputs: Tensor) -> None:
        if (
            self.is_on
            and outputs.ndim == 2
            and len(outputs) >= LEAST_BATCH
            and bias.data_ptr() not in self._done
        ):
            self._done.add(bias.data_ptr())
            bias.data += LEVEL - outputs.detach().mean(0)
