"""A calling convention: how a case becomes a function's arguments, and its result becomes [T, N] arrays."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import Floats
from mdp_lab.auditing.cases import SETTINGS, Case
from mdp_lab.auditing.definition import Precision
from mdp_lab.auditing.signatures import FLAG_ROLES, STANDARD, Argument

LAYOUTS = ("T", "TN", "NT", "TN1", "NT1")  # Time, environments, and a trailing axis of size 1.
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
        return frozenset(argument.role for argument in self.arguments)

    @property
    def is_standard(self) -> bool:
        """Whether it takes what `ml.gae` takes, and so is expected to return what that returns."""
        return self.roles == set(STANDARD)

    @property
    def is_off_policy(self) -> bool:
        return bool(self.roles & {"ratios", "log_ratios", "log_policy"})

    @property
    def takes_columns(self) -> bool:
        return self.layouts != ("T",)

    @property
    def expresses_truncation(self) -> bool:
        """Whether the function can tell a truncation from a termination, and has the value beyond it."""
        return len(self.roles & FLAG_ROLES) > 1 and "next_values" in self.roles

    def admit(self, case: Case) -> Case:
        """The nearest case that can be put to the function."""
        changes = {**self.fixed, "flat": case.columns == 1 and "T" in self.layouts}
        if self.takes_columns and not case.flat:
            changes["flat"] = False
        if not self.is_off_policy:
            changes["ratios"] = np.ones_like(case.ratios)
        elif "c_max" not in self.fixed:  # V-trace assumes c_max <= rho_max.
            changes["c_max"] = min(case.c_max, changes.get("rho_max", case.rho_max))
        if not self.roles & FLAG_ROLES:
            changes["terminated"] = changes["truncated"] = np.zeros_like(case.terminated)
        if not self.roles & {"next_values", "last_value", "values_and_last"}:
            changes["next_values"] = np.concatenate([case.next_values[:-1], 0 * case.next_values[-1:]])
        if (case.reward_dtype or "").startswith("int"):
            changes["rewards"] = case.rewards.round()
        return case.but(**changes).linked()

    def inputs(self, case: Case) -> list[Any]:
        """The arguments in order, as new NumPy arrays in the function's layout, and plain numbers."""
        return [self._input(case, argument.role) for argument in self.arguments]

    def to_framework(self, value: Any) -> Any:
        if self.framework == "numpy" or not isinstance(value, np.ndarray | np.generic):
            return value
        return importlib.import_module(FRAMEWORKS[self.framework]).asarray(np.asarray(value))

    def arrange(self, case: Case, array: NDArray[Any]) -> NDArray[Any]:
        """[T, N] in the function's layout."""
        layout = self._layout(case)
        array = array[:, 0] if layout == "T" else array.T if layout.startswith("N") else array
        return array[..., None] if layout.endswith("1") else array

    def time_major(self, case: Case, array: Floats) -> Floats:
        """The inverse of `arrange`."""
        if self._layout(case).startswith("N"):
            return array.reshape(case.columns, case.steps).T
        return array.reshape(case.steps, case.columns)

    def _layout(self, case: Case) -> str:
        return "T" if case.flat else self.layouts[-1]

    def _input(self, case: Case, role: str) -> Any:
        if role in SETTINGS:
            return getattr(case, role)
        dtype = case.dtype or self.dtype
        if role == "rewards":
            dtype = case.reward_dtype or dtype
        content = self._content(case, role)
        array = content.astype(self.flag_dtype if content.dtype == bool else dtype)
        if array.ndim == 2:
            return np.ascontiguousarray(self.arrange(case, array))
        return array[0] if case.flat else array[:, None] if self._layout(case).endswith("1") else array

    def _content(self, case: Case, role: str) -> NDArray[Any]:
        match role:
            case "values_and_last":
                return np.concatenate([case.values, case.next_values[-1:]])
            case "last_value" | "last_done":
                return np.array((case.next_values if role == "last_value" else case.ended)[-1])
            case "done":
                return case.ended
            case "episode_starts":
                return np.concatenate([np.zeros_like(case.ended[:1]), case.ended[:-1]])
            case "not_done" | "discounts":
                stops = case.terminated if "truncated" in self.roles else case.ended
                return np.where(stops, 0.0, case.gamma if role == "discounts" else 1.0)
            case "log_ratios":
                return np.log(case.ratios)
            case "log_policy":
                return np.log(case.ratios / (1 + case.ratios))
            case "log_behaviour":
                return -np.log1p(case.ratios)
        return np.asarray(getattr(case, role))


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
