"""Refuse a statement that gives a symbol values which its assumptions rule out.

sympy simplifies as a statement is typed: `Abs(m)` is `m` if m was made nonnegative. If m then runs from -2,
the statement that reaches the prover is not the one that was meant.
"""

from collections.abc import Mapping, Sequence

import sympy as sp
from sympy.core.assumptions import check_assumptions

from proofs.language import BINDERS, Backward, Expr, Scope, unbind

WHOLE, REAL = sp.Dummy(integer=True), sp.Dummy(real=True)
ADVICE = "sympy has already simplified with that; use a symbol made with {}=True alone"


def check_ranges(statement: Expr, least: Mapping[Expr, int], sizes: Mapping[Expr, int]) -> None:
    """Every start, every fixed size and the range of every sum must suit its variable."""
    for x, first in (dict.fromkeys(sizes, 0) | dict(least)).items():
        for value in range(first, sizes.get(x, first + 1)):
            if not _suits(sp.Integer(value), x, WHOLE):
                verb = "start at" if value == first else "be"
                raise ValueError(f"{_made(x)}, so it cannot {verb} {value}: {ADVICE.format('integer')}")
    starts = {x: first + _count() for x, first in (dict.fromkeys(sizes, 0) | dict(least)).items()}
    ends = {x: size - 1 - _count() for x, size in sizes.items()}
    _check_binders(statement, [starts, starts | ends] if ends else [starts])


def check_definition(unknown: Expr, left: Expr, right: Expr) -> None:
    """An unknown that is assumed to be more than real needs a value that is sure to be so."""
    is_solved = left == unknown and not right.has(unknown.base if unknown.is_Indexed else unknown)
    is_sure = _suits(right, unknown, REAL) if is_solved else not _beyond(unknown, REAL)
    if not is_sure or (is_solved and unknown.is_real and right.is_real is False):
        raise ValueError(f"{_made(unknown)}, which {left} = {right} may contradict: {ADVICE.format('real')}")


def _check_binders(expr: Expr, scopes: Sequence[Scope]) -> None:
    """Each scope writes every variable as its first value plus a count, or as its last minus one."""
    if not isinstance(expr, BINDERS):
        for part in expr.args:
            _check_binders(part, scopes)
        return
    bodies, bound, first, last = unbind(expr)
    inner = [
        {**scope, bound: end.xreplace(scope) + sign * _count()}
        for scope in scopes
        for end, sign in ((first, 1), (last, -1))
    ]
    if not any(_suits(scope[bound], bound, WHOLE) for scope in inner):
        raise ValueError(
            f"{_made(bound)}, which its range from {first} to {last} may contradict: "
            + ADVICE.format("integer")
        )
    _check_binders(sp.Tuple(*bodies), inner[:64])  # Fewer scopes can only refuse more.
    _check_binders(sp.Tuple(first, last, *(expr.args[3:] if isinstance(expr, Backward) else ())), scopes)


def _count() -> Expr:
    return sp.Dummy(integer=True, nonnegative=True)


def _beyond(symbol: Expr, plain: Expr) -> dict[str, bool]:
    """What is assumed of `symbol` and not of `plain`."""
    return {fact: held for fact, held in symbol.assumptions0.items() if plain.assumptions0.get(fact) != held}


def _suits(value: Expr, symbol: Expr, plain: Expr) -> bool:
    facts = _beyond(symbol, plain)
    return not facts or check_assumptions(value, **facts) is True


def _made(symbol: Expr) -> str:
    usual = "prime", "positive", "negative", "nonnegative", "nonpositive", "even", "odd", "nonzero", "integer"
    fact = next((fact for fact in (*usual, "rational", "real") if symbol.assumptions0.get(fact)), None)
    return f"{symbol} was made with {f'{fact}=True' if fact else 'assumptions'}"
