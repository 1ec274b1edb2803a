"""What statements are made of, beyond sympy's own arithmetic, `Sum`, `Product` and `Indexed`.

Nothing in the prover substitutes into an expression that binds a variable. It walks the expression with a
`Scope` instead, so a variable is never captured.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import sympy as sp

Expr: TypeAlias = Any  # sympy has no type annotations.
Scope: TypeAlias = Mapping[Expr, Expr]  # The values that whole-number variables have been given.

LARGEST_CONSTANT = 1000  # In an index, an exponent or a limit.


class Undecidable(Exception):
    """The prover cannot go on. The message says why, and the answer is never "proved"."""


class Named(sp.Expr):  # type: ignore[misc]
    """`Named(label, body)` means `body` and is printed as `label`."""

    is_commutative = True


class Backward(sp.Expr):  # type: ignore[misc]
    """`Backward(c, w, (k, first, last), end)` is G[first], where G[k] = c + w G[k+1] and G[last+1] = end."""

    is_commutative = True

    def __new__(cls, c: Expr, w: Expr, limits: Expr, end: Expr = 0) -> "Backward":
        parts = (sp.sympify(part, strict=True) for part in (c, w, tuple(limits), end))
        return super().__new__(cls, *parts)  # type: ignore[no-any-return]


BINDERS = (sp.Sum, sp.Product, Backward)


def unbind(expr: Expr) -> tuple[tuple[Expr, ...], Expr, Expr, Expr]:
    """The parts that are under a binder's outermost variable, that variable, and its first and last value."""
    if isinstance(expr, Backward):
        bodies, limits = expr.args[:2], expr.args[2]
    else:
        *inner, limits = expr.limits
        bodies = (expr.func(expr.function, *inner) if inner else expr.function,)
    if len(limits) != 3 or not is_whole(limits[0]):
        raise Undecidable(f"{limits} must be a variable made with integer=True, its first value and its last")
    return bodies, limits[0], limits[1], limits[2]


def is_whole(expr: Expr) -> bool:
    """Whether this is a whole-number variable."""
    return isinstance(expr, sp.Symbol) and expr.is_integer is True


def variables(expr: Expr) -> set[Expr]:
    """The symbols that no sum binds. Unlike `free_symbols`, this leaves out sequences and labels."""
    if isinstance(expr, sp.Symbol):
        return {expr}
    if isinstance(expr, sp.IndexedBase):
        return set()
    if isinstance(expr, BINDERS):
        bodies, bound, first, last = unbind(expr)
        end = expr.args[3:] if isinstance(expr, Backward) else ()
        return (variables(sp.Tuple(*bodies)) - {bound}) | variables(sp.Tuple(first, last, *end))
    parts = expr.args[1:] if isinstance(expr, Named) else expr.args
    return set().union(*map(variables, parts))


def affine(expr: Expr, scope: Scope) -> Expr:
    """An index, an exponent or a limit, which must be of the form 2 n - k + 1."""
    if expr.is_Integer:
        if abs(expr) > LARGEST_CONSTANT:
            raise Undecidable(f"{expr} is above {LARGEST_CONSTANT}, the limit for an index or an exponent")
        return expr
    if is_whole(expr):
        return scope.get(expr, expr)
    if expr.is_Add:
        return sp.Add(*(affine(term, scope) for term in expr.args))
    if expr.is_Mul and len(expr.args) == 2 and expr.args[0].is_Integer:
        return affine(expr.args[0], scope) * affine(expr.args[1], scope)
    if expr.is_infinite:
        raise Undecidable("the prover has no rule for an infinite range; state n terms and the remainder")
    raise Undecidable(
        f"the index, exponent or limit {expr} must be like 2*n - k + 1, in variables made with integer=True"
    )


def at_least(form: Expr, bound: int, least: Mapping[Expr, int]) -> bool:
    """Whether an affine form is sure to be `bound` or more, given each variable's least value."""
    lowest = 0
    for variable, factor in form.as_coefficients_dict().items():
        if variable != 1 and (factor < 0 or variable not in least):
            return False
        lowest += factor * least.get(variable, 1)
    return bool(lowest >= bound)
