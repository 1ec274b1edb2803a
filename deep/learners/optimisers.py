"""Optimisers over one flat buffer of weights, so that a step is a few calls however many layers there are.

They use torch's own fused kernels, but not `torch.optim`, whose first use imports the compiler for seconds.
Every change is made in place, so a step can be part of a `Taped` function.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from deep.tape.torch_internals import fused_adam


def flatten(parameters: Iterable[Tensor]) -> Tensor:
    """Make the parameters views of one new 1-D buffer, and return it."""
    tensors = list(parameters)
    flat = torch.cat([tensor.detach().reshape(-1) for tensor in tensors])
    for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.data = part.view(tensor.shape)
    return flat


class SGD:
    """weights -= lr * gradient, with the gradient's norm clipped at `max_norm`."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, *, max_norm: float | None = None) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.weights = flatten(self.parameters)
        self.max_norm = max_norm
        self.lr = torch.tensor(lr, dtype=torch.float32, device=self.weights.device)
        self.state = {"lr": self.lr}

    def gradient(self, loss: Tensor) -> Tensor:
        """The flat gradient of `loss`. Nothing accumulates, so there is nothing to clear."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def apply(self, gradient: Tensor) -> None:
        if self.max_norm is not None:
            gradient = torch.renorm(gradient[None], 2, 0, self.max_norm)[0]
        self._step(gradient)

    def set_lr(self, lr: float) -> None:
        self.lr.fill_(lr)

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of all that a resumed run needs, apart from the weights."""
        return {name: tensor.clone() for name, tensor in self.state.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state.items():
            if name not in state or state[name].shape != tensor.shape:
                raise ValueError(f"the saved optimiser has no {name!r} of shape {tuple(tensor.shape)}")
            tensor.copy_(state[name])

    def _step(self, gradient: Tensor) -> None:
        self.weights.addcmul_(gradient, self.lr, value=-1)


class Adam(SGD):
    """Adam (Kingma and Ba, 2015)."""

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, *, eps: float = 1e-8, max_norm: float | None = None
    ) -> None:
        super().__init__(parameters, lr, max_norm=max_norm)
        self.eps = eps
        self.state |= {
            "mean": torch.zeros_like(self.weights),
            "square": torch.zeros_like(self.weights),
            "steps": torch.zeros_like(self.lr),
        }

    def _step(self, gradient: Tensor) -> None:
        state = self.state
        fused_adam(
            [self.weights],
            [gradient],
            [state["mean"]],
            [state["square"]],
            [],
            [state["steps"].add_(1)],
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
        )


class Optimisers(dict[str, SGD]):
    """A learner's optimisers, by role: "actor", "critic" or "shared"."""

    def gradients(self, losses: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {role: self[role].gradient(loss) for role, loss in losses.items()}

    def state_dict(self) -> dict[str, dict[str, Tensor]]:
        return {role: optimiser.state_dict() for role, optimiser in self.items()}

    def load_state_dict(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
        for role, optimiser in self.items():
            optimiser.load_state_dict(state[role])
