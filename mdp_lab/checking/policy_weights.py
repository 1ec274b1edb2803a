"""The weights that a policy's gradient is taken in: a table of scores, or a softmax."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.checking.aliasing import Views, is_blind, totals
from mdp_lab.exact.gradients.scores import Scores, SoftmaxScores
from mdp_lab.exact.limits import require_room
from mdp_lab.exact.terms import Setting


class PolicyWeights(Protocol):
    """The scores psi(s, a) = grad log policy(a | s), in three forms. Only `table` takes much room."""

    @property
    def label(self) -> str: ...

    def pullback(self, weights: Floats) -> Floats:
        """The sum of weights(s, a) psi(s, a), [D]."""

    def pullbacks(self, several: Sequence[Floats]) -> list[Floats]:
        """`pullback` of each. A network needs only one forward pass for them all."""
        return [self.pullback(weights) for weights in several]

    def along(self, direction: Floats) -> Floats:
        """psi(s, a) . direction, [S, A]."""

    def table(self) -> Floats | None:
        """[S, A, D], in any coordinates that keep the inner products. None is a softmax for each state."""


@dataclass(frozen=True, eq=False)
class GivenScores(PolicyWeights):
    scores: Scores
    label = "the policy's weights"

    def pullback(self, weights: Floats) -> Floats:
        return self.scores.combine(weights)

    def along(self, direction: Floats) -> Floats:
        return self.scores.table @ direction

    def table(self) -> Floats:
        return self.scores.table


@dataclass(frozen=True, eq=False)
class TabularSoftmax(PolicyWeights):
    """One logit for each action and each of `ids`. `by_state` is the same with one for each state."""

    by_state: Scores
    ids: Ints
    label = "a tabular softmax"

    def pullback(self, weights: Floats) -> Floats:
        return totals(self.ids, self.by_state.combine(weights).reshape(weights.shape)).ravel()

    def along(self, direction: Floats) -> Floats:
        policy = self.by_state.setting.policy
        logits = direction.reshape(-1, policy.shape[1])[self.ids]
        return np.asarray(logits - np.vecdot(policy, logits)[:, None])

    def table(self) -> Floats | None:
        policy, rows = self.by_state.setting.policy, int(self.ids.max()) + 1
        states, actions = policy.shape
        if rows == states:
            return None
        require_room("the scores of a softmax", (states, actions, rows * actions), "use a smaller model")
        table = np.zeros((states, actions, rows, actions))
        table[np.arange(states), :, self.ids] = np.eye(actions) - policy[:, None]
        return table.reshape(states, actions, -1)


def softmax_weights(setting: Setting) -> TabularSoftmax:
    """States that look alike share their logits, unless the policy tells them apart."""
    mdp, ids = setting.mdp, Views.of(setting.mdp).ids
    ids = ids if is_blind(mdp, ids, setting.policy) else np.arange(mdp.n_states)
    return TabularSoftmax(SoftmaxScores(setting), ids)
