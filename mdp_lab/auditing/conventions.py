"""A calling convention: how a case becomes a function's arguments, and its result becomes [T, N] arrays."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import Bools, Floats
from mdp_lab.auditing.cases import SETTINGS, Case
from mdp_lab.auditing.definition import Precision, Reading
from mdp_lab.auditing.roles import (
    BOOTSTRAP_ROLES,
    ENTROPY_ROLES,
    FLAG_ROLES,
    MASK_ROLES,
    NEXT_ROLES,
    RATIO_ROLES,
    STANDARD,
)
from mdp_lab.auditing.signatures import Argument, roles_of

LAYOUTS = ("T", "T1", "TN", "NT", "TN1", "NT1")  # Time, environments, and a trailing axis of size 1.
ONE_COLUMN = ("T", "T1")
FRAMEWORKS = {"numpy": "numpy", "torch": "torch", "jax": "jax.numpy"}
_PRECISIONS = {
    "float32": Precision(2.0**-23, 1e-12, 3e38),
    "float16": Precision(2.0**-10, 1e-4, 6e4),
    "bfloat16": Precision(2.0**-7, 1e-12, 3e38),
}


@dataclass(frozen=True)
class Convention:
    """`layouts` are those that the function takes, and `fixed` holds the settings that may not be varied."""

    arguments: tuple[Argument, ...]
    fixed: Mapping[str, Any]
    layouts: tuple[str, ...] = ("T", "TN")
    framework: str = "numpy"
    dtype: str = "float64"
    flag_dtype: str = "bool"

    @cached_property
    def roles(self) -> frozenset[str]:
        return roles_of(self.arguments)

    @property
    def is_standard(self) -> bool:
        """Whether it takes what `ml.gae` takes, and so is expected to return what that returns."""
        return self.roles == set(STANDARD)

    @property
    def is_off_policy(self) -> bool:
        return bool(self.roles & RATIO_ROLES)

    @cached_property
    def is_token_level(self) -> bool:
        """Whether each column is one whole response, under a mask."""
        return bool(self.roles & MASK_ROLES) and not self.roles & (FLAG_ROLES | RATIO_ROLES)

    @property
    def is_partly_tested(self) -> bool:
        """Whether it takes a mask beside something that leaves the mask's meaning open."""
        return bool(self.roles & MASK_ROLES and self.roles & (FLAG_ROLES | BOOTSTRAP_ROLES | RATIO_ROLES))

    @property
    def has_window(self) -> bool:
        return self.fixed.get("n", 0) is not None

    @property
    def is_one_step(self) -> bool:
        """Whether each row stands alone, so that a truncation needs no flag."""
        return bool(self.roles & NEXT_ROLES) and (self.fixed.get("n") == 1 or self.fixed.get("lam") == 0)

    @property
    def estimator(self) -> str:
        if "q_values" in self.roles:
            name = "Retrace"
        elif self.is_off_policy:
            name = "V-trace"
        elif self.has_window:
            name = "one-step" if self.fixed.get("n") == 1 else "n-step"
        else:
            name = "Monte Carlo" if self.fixed.get("lam") == 1 else "GAE"
        return "soft " * bool(self.roles & ENTROPY_ROLES) + "token-level " * self.is_token_level + name

    @property
    def takes_columns(self) -> bool:
        return self.layouts[-1] not in ONE_COLUMN

    @property
    def expresses_truncation(self) -> bool:
        """Whether the function can tell a truncation from a termination, and has the value beyond it."""
        flags = self.roles & FLAG_ROLES
        is_enough = len(flags) > 1 or (
            self.is_one_step and bool(flags & {"terminated", "not_done", "discounts"})
        )
        return is_enough and bool(self.roles & NEXT_ROLES)

    def admit(self, case: Case) -> Case:
        """The nearest case that can be put to the function."""
        changes = {**self.fixed, "flat": case.columns == 1 and "T" in self.layouts}
        if self.takes_columns and not case.flat:
            changes["flat"] = False
        if not self.is_off_policy:
            changes["ratios"] = np.ones_like(case.ratios)
        elif "q_values" in self.roles:  # Retrace has one clip.
            changes["rho_max"] = changes.get("c_max", case.c_max)
        elif "c_max" not in self.fixed:  # V-trace assumes c_max <= rho_max.
            changes["c_max"] = min(case.c_max, changes.get("rho_max", case.rho_max))
        if self.is_token_level:
            changes["masked"] = self._masked(case)
        if "q_values" in self.roles and case.q_values is None:
            changes["q_values"] = case.values + np.roll(case.rewards, 1, axis=0) / 2 - case.rewards / 4
        if self.roles & ENTROPY_ROLES and case.next_entropies is None:
            changes["next_entropies"] = case.rewards / 2 - np.roll(case.rewards, 1, axis=0) + case.values / 8
        if "truncated_only" in self.roles:
            changes["truncated"] = case.truncated & ~case.terminated
        if not self.roles & FLAG_ROLES:
            changes["terminated"] = changes["truncated"] = np.zeros_like(case.terminated)
        if self.is_token_level or not self.roles & BOOTSTRAP_ROLES:
            changes["next_values"] = np.concatenate([case.next_values[:-1], 0 * case.next_values[-1:]])
        if (case.reward_dtype or "").startswith("int"):
            changes["rewards"] = case.rewards.round()
        return case.but(**changes).linked()

    def inputs(self, case: Case) -> list[Any]:
        """The arguments in order, as new NumPy arrays in the function's layout, and plain numbers."""
        return [self._input(case, argument.role) for argument in self.arguments]

    def to_framework(self, value: Any) -> Any:
        """Besides `FRAMEWORKS`, there are Python's "list", and "scalar" for one transition at a time."""
        if self.framework in ("numpy", "scalar") or not isinstance(value, np.ndarray | np.generic):
            return value
        if self.framework == "list":
            return value.tolist()
        return importlib.import_module(FRAMEWORKS[self.framework]).asarray(np.asarray(value))

    def arrange(self, case: Case, array: NDArray[Any]) -> NDArray[Any]:
        """[T, N] in the function's layout."""
        layout = self._layout(case)
        array = array[:, 0] if layout in ONE_COLUMN else array.T if layout.startswith("N") else array
        return array[..., None] if layout.endswith("1") else array

    def time_major(self, case: Case, array: Floats) -> Floats:
        """The inverse of `arrange`."""
        if self._layout(case).startswith("N"):
            return array.reshape(case.columns, case.steps).T
        return array.reshape(case.steps, case.columns)

    def _masked(self, case: Case) -> Bools:
        """A probe's last termination ends the response, and its truncations are gaps in it."""
        masked, has_gaps = (
            case.masked,
            "response_mask" in self.roles and not (self.has_window or self.is_partly_tested),
        )
        if masked is None:
            is_past_end = ~np.logical_or.accumulate(case.terminated[::-1])[::-1] & case.terminated.any(axis=0)
            masked = is_past_end | (case.truncated & has_gaps)
        masked = masked.copy() if has_gaps else np.logical_or.accumulate(masked)
        masked[0] &= ~masked.all(axis=0)
        return masked

    def _layout(self, case: Case) -> str:
        return "T" if case.flat else self.layouts[-1]

    def _input(self, case: Case, role: str) -> Any:
        if role in SETTINGS:
            return getattr(case, role)
        if role == "self":
            return None
        dtype = "int64" if role == "lengths" else case.dtype or self.dtype
        if role == "rewards":
            dtype = case.reward_dtype or dtype
        if role == "next_action_values":  # Each of four actions is the best in turn.
            join = np.concatenate if self._layout(case).endswith("1") else np.stack
            return join([self.arrange(case, _rival(case, a, 4)) for a in range(4)], axis=-1).astype(dtype)
        content = self._content(case, role)
        array = content.astype(self.flag_dtype if content.dtype == bool else dtype)
        if array.ndim == 2:
            return np.ascontiguousarray(self.arrange(case, array))
        if self._layout(case) == "T1":
            return array
        return array[0] if case.flat else array[:, None] if self._layout(case).endswith("1") else array

    def _content(self, case: Case, role: str) -> NDArray[Any]:
        match role:
            case "values_and_last":
                return np.concatenate([case.values, case.next_values[-1:]])
            case "last_value" | "last_done":
                return np.array((case.next_values if role == "last_value" else case.ended)[-1])
            case "next_values" if case.masked is not None:
                return Reading.of(case).next_values
            case "done":
                return case.ended
            case "episode_starts":
                return np.concatenate([np.zeros_like(case.ended[:1]), case.ended[:-1]])
            case "not_done" | "discounts":
                stops = case.terminated if "truncated" in self.roles or self.is_one_step else case.ended
                return np.where(stops, 0.0, case.gamma if role == "discounts" else 1.0)
            case "starts_and_last" | "continues_and_last":
                starts = np.concatenate([np.zeros_like(case.ended[:1]), case.ended])
                return starts if role == "starts_and_last" else 1.0 - starts
            case "truncated_only":
                return case.truncated
            case "response_mask" | "valid" | "padding":
                return case.kept ^ (role == "padding")
            case "lengths":
                return np.asarray(case.kept.sum(axis=0))
            case "next_q1" | "next_q2":
                return -_rival(case.scaled(-1), int(role == "next_q2"), 2)
            case "next_log_probs":
                return -np.asarray(case.next_entropies)
            case "log_ratios":
                return np.log(case.ratios)
            case "log_policy":
                return np.log(case.ratios / (1 + case.ratios))
            case "log_behaviour":
                return -np.log1p(case.ratios)
        return np.asarray(getattr(case, role))


def _rival(case: Case, index: int, count: int) -> Floats:
    """One of `count` arrays whose maximum is the next values."""
    is_best = (np.indices(case.rewards.shape).sum(axis=0) + (case.rewards > 0)) % count == index
    return np.where(is_best, case.next_values, case.next_values - np.abs(case.next_values) / 2)


def to_numpy(array: Any) -> tuple[NDArray[Any], str]:
    """A copy of a list, or of any framework's array, and the name of the dtype that it had."""
    if hasattr(array, "detach"):
        tensor = array.detach().cpu()
        name = str(tensor.dtype).removeprefix("torch.")
        return np.array((tensor.float() if name == "bfloat16" else tensor).numpy()), name
    if isinstance(array, list | tuple) and array and hasattr(array[0], "detach"):
        rows, names = zip(*map(to_numpy, array), strict=True)
        return np.stack(rows), names[0]
    copy = np.array(array)
    return copy, copy.dtype.name


def coarsest(*dtypes: str | None) -> Precision:
    return max(_PRECISIONS.get(dtype or "", Precision()) for dtype in dtypes)
