"""The function under audit, called so that nothing it does can stop the audit."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.conventions import Convention, coarsest, to_numpy
from mdp_lab.auditing.definition import Precision
from mdp_lab.user_code import describe_error


@dataclass
class Outcome:
    """One call. `outputs` are [T, N] in float64, and are missing if there is a `failure`."""

    case: Case
    outputs: list[Floats] = field(default_factory=list)
    precision: Precision = field(default_factory=Precision)
    failure: str | None = None  # "raises" or "wrong-shape".
    detail: str = ""
    exhausted: bool = False  # It ran out of memory or of stack.
    changed: list[str] = field(default_factory=list)  # The roles of the arguments that it wrote into.
    seconds: float = 0.0


@dataclass(frozen=True)
class Subject:
    """`wanted` says which of the returned items to audit; None is every array among them."""

    fn: Callable[..., Any]
    convention: Convention
    wanted: tuple[bool, ...] | None = None

    def __call__(self, case: Case) -> Outcome:
        convention, outcome = self.convention, Outcome(case)
        inputs = convention.inputs(case)
        before = [np.array(value).tobytes() for value in inputs]
        passed = list(zip(convention.arguments, map(convention.to_framework, inputs), strict=True))
        start = time.process_time()
        try:
            result = self.fn(
                *(value for argument, value in passed if not argument.keyword),
                **{argument.keyword: value for argument, value in passed if argument.keyword},
            )
        except (Exception, SystemExit) as error:
            outcome.failure, outcome.detail = "raises", describe_error(error)
            outcome.exhausted = isinstance(error, MemoryError | RecursionError)
            return outcome
        outcome.seconds = time.process_time() - start
        for argument, value, original in zip(convention.arguments, inputs, before, strict=True):
            if isinstance(value, np.ndarray) and value.tobytes() != original:
                outcome.changed.append(argument.role)
        try:
            self._read(result, outcome)
        except (TypeError, ValueError, RuntimeError) as error:
            outcome.failure, outcome.detail, outcome.outputs = "wrong-shape", str(error), []
        return outcome

    def _read(self, result: Any, outcome: Outcome) -> None:
        case, convention = outcome.case, self.convention
        shape = convention.arrange(case, case.rewards).shape
        dtypes = [case.dtype or convention.dtype, case.reward_dtype]
        for item in self._items(result, len(shape)):
            array, dtype = to_numpy(item)
            if array.dtype.kind not in "fiub" and dtype != "bfloat16":
                raise ValueError(f"it returned {type(item).__name__}, not an array of real numbers")
            if array.shape != shape:
                raise ValueError(f"it returned shape {array.shape} for rewards of shape {shape}")
            outcome.outputs.append(convention.time_major(case, array.astype(np.float64)))
            dtypes.append(dtype)
        outcome.precision = coarsest(*dtypes)

    def _items(self, result: Any, axes: int) -> list[Any]:
        """A sequence holds several results, unless it is the rows of one."""
        if isinstance(result, Mapping):
            result = tuple(result.values())
        is_several = isinstance(result, tuple | list) and any(_axes(item) >= axes for item in result[:8])
        items = list(result) if is_several else [result]
        if self.wanted is None:
            return [item for item in items if _axes(item)] or items
        if len(items) != len(self.wanted):
            raise ValueError(f"it returned {len(items)} results, not {len(self.wanted)}")
        return [item for item, wanted in zip(items, self.wanted, strict=True) if wanted]


def _axes(item: Any) -> int:
    if isinstance(item, list | tuple):
        return 1 + _axes(item[0]) if item else 1
    return int(getattr(item, "ndim", 0))
