"""Groups of episodes as a function's arguments, and its result as one weight for each episode."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.auditing.conventions import coarsest, to_numpy
from mdp_lab.auditing.definition import Precision
from mdp_lab.auditing.roles import MASK_ROLES
from mdp_lab.auditing.subject import Call, Subject

TOKENS = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Episodes in the order of their groups."""

    returns: Floats  # [B]
    groups: Ints  # [B]
    kept: Bools  # [B, TOKENS]
    gamma: float = 0.9

    @classmethod
    def of(cls, *groups: Any) -> "Sample":
        """From each group's returns. Responses differ in length."""
        returns = np.concatenate(groups).astype(float)
        lengths = TOKENS - 3 * np.arange(len(returns)) ** 2 % 7 % TOKENS
        labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return cls(returns, labels, np.arange(TOKENS) < lengths[:, None])

    @property
    def members(self) -> Iterator[Bools]:
        return (self.groups == group for group in range(self.groups[-1] + 1))

    def scaled(self, factor: float) -> "Sample":
        return replace(self, returns=factor * self.returns)


class Answer(NamedTuple):
    """One call. `weights` are [results, B, TOKENS], and are missing if the outcome has a failure."""

    sample: Sample
    inputs: dict[str, Any]
    weights: Floats | None
    outcome: Call
    precision: Precision = Precision()


@dataclass(frozen=True)
class GroupCall:
    """`layout` is "G" (one group), "NG" or "GN". `flat` joins those axes, and `tokens` adds one for time."""

    subject: Subject
    layout: str
    flat: bool
    tokens: bool
    size: int | None = None  # Of a group, if it may not be varied.
    plain_index: bool = True  # Whether the index stays a NumPy array.

    def __str__(self) -> str:
        if "group_index" in self.subject.convention.roles:
            text = "groups by index"
        elif self.layout == "G":
            text = "one group at a time"
        else:
            text = (
                "[groups, episodes]" if self.layout == "NG" else "[episodes, groups]"
            ) + ", flat" * self.flat
        return text + ", by token" * self.tokens + f", with groups of {self.size}" * bool(self.size)

    def __call__(self, sample: Sample) -> Answer:
        convention, places = self.subject.convention, self._places(sample)
        inputs = {a.keyword or a.role: self._input(sample, a.role, places) for a in convention.arguments}
        passed = [
            value if argument.role == "group_index" and self.plain_index else convention.to_framework(value)
            for argument, value in zip(convention.arguments, inputs.values(), strict=True)
        ]
        outcome = Call()
        originals = {name: np.copy(value) for name, value in inputs.items() if value is not None}
        result = self.subject.invoke(list(inputs.values()), passed, outcome)
        if outcome.failure:
            return Answer(sample, originals, None, outcome)
        try:
            arrays = [to_numpy(item) for item in self.subject.items(result, 1)]
            weights = np.stack([_by_episode(array, places) for array, _ in arrays])
        except (TypeError, ValueError, RuntimeError) as error:
            return Answer(sample, originals, None, replace(outcome, failure="wrong-shape", detail=str(error)))
        return Answer(
            sample, originals, weights, outcome, coarsest("float32", *(dtype for _, dtype in arrays))
        )

    def kept(self, sample: Sample) -> Bools:
        """The tokens that the function knows to be real."""
        return sample.kept | (not self.subject.convention.roles & MASK_ROLES)

    def arrange(self, sample: Sample, weights: Floats) -> Floats:
        return weights[self._places(sample)]

    def _places(self, sample: Sample) -> Ints:
        """Which episode stands where in the function's arrays."""
        episodes = len(sample.returns)
        if "group_index" in self.subject.convention.roles:
            return np.random.default_rng(0).permutation(episodes)
        places = np.arange(episodes).reshape(sample.groups[-1] + 1, -1)
        places = places.T if self.layout == "GN" else places
        return places.ravel() if self.flat else places

    def _input(self, sample: Sample, role: str, places: Ints) -> Any:
        convention, kept = self.subject.convention, self.kept(sample)
        match role:
            case "rewards":
                return (self._token_rewards(sample) if self.tokens else sample.returns)[places].astype(
                    convention.dtype
                )
            case "group_index":
                return sample.groups[places]
            case "group_size":
                return int((sample.groups == 0).sum())
            case "lengths":
                return kept.sum(axis=1)[places]
            case "gamma":
                return sample.gamma
            case "self":
                return None
        return (kept ^ (role == "padding"))[places].astype(convention.flag_dtype)

    def _token_rewards(self, sample: Sample) -> Floats:
        """Half of the return on the first token, and half on the last."""
        convention = self.subject.convention
        gamma = sample.gamma if "gamma" in convention.roles else convention.fixed["gamma"]
        last = self.kept(sample).sum(axis=1) - 1
        rewards = np.zeros(sample.kept.shape)
        rewards[:, 0] = sample.returns / 2
        rewards[np.arange(len(last)), last] += sample.returns / 2 / gamma**last
        return rewards


def _by_episode(array: NDArray[Any], places: Ints) -> Floats:
    if array.dtype.kind not in "fiuV" or array.size not in (places.size, places.size * TOKENS):
        raise ValueError(f"it returned {array.dtype} of shape {array.shape} for {places.size} episodes")
    weights = np.empty((places.size, TOKENS))
    weights[places.ravel()] = array.reshape(places.size, -1)
    return weights
