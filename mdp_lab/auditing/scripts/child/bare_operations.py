"""See the parts of a network that are written with functions, which run no module's hooks."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, is_grad_enabled, nn
from torch.jit._builtins import _register_builtin

from mdp_lab.auditing.scripts.child.network_inputs import plain


def tap_bare_layers(is_in_layer: Callable[[], bool]) -> None:
    """Run `F.linear` on a script's own weights, and so a layer's `forward`, through a module."""
    linear, stand_ins = nn.functional.linear, dict[Tensor, nn.Linear]()

    def tapped(input: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
        if is_in_layer() or not (isinstance(weight, nn.Parameter) and isinstance(bias, nn.Parameter | None)):
            return linear(input, weight, bias)
        if weight not in stand_ins:
            layer = stand_ins[weight] = nn.Linear(weight.shape[-1], len(weight), device="meta")
            layer.weight = weight
            layer.register_parameter("bias", bias)
        output: Tensor = stand_ins[weight](input)
        return output

    vars(nn.functional)["linear"] = tapped
    _register_builtin(tapped, "aten::linear")  # TorchScript must still know it.


def tap_differences(note: Callable[[Tensor, Tensor], None]) -> None:
    """A Gaussian that is written by hand subtracts its means from the actions. `note` gets the two."""
    subtract = Tensor.__sub__

    def tapped(left: Tensor, right: Any) -> Tensor:
        if (
            isinstance(right, Tensor)
            and is_grad_enabled()
            and left.requires_grad != right.requires_grad
            and left.shape == right.shape
        ):
            means, actions = (left, right) if left.requires_grad else (right, left)
            note(plain(means), plain(actions))
        return subtract(left, right)

    Tensor.__sub__ = tapped  # type: ignore[method-assign, assignment]
