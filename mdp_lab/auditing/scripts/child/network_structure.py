"""What a network is made of, read from its modules and from the graph of its outputs."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor, nn


def ancestors(tensor: Tensor) -> Iterator[Any]:
    """The nodes of the graph that made a tensor, nearest first."""
    seen, frontier = {None}, deque[Any]([tensor.grad_fn])
    while frontier:
        if (node := frontier.popleft()) not in seen:
            seen.add(node)
            frontier.extend(parent for parent, _ in node.next_functions)
            yield node


def is_foreign(output: Tensor, module: nn.Module, size: int) -> bool:
    """Whether an output comes from another part of the observations, of `size`, than `module` got."""
    own = {weight for weight in module.parameters() if weight.requires_grad}
    used = set(weights_among(ancestors(output)))
    is_narrow = any(weight.ndim == 2 and weight.shape[1] < size for weight in used)
    return bool(own) and not own & used and is_narrow  # A head on detached features is not narrow.


def weights_among(nodes: Iterable[Any]) -> list[Tensor]:
    return [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]


def kind_of(module: nn.Module) -> str | None:
    """A layer holds its weights itself, and a module holds layers."""
    if isinstance(module, nn.Linear):
        return "layer"
    inner = [child for child in module.children() if not isinstance(child, nn.ParameterList)]
    if any(isinstance(m, nn.Linear) or list(m.parameters()) for child in inner for m in child.modules()):
        return "module"
    return "layer" if any(weight.ndim > 1 for weight in module.parameters()) else None
