"""Run a list of instructions in one compiled call."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from deep.tape import instructions, vectors
from deep.tape.instructions import Code
from deep.tape.vectors import NARROW, WIDE, Vector, filled, load, multiply_add, pointer, store, where, zeros
from mdp_lab.arrays import Ints
from mdp_lab.compiled import Function, kernel

HALF = WIDE // 2
COPIED_COLUMNS = 8  # At a time, so that a transposing copy reads from few cache lines.
SETTLED = 16  # After so many entries a new greatest is rare, so a branch is quicker than a choice.
LN2_HIGH = 355 / 512  # It has few bits, so its products with whole numbers are exact.
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDER = 1.5 * 2**23 + 127  # Adding it rounds to a whole number, and leaves that power's exponent bits last.


def _part(function: Function) -> Function:
    register_jitable(forceinline=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    return function


class View(NamedTuple):
    address: int
    down: int
    across: int
    deep: int


@_part
def _at(view: View, row: int, column: int) -> int:
    return view.address + row * view.down + column * view.across


@_part
def _float(address: int) -> Any:
    return pointer(address, np.float32)[0]


@_part
def _set(address: int, value: Any) -> None:
    pointer(address, np.float32)[0] = value


@_part
def _read(view: View, row: int, column: int, count: int, zero: Vector) -> Vector:
    address = _at(view, row, column)
    return load(address, count, zero) if view.across else filled(_float(address), zero)


@_part
def _clamp(x: Vector, low: Vector, high: Vector) -> Vector:
    raised = where(x < low, low, x)
    return where(high < raised, high, raised)


@_part
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """A power of two and a small p, with exp(x) = power * (1 + p), for x from -88 (giving 0) to 89."""
    rounded = multiply_add(x, 1 / math.log(2), ROUNDER)
    twos = rounded - ROUNDER
    r = multiply_add(twos, -LN2_LOW, multiply_add(twos, -LN2_HIGH, x))
    series = multiply_add(multiply_add(multiply_add(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24)
    series = multiply_add(multiply_add(series, r, 1 / 6), r, 1 / 2)
    return vectors.as_exponent(rounded), multiply_add(series, r * r, r)


@_part
def _formula(code: int, a: Vector, b: Vector, c: Vector) -> Vector:
    if code == Code.MULTIPLY_ADD:
        return multiply_add(a, b, c)
    if code == Code.DIVIDE:
        return a / b
    if code == Code.CLAMP:
        return _clamp(a, b, c)
    if code == Code.WHERE_POSITIVE:
        return where(a <= 0.0, c, b)
    if code == Code.LESS:
        return a < b
    if code == Code.AT_MOST:
        return a <= b
    if code == Code.SQRT:
        return vectors.sqrt(a)
    if code == Code.TANH_SLOPE:
        return a * (1.0 - b * b)
    if code == Code.TANH:
        power, p = _exp_parts(_clamp(a + a, -20.0, 20.0))
        expm1 = multiply_add(power, p, power - 1.0)
        return expm1 / (expm1 + 2.0)
    power, p = _exp_parts(_clamp(a, -88.0, 89.0))
    exp = power * (1.0 + p)
    return exp if code == Code.EXP else where(power < 1e38, multiply_add(power, p, power - 1.0), exp)


@_part
def _by_vectors(code: int, rows: int, columns: int, out: View, a: View, b: View, c: View) -> None:
    zero = zeros(WIDE)
    for row in range(rows):
        for column in range(0, columns, WIDE):
            count = columns - column
            x, y = _read(a, row, column, count, zero), _read(b, row, column, count, zero)
            store(_at(out, row, column), count, _formula(code, x, y, _read(c, row, column, count, zero)))


@_part
def _strip(rows: int, column: int, count: int, depth: int, views: tuple[View, ...], zero: Vector) -> None:
    """One vector's width of a product. Four rows share each load of b. Past the end, the last is redone."""
    out, a, b, c = views
    for first in range(0, rows, 4):
        second, third, fourth = min(first + 1, rows - 1), min(first + 2, rows - 1), min(first + 3, rows - 1)
        sum1, sum2 = _read(c, first, column, count, zero), _read(c, second, column, count, zero)
        sum3, sum4 = _read(c, third, column, count, zero), _read(c, fourth, column, count, zero)
        for k in range(depth):
            right, left = load(_at(b, 0, column) + k * b.deep, count, zero), a.address + k * a.deep
            sum1 = multiply_add(_float(left + first * a.down), right, sum1)
            sum2 = multiply_add(_float(left + second * a.down), right, sum2)
            sum3 = multiply_add(_float(left + third * a.down), right, sum3)
            sum4 = multiply_add(_float(left + fourth * a.down), right, sum4)
        store(_at(out, first, column), count, sum1)
        store(_at(out, second, column), count, sum2)
        store(_at(out, third, column), count, sum3)
        store(_at(out, fourth, column), count, sum4)


@_part
def _product(rows: int, columns: int, depth: int, views: tuple[View, ...]) -> None:
    for column in range(0, columns, WIDE):
        count = columns - column
        if count > HALF:
            _strip(rows, column, count, depth, views, zeros(WIDE))
        elif count > NARROW:
            _strip(rows, column, count, depth, views, zeros(HALF))
        else:
            _strip(rows, column, count, depth, views, zeros(NARROW))


@_part
def _dots(rows: int, columns: int, depth: int, views: tuple[View, ...]) -> None:
    (out, a, b, c), zero = views, zeros(WIDE)
    for row in range(rows):
        for column in range(columns):
            left, right, sums = _at(a, row, column), _at(b, row, column), zero
            for k in range(0, depth, WIDE):
                x, y = load(left + k * a.deep, depth - k, zero), load(right + k * b.deep, depth - k, zero)
                sums = multiply_add(x, y, sums)
            _set(_at(out, row, column), vectors.total(sums) + _float(_at(c, row, column)))


@_part
def _copy(rows: int, columns: int, out: View, a: View) -> None:
    for start in range(0, columns, COPIED_COLUMNS):
        for row in range(rows):
            for column in range(start, min(start + COPIED_COLUMNS, columns)):
                _set(_at(out, row, column), _float(_at(a, row, column)))


@_part
def _argmax(address: int, stride: int, depth: int) -> int:
    """The first of the greatest. As in torch, NaN is greater than all."""
    best, greatest = 0, _float(address)
    for k in range(1, depth):
        value = _float(address + k * stride)
        if k > SETTLED and value <= greatest:
            continue
        is_greater = (greatest == greatest) & ((value > greatest) | (value != value))
        best, greatest = k if is_greater else best, value if is_greater else greatest
    return best


@_part
def _by_entries(code: int, rows: int, columns: int, depth: int, out: View, a: View, b: View) -> bool:
    for row in range(rows):
        for column in range(columns):
            target, source = _at(out, row, column), _at(a, row, column)
            if code == Code.FROM_BOOL:
                _set(target, pointer(source, np.uint8)[0])
            elif code == Code.TO_BOOL:
                pointer(target, np.uint8)[0] = _float(source) != 0
            elif code == Code.LOG:
                _set(target, np.log(_float(source)))
            elif code == Code.LOG1P:
                _set(target, np.log1p(_float(source)))
            elif code == Code.ARGMAX:
                pointer(target, np.int64)[0] = _argmax(source, a.deep, depth)
            else:
                index = pointer(_at(b, row, column), np.int64)[0]
                if index < 0 or index >= depth:
                    return False
                if code == Code.TAKE:
                    _set(target, _float(source + index * a.deep))
                else:
                    _set(target + index * out.deep, _float(target + index * out.deep) + _float(source))
    return True


@_part
def _view(program: Ints, line: int, operand: int) -> View:
    at = line, operand
    return View(program[(*at, 0)], program[(*at, 1)], program[(*at, 2)], program[(*at, 3)])


def _interpreter(checksum: int) -> Callable[[Ints], None]:
    # Numba's cache watches this file and the closure, but not the two others that are compiled in.
    @kernel
    def run(program: Ints) -> None:
        _ = checksum
        for line in range(len(program)):
            code, rows, columns, depth = _view(program, line, 0)
            out, a = _view(program, line, 1), _view(program, line, 2)
            b, c = _view(program, line, 3), _view(program, line, 4)
            if code < Code.PRODUCT:
                _by_vectors(code, rows, columns, out, a, b, c)
            elif code == Code.PRODUCT:
                _product(rows, columns, depth, (out, a, b, c))
            elif code == Code.DOTS:
                _dots(rows, columns, depth, (out, a, b, c))
            elif code == Code.COPY:
                _copy(rows, columns, out, a)
            elif not _by_entries(code, rows, columns, depth, out, a, b):
                raise IndexError("an index is out of range")

    return run


_COMPILED_IN = b"".join(Path(str(module.__file__)).read_bytes() for module in (instructions, vectors))
interpret = _interpreter(zlib.crc32(_COMPILED_IN))
