"""The scores psi(s, a) = grad log policy(a | s) of a real network, for `ml.gradient_moments`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mdp_lab.arrays import Floats, Ints
from mdp_lab.checking.aliasing import Views
from mdp_lab.exact.limits import MOST_ENTRIES, require_room

BATCH = 4096


@dataclass(frozen=True)
class Actor:
    """A differentiable policy on a model. `log_policy` takes [B] of its `views`, by number, to [B, A].

    Gradients are flat, in the order of `parameters`, and never touch a parameter's `.grad`.
    """

    log_policy: Callable[[Ints], Tensor]
    parameters: Sequence[Tensor]
    views: Views
    label = "the policy's weights"

    @property
    def n_actions(self) -> int:
        return self.views.mdp.n_actions

    @property
    def n_views(self) -> int:
        return len(self.views.states)

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters)

    def scores(self) -> Floats:
        """[S, A, D]."""
        shape = self.views.mdp.n_states, self.n_actions, self.size
        require_room("the scores of this network", shape, "compact=True keeps only their inner products")
        table = np.empty(shape)
        for view, block in enumerate(self._blocks()):
            table[self.views.ids == view] = block
        return table

    def table(self) -> Floats:
        """Scores in other coordinates, with the same inner products, and so the same errors and cosines.

        Most weights of a network on one-hot states belong to a single state. Those span at most A directions.
        """
        every, states, actions = self.views.mdp.n_states, self.n_views, self.n_actions
        if every * actions * self.size <= MOST_ENTRIES // 16:
            return self.scores()
        require_room("the scores of this network", (every, actions, states * actions), "use a smaller model")
        users, blocks = np.zeros(self.size, dtype=np.intp), []
        for block in self._blocks():
            used = np.flatnonzero(block.any(axis=0))
            users[used] += 1
            blocks.append((used, block[:, used]))
            shape = states, actions, int(np.count_nonzero(users > 1)) + states * actions
            require_room("the scores of this network", (every, *shape[1:]), "use a smaller network")
        table, place = np.zeros(shape), np.cumsum(users > 1) - 1
        for state, (used, block) in enumerate(blocks):
            is_shared = users[used] > 1
            own = np.linalg.qr(block[:, ~is_shared].T.astype(np.float64)).R.T
            start = shape[2] - (states - state) * actions
            table[state][:, place[used[is_shared]]] = block[:, is_shared]
            table[state, :, start : start + own.shape[1]] = own
        return table if self.views.mdp.observed is None else table[self.views.ids]

    def pullback(self, weights: Floats) -> Floats:
        """The sum of weights(s, a) psi(s, a), [D], by one backward pass."""
        return self.pullbacks([weights])[0]

    def pullbacks(self, several: Sequence[Floats]) -> list[Floats]:
        by_state = np.array(several)
        # Scaled, so that a tiny gradient does not vanish in float32.
        scales = np.abs(by_state).max(axis=(1, 2))
        by_view = self.views.totals(by_state) / np.where(scales > 0, scales, 1)[:, None, None]
        found = np.zeros((len(several), self.size))
        for places in self._batches():
            found += self._backward(places, torch.from_numpy(by_view[:, places])).numpy(force=True)
        return list(scales[:, None] * found)

    def along(self, direction: Floats) -> Floats:
        """psi(s, a) . direction, [S, A]. A pullback is linear in its weights, so this is its own gradient."""
        parts = []
        with torch.enable_grad():
            for places in self._batches():
                log_policy = self.log_policy(places)
                weights = torch.zeros_like(log_policy, requires_grad=True)
                pulled = torch.autograd.grad(
                    log_policy, self.parameters, weights, create_graph=True, materialize_grads=True
                )
                flat = torch.cat([part.reshape(-1) for part in pulled])
                parts.append(torch.autograd.grad(flat, weights, torch.as_tensor(direction).to(flat))[0])
        return torch.cat(parts).numpy(force=True).astype(np.float64)[self.views.ids]

    def _batches(self) -> list[Ints]:
        return [np.arange(first, min(first + BATCH, self.n_views)) for first in range(0, self.n_views, BATCH)]

    def _blocks(self) -> Iterator[Floats]:
        """[A, D] for each view in turn."""
        for state in range(self.n_views):
            with torch.enable_grad():
                log_policy = self.log_policy(np.array([state]))[0]
            yield flat_gradients(log_policy, self.parameters, torch.eye(self.n_actions)).numpy(force=True)

    @torch.enable_grad()
    def _backward(self, places: Ints, several: Tensor) -> Tensor:
        """[K, D], for [K, B, A] weights on the log policy at those places."""
        return flat_gradients(self.log_policy(places), self.parameters, several)


def flat_gradients(output: Tensor, parameters: Sequence[Tensor], several: Tensor) -> Tensor:
    """[K, D]: the gradient of each of K weighted sums of `output`."""
    each = (
        torch.autograd.grad(output, parameters, weights.to(output), retain_graph=True, materialize_grads=True)
        for weights in several
    )
    return torch.stack([torch.cat([part.reshape(-1) for part in parts]) for parts in each])
