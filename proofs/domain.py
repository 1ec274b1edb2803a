"""Make sure that a statement has a value everywhere it claims to hold.

Once that is known, each side is a rational function of the real variables for every choice of the whole ones.
Two such functions that are equal as fractions are equal wherever both have a value. That is why `opaque` may
divide by gamma on the way, and the result still covers gamma = 0.
"""

from collections.abc import Sequence
from itertools import combinations

import sympy as sp

from proofs.algebra import indeterminates
from proofs.identity import Identity
from proofs.language import (
    BINDERS,
    Backward,
    Expr,
    Named,
    Scope,
    Undecidable,
    affine,
    at_least,
    is_whole,
    unbind,
)
from proofs.opaque import Flattener

Ranges = Sequence[tuple[Expr, Expr, Expr]]  # (variable, first, last), outermost first.


def check_domain(identity: Identity, flattener: Flattener) -> None:
    """Raise `Undecidable` for a reversed range, a division that may be by zero, or anything unfamiliar."""
    domain = _Domain(identity, flattener)
    ranges = [(index, sp.S.Zero, sp.Integer(size - 1)) for index, size in identity.sizes.items()]
    for assumed in identity.nonzero:
        if not isinstance(assumed, sp.IndexedBase):
            domain.require_generic(assumed, {})
    for side in identity.expressions():
        domain.check(side, {}, ranges)


class _Domain:
    def __init__(self, identity: Identity, flattener: Flattener) -> None:
        self.identity, self.flattener = identity, flattener

    def check(self, expr: Expr, scope: Scope, ranges: Ranges) -> None:
        if isinstance(expr, Named):
            self.check(expr.args[1], scope, ranges)
        elif expr.is_Add or expr.is_Mul:
            for part in expr.args:
                self.check(part, scope, ranges)
        elif expr.is_Pow:
            self._check_power(expr, scope, ranges)
        elif isinstance(expr, BINDERS):
            self._check_binder(expr, scope, ranges)
        else:
            self.flattener.flat(expr, scope)  # Refuses whatever is not a number, a symbol or an entry.

    def _check_binder(self, expr: Expr, scope: Scope, ranges: Ranges) -> None:
        bodies, bound, first, last = unbind(expr)
        low, high = affine(first, scope), affine(last, scope)
        if not self._at_least(high - low + 1, 0, ranges):
            raise Undecidable(
                f"the range {bound} = {first}, ..., {last} may run backwards, which is not an empty range; "
                "start later with least={n: 1}, or write the end as the start plus a length"
            )
        k = sp.Dummy(bound.name, integer=True)
        for body in bodies:
            self.check(body, {**scope, bound: k}, [*ranges, (k, low, high)])
        if isinstance(expr, sp.Product):
            self.require_generic(bodies[0], {**scope, bound: k})
        if isinstance(expr, Backward):
            self.check(expr.args[3], scope, ranges)

    def _check_power(self, expr: Expr, scope: Scope, ranges: Ranges) -> None:
        self.check(expr.base, scope, ranges)
        exponent = affine(expr.exp, scope)
        if not exponent.is_Integer and expr.base != 0:
            self.require_generic(expr.base, scope)
        if not self._at_least(exponent, 0, ranges) and not self._is_nonzero(expr.base, scope):
            raise Undecidable(
                f"{expr} may divide by zero; to leave that case out, pass nonzero=[{expr.base}]"
            )

    def require_generic(self, expr: Expr, scope: Scope) -> None:
        """Insist that no choice of the whole variables makes `expr` the zero function of the real ones."""
        flat = self.flattener.flat(expr, scope)
        parts = indeterminates(flat, {})
        entries = [part for part in parts if isinstance(part, sp.Indexed)]
        plain = all(part in entries or (isinstance(part, sp.Symbol) and not is_whole(part)) for part in parts)
        distinct = all(
            any((i - j).is_Integer and i != j for i, j in zip(one.indices, other.indices, strict=False))
            for one, other in combinations(entries, 2)
            if one.base == other.base
        )
        if not (plain and distinct) or self.flattener.algebra.is_zero(flat):
            raise Undecidable(f"{expr} is a divisor, a base or a factor, and may vanish at some index")

    def _is_nonzero(self, expr: Expr, scope: Scope) -> bool:
        if expr.is_Mul:
            return all(self._is_nonzero(factor, scope) for factor in expr.args)
        if expr.is_Rational:
            return bool(expr != 0)
        if isinstance(expr, sp.Indexed) and expr.base in self.identity.nonzero:
            return True
        flat = self.flattener.flat(expr, scope)
        if at_least(flat, 1, self.flattener.least):
            return True
        assumed = [
            self.flattener.flat(x, {}) for x in self.identity.nonzero if not isinstance(x, sp.IndexedBase)
        ]
        factors = [*assumed, *(factor for x in assumed for factor in sp.Mul.make_args(x))]
        return any(self.flattener.algebra.is_zero(flat - sign * x) for x in factors for sign in (1, -1))

    def _at_least(self, form: Expr, bound: int, ranges: Ranges) -> bool:
        for variable, low, high in reversed(ranges):
            form = form.xreplace({variable: low if form.coeff(variable) > 0 else high})
        return at_least(form, bound, self.flattener.least)
