"""Let a user's own loop replace weights, though optimisers and recordings know them by their memory."""

from torch import nn

from deep.tape.torch_internals import own_parameters


class WeightHomes:
    """Where each parameter of `networks` keeps its numbers now."""

    def __init__(self, networks: nn.Module) -> None:
        self._homes = [
            (own_parameters(module), name, parameter, parameter.detach(), parameter.requires_grad)
            for module in networks.modules()
            for name, parameter in module.named_parameters(recurse=False)
        ]

    def bring_back(self) -> None:
        """Take on the numbers of any that was given other memory, as by `vector_to_parameters`."""
        for by_name, name, parameter, home, learns in self._homes:
            found = by_name.get(name, parameter)  # Torch's pruning renames it.
            if found.requires_grad != learns:
                raise ValueError("requires_grad cannot change during a run: the optimisers are already made")
            if found is not parameter or found.data_ptr() != home.data_ptr():
                parameter.data = home.copy_(found.detach())
                if name in by_name:
                    by_name[name] = parameter
