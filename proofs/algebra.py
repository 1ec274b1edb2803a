"""Exact arithmetic on fractions of polynomials. Every proof ends in `is_zero`.

Whatever is not a rational number, a sum, a product or a whole power is an indeterminate of its own.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

import sympy as sp
from sympy.polys.rings import PolyRing

from proofs.language import Expr, Undecidable

Polynomial: TypeAlias = Any
Fraction: TypeAlias = tuple[Polynomial, Counter[Polynomial]]  # Denominators stay factored: no gcd is needed.

BUDGET = 3_000_000  # Operations on terms for one statement; no shipped theorem needs a tenth of it.


class Algebra:
    """`values` holds the indeterminates that have been solved for, in terms of the others."""

    def __init__(self) -> None:
        self.values: dict[Expr, Expr] = {}
        self._budget = BUDGET

    def spend(self, operations: int) -> None:
        self._budget -= operations
        if self._budget < 0:
            raise Undecidable("the statement is too large, or no proof was found within the limit on work")

    def is_zero(self, expr: Expr) -> bool:
        return not self._fraction(expr)[0]

    def terms(self, expr: Expr) -> list[Expr]:
        """Terms that add up to `expr`, each a monomial over the common denominator."""
        top, bottom = self._fraction(expr)
        self.spend(100 * len(top))
        scale = sp.Mul(*(factor.as_expr() ** -power for factor, power in bottom.items()))
        return [term * scale for term in sp.Add.make_args(top.as_expr())]

    def _fraction(self, expr: Expr) -> Fraction:
        ring = PolyRing([sp.Dummy(), *indeterminates(expr, self.values)], sp.QQ)
        self.spend(ring.ngens**2)
        known = {x: (g, Counter[Polynomial]()) for x, g in zip(ring.symbols, ring.gens, strict=True)}

        def convert(part: Expr) -> Fraction:
            if part not in known:
                known[part] = combine(part)
            return known[part]

        def combine(part: Expr) -> Fraction:
            if part in self.values:
                return convert(self.values[part])
            if part.is_Rational:
                return ring(part), Counter()
            if part.is_Pow:
                top, bottom = convert(part.base)
                if part.exp < 0:
                    if not top:
                        raise Undecidable(f"{part.base} is always zero, and the statement divides by it")
                    top, bottom = self._times(ring.one, bottom), Counter([top])
                power = abs(int(part.exp))
                return self._times(ring.one, {top: power}), Counter({f: m * power for f, m in bottom.items()})
            fractions = [convert(argument) for argument in part.args]
            common: Counter[Polynomial] = Counter()
            for _, bottom in fractions:
                common = common + bottom if part.is_Mul else common | bottom
            if part.is_Mul:
                return self._times(ring.one, Counter(top for top, _ in fractions)), common
            return sum((self._times(top, common - bottom) for top, bottom in fractions), ring.zero), common

        return convert(expr)

    def _times(self, product: Polynomial, factors: Mapping[Polynomial, int]) -> Polynomial:
        for factor, power in factors.items():
            for _ in range(power):
                self.spend(1 + len(product) * len(factor))
                product = product * factor
        return product


def indeterminates(expr: Expr, values: Mapping[Expr, Expr]) -> list[Expr]:
    """What `expr` is a rational function of, once `values` are put in."""
    found, seen, waiting = [], set(), [expr]
    while waiting:
        part = waiting.pop()
        if part in seen or part.is_Rational:
            continue
        seen.add(part)
        if part in values:
            waiting.append(values[part])
        elif part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer):
            waiting.extend(part.args)
        elif isinstance(part, sp.Symbol | sp.Indexed | sp.core.function.AppliedUndef):
            found.append(part)
        else:
            raise Undecidable(f"the statement comes to {part}, which is not a finite number")
    return found
