"""The one rule of analysis: a geometric factor beats anything that grows like a polynomial."""

from dataclasses import dataclass

import sympy as sp

from proofs.identity import Identity
from proofs.language import Expr, Named, Undecidable, affine, is_whole, unbind


@dataclass(frozen=True)
class Limit:
    """`left - right` tends to 0 as `variable` grows, because it equals `remainder`, which does.

    It assumes that every sequence is bounded, every real symbol is in [0, 1], and `rate` is below 1.
    """

    left: Expr
    right: Expr
    remainder: Expr
    variable: Expr
    rate: Expr
    title: str = ""

    def finite(self) -> Identity:
        return Identity(self.left, self.right + self.remainder, title=self.title)

    def check_decay(self) -> None:
        """Raise `Undecidable` unless the remainder is rate^variable times something of polynomial growth."""
        factors = sp.Mul.make_args(self.remainder)
        geometric = self.rate**self.variable in factors and _is_fraction(self.rate) and self.rate != 1
        if not (geometric and all(map(_grows_slowly, factors))):
            raise Undecidable(f"the remainder {self.remainder} was not shown to tend to 0")


def _grows_slowly(expr: Expr) -> bool:
    """Ranges are affine and exponents are not negative: `domain` has seen to both, with nothing assumed."""
    if isinstance(expr, Named):
        return _grows_slowly(expr.args[1])
    if isinstance(expr, sp.Sum):
        return _grows_slowly(unbind(expr)[0][0])
    if expr.is_Pow:
        exponent = affine(expr.exp, {})
        return _is_fraction(expr.base) or bool(
            exponent.is_Integer and exponent > 0 and _grows_slowly(expr.base)
        )
    if expr.is_Add or expr.is_Mul:
        return all(map(_grows_slowly, expr.args))
    return isinstance(expr, sp.Rational | sp.Symbol | sp.Indexed)


def _is_fraction(expr: Expr) -> bool:
    return all(isinstance(x, sp.Symbol) and not is_whole(x) for x in sp.Mul.make_args(expr))
