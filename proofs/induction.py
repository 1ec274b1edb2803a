"""The rules of proof: equal by algebra, or by induction; with linear definitions solved first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import TypeAlias

import sympy as sp

from proofs.algebra import indeterminates
from proofs.domain import check_domain
from proofs.identity import Definition, Identity
from proofs.language import BINDERS, Backward, Expr, Scope, Undecidable, affine, unbind
from proofs.opaque import BACKWARD, Flattener

Goal: TypeAlias = Callable[[Scope], tuple[Expr, Expr]]  # Both sides, flat, at given values of the variables.
Multiplier: TypeAlias = Callable[[Scope], Expr]

DEPTH = 3  # Inductions within inductions.


@dataclass(frozen=True)
class Equal:
    """The two sides are the same rational function."""

    left: Expr
    right: Expr


@dataclass(frozen=True)
class Induction:
    """With D = left - right: D(start) = 0, and D(n + 1) = multiplier * D(n), with `shifted` one higher."""

    left: Expr
    right: Expr
    variable: Expr
    start: int
    multiplier: Expr
    shifted: Expr | None
    base: "Argument"
    step: "Argument"


Argument: TypeAlias = Equal | Induction


def find_proof(identity: Identity) -> Argument:
    """Prove every case and return the argument for the first, or raise `Undecidable`.

    A recursion unfolds from the front and a sum from the back, so they meet only if the start can shift.
    Failing that, each recursion is written as its sum of products, which `trace-recursion` proves it is.
    """
    try:
        return _prove(identity)
    except Undecidable:
        sides = sp.Tuple(identity.left, identity.right)
        for from_zero, lead in product((False, True), (0, 1)) if sides.has(Backward) else ():
            left, right = sides.replace(Backward, partial(_sum_of_products, from_zero, lead))
            with suppress(Undecidable, ValueError):
                return _prove(replace(identity, left=left, right=right))
        raise


def _sum_of_products(from_zero: bool, lead: int, c: Expr, w: Expr, limits: Expr, end: Expr) -> Expr:
    """Any numbering is valid: the sum may count from 0, and the product's index may `lead` the trace's."""
    k, first, last = limits
    if sp.Tuple(c, w).has(*BINDERS):  # Substituting might capture a variable.
        return Backward(c, w, limits, end)
    i, j = sp.Dummy("i", integer=True), sp.Dummy("j", integer=True)
    origin = first if from_zero else 0

    def traces(stop: Expr) -> Expr:
        return sp.Product(w.xreplace({k: origin + j - lead}), (j, first - origin + lead, stop - 1 + lead))

    terms = sp.Sum(traces(i) * c.xreplace({k: origin + i}), (i, first - origin, last - origin))
    return terms + traces(last - origin + 1) * end


def _prove(identity: Identity) -> Argument:
    flattener = Flattener(identity.least)
    check_domain(identity, flattener)
    if identity.where:
        _solve_definitions(identity, flattener)
    search = _Search(flattener, list(_multipliers(identity, flattener)))

    @cache
    def sides(values: frozenset[tuple[Expr, Expr]]) -> tuple[Expr, Expr]:
        return flattener.flat(identity.left, dict(values)), flattener.flat(identity.right, dict(values))

    arguments = []
    for case in identity.cases(identity.left, identity.right):
        goal = _at(lambda scope: sides(frozenset(scope.items())), case)
        attempts = (search.prove(goal, list(identity.least), depth) for depth in range(DEPTH + 1))
        argument = next(filter(None, attempts), None)
        if argument is None:
            raise Undecidable("neither algebra nor induction shows that the sides are equal")
        arguments.append(argument)
    return arguments[0]


@dataclass
class _Search:
    flattener: Flattener
    multipliers: Sequence[Multiplier]

    def prove(self, goal: Goal, free: Sequence[Expr], depth: int) -> Argument | None:
        left, right = goal({})
        if self.flattener.algebra.is_zero(left - right):
            return Equal(left, right)
        for n in free if depth else ():
            others = [x for x in free if x != n]
            start = self.flattener.least[n]
            base = self.prove(_at(goal, {n: sp.Integer(start)}), others, depth - 1)
            if base is None:
                continue
            # Any multiplier and any shift give a valid step. Those that leave the least to do come first.
            choices = [
                (multiplier, shifted) for shifted in (None, *others) for multiplier in self.multipliers
            ]
            choices.sort(key=lambda choice: self._size(_step(goal, n, *choice)))
            for multiplier, shifted in choices[:3]:
                if step := self.prove(_step(goal, n, multiplier, shifted), free, depth - 1):
                    return Induction(left, right, n, start, multiplier({}), shifted, base, step)
        return None

    def _size(self, goal: Goal) -> tuple[bool, int]:
        left, right = goal({})
        terms = self.flattener.algebra.terms(left - right)
        factors = [factor for term in terms if term != 0 for factor in sp.Mul.make_args(term)]
        return any(factor.has(BACKWARD) for factor in factors), len(factors)


def _at(goal: Goal, fixed: Scope) -> Goal:
    return lambda scope: goal({**scope, **fixed})


def _step(goal: Goal, n: Expr, multiplier: Multiplier, shifted: Expr | None) -> Goal:
    def difference(scope: Scope) -> tuple[Expr, Expr]:
        new = goal({**scope, n: scope.get(n, n) + 1})
        old = goal(scope if shifted is None else {**scope, shifted: scope.get(shifted, shifted) + 1})
        return new[0] - multiplier(scope) * old[0], new[1] - multiplier(scope) * old[1]

    return difference


def _multipliers(identity: Identity, flattener: Flattener) -> Iterator[Multiplier]:
    """Guesses: 1, the base of each power, a recursion's first weight and a product's next factor."""

    def guess(expr: Expr, bound: Expr = None, place: Expr = sp.S.Zero) -> Multiplier:
        return lambda scope: flattener.flat(expr, {**scope, bound: affine(place, scope)})

    sides = sp.Tuple(identity.left, identity.right)
    bases = {power.base for power in sides.atoms(sp.Pow) if not power.exp.is_Integer}
    yield from map(guess, [sp.S.One, *sp.ordered(bases)])
    for binder in sp.ordered(sides.atoms(Backward, sp.Product)):
        bodies, bound, first, last = unbind(binder)
        yield guess(bodies[-1], bound, first if isinstance(binder, Backward) else last + 1)


def _solve_definitions(identity: Identity, flattener: Flattener) -> None:
    if identity.unbounded():
        raise Undecidable(f"definitions need fixed sizes, and {identity.unbounded()[0]} has none")
    used: set[Expr] = set()
    for definition in identity.where:
        _solve(definition, identity, flattener, used)
    for assumed in identity.nonzero:
        if isinstance(assumed, sp.IndexedBase):
            parts = [x for x in flattener.algebra.values if getattr(x, "base", None) == assumed]
        else:
            parts = [flattener.flat(assumed, case) for case in identity.cases(assumed)]
        if any(map(flattener.algebra.is_zero, parts)):
            raise Undecidable(f"the definitions make {assumed} zero, against the assumption")


def _solve(definition: Definition, identity: Identity, flattener: Flattener, used: set[Expr]) -> None:
    """Cramer's rule, which is valid exactly where the equations have one solution."""
    algebra = flattener.algebra
    cases = list(identity.cases(definition.unknown, definition.left, definition.right))
    unknowns = [flattener.flat(definition.unknown, case) for case in cases]
    if len(set(unknowns) - used) != len(cases):
        raise Undecidable(f"{definition.unknown} needs one equation for each entry, before its first use")
    names = [sp.Dummy() for _ in unknowns]
    rows, constants = [], []
    for case in cases:
        residual = flattener.flat(definition.left, case) - flattener.flat(definition.right, case)
        used.update(indeterminates(residual, {}))
        algebra.spend(100 * len(unknowns))
        plain = residual.xreplace(dict(zip(unknowns, names, strict=True)))
        rows.append([plain.diff(x) for x in names])
        constants.append(-plain.xreplace(dict.fromkeys(names, sp.S.Zero)))
        if any(factor.has(*names) for factor in rows[-1]):
            raise Undecidable(f"the equations for {definition.unknown} are not linear in it")

    def determinant(matrix: list[list[Expr]]) -> Expr:
        algebra.spend(100 * len(matrix) ** 2)
        if not matrix:
            return sp.S.One
        minors = ((j, x) for j, x in enumerate(matrix[0]) if x != 0)
        return sp.Add(
            *((-1) ** j * x * determinant([r[:j] + r[j + 1 :] for r in matrix[1:]]) for j, x in minors)
        )

    bottom = determinant(rows)
    if algebra.is_zero(bottom):
        raise Undecidable(f"the equations for {definition.unknown} never have exactly one solution")
    for j, x in enumerate(unknowns):
        top = determinant([[*row[:j], b, *row[j + 1 :]] for row, b in zip(rows, constants, strict=True)])
        algebra.values[x] = top / bottom
    used.update(unknowns)
