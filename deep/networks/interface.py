"""What an agent asks of its networks, on a batch of inputs x."""

from torch import Generator, Tensor, nn

from deep.envs.spaces import Actions, Observations
from deep.networks.heads import Head


class Networks(nn.Module):
    """The policy is `head`, over `policy_outputs`. What an agent does not have is None."""

    head: Head

    def policy_outputs(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def act(self, x: Tensor, generator: Generator) -> Tensor:
        return self.head.sample(self.policy_outputs(x), generator)

    def mode(self, x: Tensor) -> Tensor:
        return self.head.mode(self.policy_outputs(x))

    def probabilities(self, x: Tensor) -> Tensor | None:
        return self.head.probabilities(self.policy_outputs(x))

    def value(self, x: Tensor) -> Tensor | None:
        """[B], from a V critic."""
        return None

    def q(self, x: Tensor, actions: Tensor | None = None) -> Tensor | None:
        """From a Q critic: [B, A] for Discrete actions, and [B] at the given normalised actions."""
        return None

    def temperature(self) -> Tensor | None:
        """The reward for a nat of entropy, if values are soft."""
        return None

    def actor_parameters(self) -> list[nn.Parameter]:
        """The weights of the policy, if it has its own."""
        return []


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


def require_finite_spaces(what: str, observations: Observations, actions: Actions) -> None:
    if not (observations.discrete and actions.discrete):
        raise ValueError(
            f"{what} needs Discrete observations and actions, got {observations.space} and {actions.space}"
        )
