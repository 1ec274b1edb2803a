"""Look for values at which the two sides differ, in exact rational arithmetic.

This shares no rewriting with the prover: every sum is simply added up. Finding nothing proves nothing.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp
from sympy.core.assumptions import check_assumptions
from sympy.polys.matrices import DomainMatrix
from sympy.polys.matrices.exceptions import DMNonInvertibleMatrixError

from proofs.identity import Definition, Identity
from proofs.language import BINDERS, LARGEST_CONSTANT, Backward, Expr, Named, unbind

Draw = Callable[[bool], Fraction]  # Takes whether the value is for an entry of a sequence.
Values = dict[Expr, Fraction]

BUDGET = 400_000  # Evaluations of a subexpression, for one search.
LONGEST = 64
FUNCTIONS = (sp.Abs, sp.Min, sp.Max, sp.floor, sp.ceiling, sp.sign, sp.Mod, sp.KroneckerDelta, sp.Heaviside)
COMBINATORIAL = (sp.binomial, sp.factorial, sp.ff, sp.rf)


@dataclass(frozen=True)
class Counterexample:
    """Values that meet every assumption, and each side there. A side that divides by zero is None."""

    values: dict[Expr, Expr]
    left: Expr | None
    right: Expr | None


class _Unusable(Exception):
    """This point shows nothing: it breaks an assumption, or its value is not an agreed rational number."""


def find_counterexample(identity: Identity, thorough: bool) -> Counterexample | None:
    """Try short lengths and simple numbers; if `thorough`, long ones, wide ones and the edges 0 and 1."""
    budget = [BUDGET]
    for whole, draw in _trials(identity, thorough):
        point = _Point(draw, budget, whole)
        try:
            if found := point.compare(identity):
                return found
        except (_Unusable, ZeroDivisionError):
            if budget[0] < 0:
                break
    return None


def _trials(identity: Identity, thorough: bool) -> Iterator[tuple[Values, Draw]]:
    rng = random.Random(0)
    free = identity.unbounded()

    def simple(entry: bool) -> Fraction:
        if entry and not identity.where:
            return Fraction(rng.randint(1, 9))
        return Fraction(1, rng.randint(3 if entry else 2, 6))  # Two of these are part of a distribution.

    def wide(entry: bool) -> Fraction:
        return Fraction(rng.randint(-99, 99), rng.choice((1, 1, 7, 11)))

    def edge(entry: bool) -> Fraction:
        return Fraction(rng.choice((0, 1, 1, -1)))

    def whole(offsets: Iterable[int]) -> Values:
        return {x: Fraction(identity.least.get(x, 0) + i) for x, i in zip(free, offsets, strict=True)}

    if not thorough:
        short = itertools.islice(itertools.product(range(4), repeat=len(free)), 64)
        yield from ((whole(offsets), simple) for offsets in sorted(short, key=sum))
        return
    for draw in [simple] * 4 + [wide] * 8 + [edge] * 24:
        yield whole(rng.randint(0 if x in identity.least else -3, 3) for x in free), draw
    for length, chosen in itertools.product(range(LONGEST + 1), free):
        yield whole(length if x == chosen else rng.randint(0, 3) for x in free), simple


class _Point:
    """One assignment of values, drawn as they are first needed."""

    def __init__(self, draw: Draw, budget: list[int], whole: Values) -> None:
        self.draw, self.budget, self.whole = draw, budget, whole
        self.values: Values = {}
        self.nonzero: tuple[Expr, ...] = ()

    def compare(self, identity: Identity) -> Counterexample | None:
        self.nonzero = tuple(identity.nonzero)
        for definition in identity.where:
            self._solve(definition, identity)
        for assumed in identity.nonzero:
            scalar = not isinstance(assumed, sp.IndexedBase)
            if scalar and any(self.value(assumed, case) == 0 for case in self._cases(identity, assumed)):
                raise _Unusable
        for case in self._cases(identity, identity.left, identity.right):
            left, right = self._side(identity.left, case), self._side(identity.right, case)
            if left is None or left != right:
                values = {
                    x[0][x[1]] if isinstance(x, tuple) else x: sp.Rational(value)
                    for x, value in (case | self.values).items()
                }
                if not all(self._is_allowed(x, value) for x, value in values.items()):
                    raise _Unusable
                return Counterexample(values, left, right)
        return None

    def _is_allowed(self, x: Expr, value: Expr) -> bool:
        if isinstance(x, sp.Indexed) and x.base in self.nonzero and value == 0:
            return False
        return bool(check_assumptions(value, x))

    def _cases(self, identity: Identity, *expressions: Expr) -> Iterator[Values]:
        for case in identity.cases(*expressions):
            yield self.whole | {x: Fraction(int(value)) for x, value in case.items()}

    def _side(self, expr: Expr, scope: Values) -> Expr | None:
        try:
            return sp.Rational(self.value(expr, scope))
        except ZeroDivisionError:
            return None

    def _solve(self, definition: Definition, identity: Identity) -> None:
        cases = list(self._cases(identity, definition.unknown, definition.left, definition.right))
        unknowns = [self._name(definition.unknown, case) for case in cases]
        if len(set(unknowns) - set(self.values)) != len(cases):
            raise _Unusable

        def residuals(values: Iterable[Fraction]) -> list[Fraction]:
            self.values.update(zip(unknowns, values, strict=True))
            return [self.value(definition.left, case) - self.value(definition.right, case) for case in cases]

        origin = residuals(Fraction(0) for _ in unknowns)
        moved = [residuals(Fraction(x == y) for y in unknowns) for x in unknowns]
        matrix = [
            [sp.QQ.convert(sp.Rational(column[i] - b)) for column in moved] for i, b in enumerate(origin)
        ]
        constants = [[sp.QQ.convert(sp.Rational(-b))] for b in origin]
        try:
            solution = DomainMatrix.from_list(matrix, sp.QQ).lu_solve(
                DomainMatrix.from_list(constants, sp.QQ)
            )
        except DMNonInvertibleMatrixError:
            raise _Unusable from None
        if any(residuals(Fraction(x.p, x.q) for x in solution.to_Matrix())):
            raise _Unusable

    def _name(self, expr: Expr, scope: Values) -> Expr:
        """A symbol, or (sequence, indices), which is much quicker to make than an entry."""
        if isinstance(expr, sp.Symbol):
            return expr
        return expr.base, tuple(self._integer(index, scope) for index in expr.indices)

    def _integer(self, expr: Expr, scope: Values) -> int:
        value = self.value(expr, scope)
        if value.denominator != 1 or abs(value) > 10 * LARGEST_CONSTANT:
            raise _Unusable
        return int(value)

    def value(self, expr: Expr, scope: Values) -> Fraction:
        self._spend(1)
        if expr.is_Rational:
            return Fraction(expr.p, expr.q)
        if isinstance(expr, sp.Symbol | sp.Indexed):
            name = self._name(expr, scope)
            if name in scope:
                return scope[name]
            if name not in self.values:
                self.values[name] = self.draw(isinstance(expr, sp.Indexed))
            return self.values[name]
        if isinstance(expr, Named):
            return self.value(expr.args[1], scope)
        if expr.is_Add or expr.is_Mul:
            parts = [self.value(part, scope) for part in expr.args]
            return Fraction(sum(parts) if expr.is_Add else math.prod(parts))
        if expr.is_Pow:
            base, exponent = self.value(expr.base, scope), self._integer(expr.exp, scope)
            self._spend(abs(exponent) * (base.numerator * base.denominator).bit_length() // 64)
            return base**exponent
        if isinstance(expr, BINDERS):
            return self._fold(expr, scope)
        if isinstance(expr, sp.Piecewise):
            for piece, condition in expr.args:
                if self._holds(condition, scope):
                    return self.value(piece, scope)
        if isinstance(expr, FUNCTIONS + COMBINATORIAL):
            read = self._integer if isinstance(expr, COMBINATORIAL) else self.value
            result = expr.func(*(sp.Rational(read(part, scope)) for part in expr.args))
            if result.is_Rational:
                return Fraction(result.p, result.q)
        raise _Unusable

    def _holds(self, condition: Expr, scope: Values) -> bool:
        if condition.is_Relational:
            return bool(condition.func(*(sp.Rational(self.value(side, scope)) for side in condition.args)))
        if isinstance(condition, sp.And | sp.Or | sp.Not):
            return bool(condition.func(*(self._holds(part, scope) for part in condition.args)))
        if condition is not sp.true:
            raise _Unusable
        return True

    def _fold(self, expr: Expr, scope: Values) -> Fraction:
        bodies, bound, first, last = unbind(expr)
        start, stop = self._integer(first, scope), self._integer(last, scope) + 1
        if stop < start:  # Some read this as empty and sympy does not, so it settles nothing.
            raise _Unusable
        steps = [
            [self.value(body, {**scope, bound: Fraction(k)}) for body in bodies] for k in range(start, stop)
        ]
        if not isinstance(expr, Backward):
            terms = [term for (term,) in steps]
            return Fraction(sum(terms) if isinstance(expr, sp.Sum) else math.prod(terms))
        total = self.value(expr.args[3], scope)
        for c, w in reversed(steps):
            total = c + w * total
        return total

    def _spend(self, operations: int) -> None:
        self.budget[0] -= operations
        if self.budget[0] < 0:
            raise _Unusable
