"""What an agent asks of its networks, on a batch of inputs x."""

from typing import NamedTuple

from torch import Generator, Tensor, nn

from deep.actions.heads import Head


class Inputs(NamedTuple):
    """A batch: what the networks see, which actions are legal, and the states that a table is read at.

    With `rows`, `seen` holds each observation once, and the batch's are `seen[rows]`.
    """

    seen: Tensor
    legal: Tensor | None = None
    states: Tensor | None = None
    rows: Tensor | None = None

    @property
    def table_rows(self) -> Tensor:
        """Without a model that has observations, a Discrete observation is the state."""
        return self.seen if self.states is None else self.states

    def through(self, network: nn.Module) -> Tensor:
        """A network's outputs for each observation of the batch."""
        outputs: Tensor = network(self.seen)
        return outputs if self.rows is None else outputs.index_select(0, self.rows)

    def first(self, count: int) -> "Inputs":
        cut = Inputs._make(None if part is None else part[:count] for part in self)
        return cut if self.rows is None else cut._replace(seen=self.seen)


class Networks(nn.Module):
    """The policy is `head`, over `policy_outputs`. What an agent does not have is None.

    Those outputs are masked, so that all that follows from them obeys the legal actions. A frozen table of
    probabilities and an oracle's values are by state: they are `policy_table` and `value_table`.
    """

    head: Head

    def policy_table(self) -> Tensor | None:
        return None

    def value_table(self) -> Tensor | None:
        return None

    def policy_outputs(self, x: Inputs) -> Tensor:
        raise NotImplementedError

    def act(self, x: Inputs, generator: Generator) -> Tensor:
        return self.head.sample(self.policy_outputs(x), generator)

    def mode(self, x: Inputs) -> Tensor:
        return self.head.mode(self.policy_outputs(x))

    def probabilities(self, x: Inputs) -> Tensor | None:
        return self.head.probabilities(self.policy_outputs(x))

    def value(self, x: Inputs) -> Tensor | None:
        """[B], from a V critic."""
        return None

    def q(self, x: Inputs, actions: Tensor | None = None) -> Tensor | None:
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
