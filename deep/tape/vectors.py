"""A short vector of float32 as a numba type, so that a kernel can keep its sums in the processor's registers.

Vectors take + - * / and comparisons, lane by lane, with each other and with numbers. A comparison gives 1
or 0. Each lane rounds as a lone float32 would.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

Vector: TypeAlias = Any  # It exists only in compiled code.

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Four wide vectors must fit in the registers, beside their operands. A narrow one is a single register.
WIDE, NARROW = (64, 16) if "+avx512f" in _FEATURES else (16, 8)
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_FLOAT, kind.width))
)


def _repeated(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


lower_cast(types.Number, _VectorType)(
    lambda context, builder, number, vector, value: _repeated(
        builder, context.cast(builder, value, number, types.float32), vector.width
    )
)


def _llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), args)


def _lane_by_lane(function: Any, arity: int, build: Callable[..., Any]) -> None:
    """Let kernels call `function` on vectors. Any numbers among its arguments are repeated in every lane."""

    def signature(a: Any, b: Any = None, c: Any = None) -> Any:
        vector = next((kind for kind in (a, b, c) if isinstance(kind, _VectorType)), None)
        return vector and vector(*[vector] * arity)

    type_callable(function)(lambda _: signature)
    lower_builtin(function, *[_VectorType] * arity)(lambda _, builder, __, args: build(builder, *args))


def _function(arity: int, build: Callable[..., Any]) -> Callable[..., Vector]:
    def compiled_only(*vectors: Vector) -> Vector:
        raise NotImplementedError

    _lane_by_lane(compiled_only, arity, build)
    return compiled_only


def _standard(name: str) -> Callable[..., Any]:
    return lambda builder, a, *others: _llvm(builder, f"{name}.v{a.type.count}f32", a.type, a, *others)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), a.type)


def _where(builder: Any, condition: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", condition, condition.type(None)), a, b)


def _as_exponent(builder: Any, a: Any) -> Any:
    bits = builder.bitcast(a, ir.VectorType(_INT, a.type.count))
    return builder.bitcast(builder.shl(bits, bits.type([23] * a.type.count)), a.type)


_lane_by_lane(operator.add, 2, ir.IRBuilder.fadd)
_lane_by_lane(operator.sub, 2, ir.IRBuilder.fsub)
_lane_by_lane(operator.mul, 2, ir.IRBuilder.fmul)
_lane_by_lane(operator.truediv, 2, ir.IRBuilder.fdiv)
_lane_by_lane(operator.lt, 2, _comparison("<"))
_lane_by_lane(operator.le, 2, _comparison("<="))
multiply_add = _function(3, _standard("fmuladd"))  # a * b + c
sqrt = _function(1, _standard("sqrt"))
where = _function(3, _where)
as_exponent = _function(1, _as_exponent)  # The float whose exponent's bits are the lowest bits of this one.


def _zeros(_: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = _VectorType(width.literal_value)
    return vector(width), lambda context, *_: context.get_value_type(vector)(None)


def _pointer(_: Any, address: Any, dtype: Any) -> Any:
    pointer = types.CPointer(dtype.instance_type)
    return pointer(address, dtype), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


def _first_lanes(builder: Any, count: Any, width: int) -> Any:
    places = ir.VectorType(_INT, width)(list(range(width)))
    return builder.icmp_signed("<", places, _repeated(builder, builder.trunc(count, _INT), width))


def _load(_: Any, address: Any, count: Any, rest: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (address, count, others), width = args, rest.width
        pointer = builder.inttoptr(address, others.type.as_pointer())
        result = cgutils.alloca_once(builder, others.type)
        with builder.if_else(builder.icmp_signed("<", count, count.type(width))) as (part, whole):
            with part:
                mask, name = _first_lanes(builder, count, width), f"masked.load.v{width}f32.p0"
                builder.store(_llvm(builder, name, others.type, pointer, _INT(4), mask, others), result)
            with whole:
                builder.store(builder.load(pointer, align=4), result)
        return builder.load(result)

    return rest(types.int64, types.int64, rest), build


def _store(_: Any, address: Any, count: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (address, count, value), width = args, vector.width
        pointer = builder.inttoptr(address, value.type.as_pointer())
        with builder.if_else(builder.icmp_signed("<", count, count.type(width))) as (part, whole):
            with part:
                mask, name = _first_lanes(builder, count, width), f"masked.store.v{width}f32.p0"
                _llvm(builder, name, ir.VoidType(), value, pointer, _INT(4), mask)
            with whole:
                builder.store(value, pointer, align=4)

    return types.void(types.int64, types.int64, vector), build


def _total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = _llvm(builder, f"vector.reduce.fadd.v{vector.width}f32", _FLOAT, _FLOAT(-0.0), args[0])
        total.fastmath.add("reassoc")  # In pairs, not lane after lane.
        return total

    return types.float32(vector), build


total = intrinsic(_total)  # (vector): the sum of its lanes
zeros = intrinsic(prefer_literal=True)(_zeros)  # (width)
pointer = intrinsic(_pointer)  # (address, dtype), to be indexed
filled = _function(2, lambda builder, number, like: number)  # (number, a vector of the same width)
load = intrinsic(_load)  # (address, count, rest): the lanes from `count` on are those of `rest`.
store = intrinsic(_store)  # (address, count, vector): only the first `count` lanes are written.
