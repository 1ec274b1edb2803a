"""The function under audit, called so that nothing it does can stop the audit."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.conventions import Convention, coarsest, to_numpy
from mdp_lab.auditing.definition import Precision
from mdp_lab.auditing.patience import Overdue, Patience
from mdp_lab.user_code import describe_error


@dataclass(kw_only=True)
class Call:
    """How one call went."""

    failure: str | None = None  # "raises", "wrong-shape", or "overdue" once the time is up.
    detail: str = ""
    exhausted: bool = False  # It ran out of memory or of stack.
    changed: list[str] = field(default_factory=list)  # The roles of the arguments that it wrote into.
    seconds: float = 0.0


@dataclass
class Outcome(Call):
    """A call on a case. `outputs` are [T, N] in float64, and are missing if there is a `failure`."""

    case: Case
    outputs: list[Floats] = field(default_factory=list)
    precision: Precision = field(default_factory=Precision)
    has_gradient: bool = False


@dataclass(frozen=True)
class Subject:
    """`wanted` says which of the returned items to audit; None is every array among them."""

    fn: Callable[..., Any]
    convention: Convention
    wanted: tuple[bool, ...] | None = None
    patience: Patience = field(default_factory=Patience)

    def __call__(self, case: Case, tracked: Collection[str] = ()) -> Outcome:
        """`tracked` are the roles whose tensors are to require a gradient."""
        convention, outcome = self.convention, Outcome(case)
        inputs = convention.inputs(case)
        passed = [
            tensor.requires_grad_().clone() if argument.role in tracked else tensor
            for argument, tensor in zip(
                convention.arguments, map(convention.to_framework, inputs), strict=True
            )
        ]
        result = self.invoke(inputs, passed, outcome)
        if not outcome.failure:
            try:
                self._read(result, outcome)
            except (TypeError, ValueError, RuntimeError) as error:
                outcome.failure, outcome.detail, outcome.outputs = "wrong-shape", str(error), []
        return outcome

    def invoke(self, inputs: Sequence[Any], passed: Sequence[Any], call: Call) -> Any:
        """The result for the arguments `passed`, which share the memory of the NumPy `inputs`."""
        arguments = self.convention.arguments
        before = [value.tobytes() if isinstance(value, np.ndarray) else None for value in inputs]
        positional = [
            value for argument, value in zip(arguments, passed, strict=True) if not argument.keyword
        ]
        keywords = {a.keyword: value for a, value in zip(arguments, passed, strict=True) if a.keyword}
        fn = np.vectorize(self.fn, otypes=[float]) if self.convention.framework == "scalar" else self.fn
        start = time.process_time()
        try:
            result = self.patience.call(partial(fn, *positional, **keywords))
        except (Exception, SystemExit, Overdue) as error:
            call.failure, call.detail = (
                "overdue" if self.patience.ran_out else "raises",
                describe_error(error),
            )
            call.exhausted = isinstance(error, MemoryError | RecursionError)
            return None
        call.seconds = time.process_time() - start
        for argument, value, given, original in zip(arguments, inputs, passed, before, strict=True):
            is_edited_list = isinstance(given, list) and given != value.tolist()
            if is_edited_list or (original is not None and value.tobytes() != original):
                call.changed.append(argument.role)
        return result

    def _read(self, result: Any, outcome: Outcome) -> None:
        case, convention = outcome.case, self.convention
        shape = convention.arrange(case, case.rewards).shape
        dtypes = [case.dtype or convention.dtype, case.reward_dtype]
        for item in self.items(result, len(shape)):
            array, dtype = to_numpy(item)
            if array.dtype.kind not in "fiub" and dtype != "bfloat16":
                raise ValueError(f"it returned {type(item).__name__}, not an array of real numbers")
            if array.shape != shape:
                raise ValueError(f"it returned shape {array.shape} for rewards of shape {shape}")
            output = convention.time_major(case, array.astype(np.float64))
            # A masked token may get any number, but a NaN there would spread through the masked loss.
            outcome.outputs.append(output if case.masked is None else output * case.kept)
            outcome.has_gradient |= getattr(item, "requires_grad", False)
            dtypes.append(dtype)
        outcome.precision = coarsest(*dtypes)

    def items(self, result: Any, axes: int) -> list[Any]:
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
