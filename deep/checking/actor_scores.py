"""The scores psi(s, a) = grad log policy(a | s) of a real network, for `ml.gradient_moments`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact.limits import MOST_ENTRIES, require_room


@dataclass(frozen=True)
class Actor:
    """A differentiable policy over states counted from 0. `log_policy` takes [B] states to [B, A].

    Gradients are flat, in the order of `parameters`, and never touch a parameter's `.grad`.
    """

    log_policy: Callable[[Ints], Tensor]
    parameters: Sequence[Tensor]
    n_states: int
    n_actions: int

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters)

    def scores(self) -> Floats:
        """[S, A, D]."""
        shape = self.n_states, self.n_actions, self.size
        require_room("the scores of this network", shape, "compact=True keeps only their inner products")
        table = np.empty(shape)
        for state, block in enumerate(self._blocks()):
            table[state] = block
        return table

    def compact_scores(self) -> Floats:
        """Scores in other coordinates, with the same inner products, and so the same errors and cosines.

        Most weights of a network on one-hot states belong to a single state. Those span at most A directions.
        """
        states, actions = self.n_states, self.n_actions
        if states * actions * self.size <= MOST_ENTRIES // 16:
            return self.scores()
        require_room("the scores of this network", (states, actions, states * actions), "use a smaller model")
        users, blocks = np.zeros(self.size, dtype=np.intp), []
        for block in self._blocks():
            used = np.flatnonzero(block.any(axis=0))
            users[used] += 1
            blocks.append((used, block[:, used]))
            shape = states, actions, int(np.count_nonzero(users > 1)) + states * actions
            require_room("the scores of this network", shape, "use a smaller network")
        table, place = np.zeros(shape), np.cumsum(users > 1) - 1
        for state, (used, block) in enumerate(blocks):
            is_shared = users[used] > 1
            own = np.linalg.qr(block[:, ~is_shared].T.astype(np.float64)).R.T
            start = shape[2] - (states - state) * actions
            table[state][:, place[used[is_shared]]] = block[:, is_shared]
            table[state, :, start : start + own.shape[1]] = own
        return table

    def pullback(self, weights: Floats) -> Floats:
        """The sum of weights(s, a) psi(s, a), [D], by one backward pass."""
        # Scaled, so that a tiny gradient does not vanish in float32.
        scale = float(np.abs(weights).max()) or 1.0
        with torch.enable_grad():
            log_policy = self.log_policy(np.arange(self.n_states))
            return scale * self._gradient(log_policy, torch.as_tensor(weights / scale)).astype(np.float64)

    def _blocks(self) -> Iterator[Floats]:
        """[A, D] for each state in turn."""
        for state in range(self.n_states):
            with torch.enable_grad():
                log_policy = self.log_policy(np.array([state]))[0]
            yield np.stack([self._gradient(log_policy, pick) for pick in torch.eye(self.n_actions)])

    def _gradient(self, output: Tensor, weights: Tensor) -> Floats:
        parts = torch.autograd.grad(
            output, self.parameters, weights.to(output), retain_graph=True, materialize_grads=True
        )
        return torch.cat([part.reshape(-1) for part in parts]).numpy(force=True)
