"""Turn each sum into an opaque head plus its explicit last terms, which leaves plain algebra.

With F(0) = 0 and F(e + 1) = F(e) + f(e) for every whole e, the sum of f from a to b is F(b + 1) - F(a). The
heads are such F at an e with no constant part. Products and powers are treated in the same way. `domain` has
made sure that no range is reversed, and that what is divided by here is never the zero function.
"""

from collections.abc import Mapping
from functools import cache

import sympy as sp

from proofs.algebra import Algebra
from proofs.language import BINDERS, Backward, Expr, Named, Scope, Undecidable, affine, at_least, unbind

SUM = sp.Function("sum")  # (k, f, e): f(0) + ... + f(e - 1)
PRODUCT = sp.Function("product")  # (k, f, e): f(0) * ... * f(e - 1)
POWER = sp.Function("power")  # (x, e): x ** e
IS_ZERO = sp.Function("is_zero")  # (e): 0 ** e
BACKWARD = sp.Function("backward")  # (k, c, w, e, end): the recursion over k = 0, ..., e - 1


class Flattener:
    """Rewrites expressions, knowing only that each variable in `least` has that value or more."""

    def __init__(self, least: Mapping[Expr, int]) -> None:
        self.least = least
        self.algebra = Algebra()

    def flat(self, expr: Expr, scope: Scope) -> Expr:
        """`expr` as a rational function of symbols, entries of sequences and heads."""
        self.algebra.spend(20)
        if expr.is_Rational:
            return expr
        if isinstance(expr, sp.Symbol):
            return scope.get(expr, expr)
        if isinstance(expr, sp.Indexed):
            return expr.base[tuple(affine(index, scope) for index in expr.indices)]
        if isinstance(expr, Named):
            return self.flat(expr.args[1], scope)
        if expr.is_Add or expr.is_Mul:
            return expr.func(*(self.flat(part, scope) for part in expr.args))
        if expr.is_Pow:
            return self._power(self.flat(expr.base, scope), affine(expr.exp, scope))
        if isinstance(expr, BINDERS):
            return self._backward(expr, scope) if isinstance(expr, Backward) else self._series(expr, scope)
        raise Undecidable(f"the prover has no rule for {expr}")

    def _power(self, base: Expr, exponent: Expr) -> Expr:
        if base == 0:
            if exponent.is_Integer:
                return sp.Integer(int(exponent == 0))
            return sp.S.Zero if at_least(exponent, 1, self.least) else IS_ZERO(exponent)
        constant, rest = exponent.as_coeff_Add()
        self.algebra.spend(abs(int(constant)))
        heads = [
            POWER(factor, variable) ** (power * times)
            for variable, times in rest.as_coefficients_dict().items()
            for factor, power in _factors(base)
            if times
        ]
        return sp.Mul(base**constant, *heads)

    def _series(self, expr: Expr, scope: Scope) -> Expr:
        (body,), bound, first, last = unbind(expr)
        start, stop = affine(first, scope), affine(last, scope) + 1
        adds = isinstance(expr, sp.Sum)

        def join(*parts: Expr) -> Expr:
            return sp.Add(*parts) if adds else sp.Mul(*parts)

        def undo(part: Expr) -> Expr:
            return -part if adds else 1 / part

        def explicit(origin: Expr, count: Expr) -> Expr:
            if count < 0:
                return undo(explicit(origin + count, -count))
            return join(*(self.flat(body, {**scope, bound: origin + i}) for i in range(count)))

        def up_to(end: Expr) -> Expr:
            constant, rest = end.as_coeff_Add()
            if rest == 0:
                return explicit(rest, constant)
            k = sp.Dummy(integer=True)
            term = self.flat(body, {**scope, bound: k})
            head = self._sum_head(k, term, rest) if adds else self._product_head(k, term, rest)
            return join(head, explicit(rest, constant))

        if (stop - start).is_Integer:
            return explicit(start, stop - start)
        return join(up_to(stop), undo(up_to(start)))

    def _sum_head(self, k: Expr, summand: Expr, count: Expr) -> Expr:
        """One head for each monomial, with the factors that are free of k outside it."""
        heads = []
        for term in self.algebra.terms(summand):
            factors = sp.Mul.make_args(term)
            inside = sp.Mul(*(factor for factor in factors if factor.has(k)))
            outside = sp.Mul(*(factor for factor in factors if not factor.has(k)))
            heads.append(outside * (count if inside == 1 else SUM(*_close(k, inside), count)))
        return sp.Add(*heads)

    def _product_head(self, k: Expr, term: Expr, count: Expr) -> Expr:
        heads = (
            (PRODUCT(*_close(k, factor), count) if factor.has(k) else self._power(factor, count)) ** power
            for factor, power in _factors(term)
        )
        return sp.Mul(*heads)

    def _backward(self, expr: Expr, scope: Scope) -> Expr:
        """Unfold from the front, by the recursion itself, while a step is sure to be left."""
        bodies, bound, first, last = unbind(expr)
        start = affine(first, scope)
        count = affine(last, scope) + 1 - start
        total, weight = sp.S.Zero, sp.S.One
        while at_least(count, 1, self.least):
            c, w = (self.flat(body, {**scope, bound: start}) for body in bodies)
            total, weight, start, count = total + weight * c, weight * w, start + 1, count - 1
        rest = self.flat(expr.args[3], scope)
        if not count.is_Integer:
            k = sp.Dummy(integer=True)
            c, w = (self.flat(body, {**scope, bound: start + k}) for body in bodies)
            rest = BACKWARD(*_close(k, c, w), count, rest)
        return total + weight * rest


def _factors(product: Expr) -> list[tuple[Expr, Expr]]:
    pairs = []
    for factor in sp.Mul.make_args(product):
        if factor.is_Rational:
            pairs += [(sp.sign(factor), 1), (sp.Integer(abs(factor.p)), 1), (sp.Integer(factor.q), -1)]
        else:
            pairs.append(factor.as_base_exp())
    return [(base, power) for base, power in pairs if base != 1]


def _close(k: Expr, *bodies: Expr) -> tuple[Expr, ...]:
    """Rename k to the first standard name that the bodies do not use, so that equal heads look the same."""
    depth = 0
    while any(body.has(_standard(depth)) for body in bodies):
        depth += 1
    return _standard(depth), *(body.xreplace({k: _standard(depth)}) for body in bodies)


@cache
def _standard(depth: int) -> Expr:
    return sp.Dummy("i" + "'" * depth, integer=True)
