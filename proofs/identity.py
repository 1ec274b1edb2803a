"""A statement for the prover: two expressions, and the conditions under which they should be equal."""

import itertools
import numbers
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import sympy as sp

from proofs.assumptions import check_definition, check_ranges
from proofs.language import LARGEST_CONSTANT, Expr, Scope, Undecidable, is_whole, variables


@dataclass(frozen=True)
class Definition:
    """`unknown` is the one solution of the linear equations `left = right`, one for each of its entries."""

    unknown: Expr
    left: Expr
    right: Expr

    def __post_init__(self) -> None:
        for name in ("unknown", "left", "right"):
            object.__setattr__(self, name, exact(name, getattr(self, name)))
        if not isinstance(self.unknown, sp.Symbol | sp.Indexed) or is_whole(self.unknown):
            raise ValueError(f"unknown must be a real symbol or an entry such as V[s], got {self.unknown}")
        check_definition(self.unknown, self.left, self.right)


def define(unknown: Expr, value: Expr) -> Definition:
    """`unknown = value`, where the value may mention the unknown, as a Bellman equation does."""
    return Definition(unknown, unknown, value)


@dataclass(frozen=True)
class Identity:
    """`left = right` for all values of its symbols and all sequences.

    least: where a whole-number variable starts, if not at the least value that its symbol allows.
    nonzero: expressions, or whole sequences, that are assumed not to be zero, so that they may divide.
    sizes: `{s: 2}` makes s range over 0 and 1.
    where: definitions, each of which may use the earlier ones. They need fixed sizes.
    """

    left: Expr
    right: Expr
    _: KW_ONLY
    least: Mapping[Expr, int] = field(default_factory=dict)
    nonzero: Sequence[Expr] = ()
    sizes: Mapping[Expr, int] = field(default_factory=dict)
    where: Sequence[Definition] = ()
    title: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.nonzero, list | tuple):
            raise ValueError(f"nonzero must be a list, got {self.nonzero!r}")
        if not isinstance(self.where, list | tuple) or not all(isinstance(d, Definition) for d in self.where):
            raise ValueError(f"where must be a list of definitions, got {self.where!r}")
        nonzero = tuple(x if isinstance(x, sp.IndexedBase) else exact("nonzero", x) for x in self.nonzero)
        object.__setattr__(self, "left", exact("left", self.left))
        object.__setattr__(self, "right", exact("right", self.right))
        object.__setattr__(self, "nonzero", nonzero)
        object.__setattr__(self, "where", tuple(self.where))
        everything = sp.Tuple(*self.expressions(), *nonzero)
        try:
            free = variables(everything)
        except Undecidable as error:
            raise ValueError(str(error)) from None
        _refuse_namesakes(everything, free)
        whole = sorted(filter(is_whole, free), key=str)
        sizes, given = _counts("sizes", self.sizes, 1), _counts("least", self.least, 0)
        if both := sizes.keys() & given.keys():
            raise ValueError(f"{both.pop()} is in both sizes and least")
        check_ranges(everything, given, sizes)
        least = {x: int(bool(x.is_positive)) for x in whole if x.is_nonnegative} | given
        object.__setattr__(self, "sizes", {x: sizes[x] for x in whole if x in sizes})
        object.__setattr__(self, "least", {x: least[x] for x in whole if x in least and x not in sizes})

    def expressions(self) -> list[Expr]:
        """Both sides, and every part of the definitions."""
        return [self.left, self.right, *(x for d in self.where for x in (d.unknown, d.left, d.right))]

    def unbounded(self) -> list[Expr]:
        """The whole-number variables that have no fixed size."""
        used = variables(sp.Tuple(*self.expressions(), *self.nonzero))
        return sorted((x for x in used if is_whole(x) and x not in self.sizes), key=str)

    def cases(self, *expressions: Expr) -> Iterator[Scope]:
        """Every value of the variables of fixed size that occur in the expressions."""
        used = variables(sp.Tuple(*expressions))
        indices = [x for x in self.sizes if x in used]
        for values in itertools.product(*(range(self.sizes[x]) for x in indices)):
            yield dict(zip(indices, map(sp.Integer, values), strict=True))


def exact(name: str, value: object) -> Expr:
    """`value` as a sympy expression with no rounding in it. Text is never parsed."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        value = sp.sympify(value)
    if not isinstance(value, sp.Expr) or isinstance(value, sp.IndexedBase) or value.is_Matrix:
        raise ValueError(f"{name} must be a scalar sympy expression or a whole number, got {value!r}")
    for number in value.atoms(sp.Float):
        raise ValueError(f"{name} has the rounded number {float(number)}; write it as sympy.Rational(p, q)")
    for symbol in value.atoms(sp.Symbol, sp.Indexed):
        if not symbol.is_commutative or symbol.is_finite is False:
            raise ValueError(f"{name} has {symbol}, which does not stand for a finite number")
    return value


def _counts(name: str, counts: Mapping[Expr, int], lowest: int) -> dict[Expr, int]:
    if not isinstance(counts, Mapping):
        raise ValueError(f"{name} must be a dict such as {{n: 2}}, got {counts!r}")
    for variable, count in counts.items():
        if not is_whole(variable):
            raise ValueError(f"{name} takes symbols made with integer=True, got {variable!r}")
        if not isinstance(count, numbers.Integral) or not lowest <= int(count) <= LARGEST_CONSTANT:
            raise ValueError(f"{name}[{variable}] must be from {lowest} to {LARGEST_CONSTANT}, got {count!r}")
    return {variable: int(count) for variable, count in counts.items()}


def _refuse_namesakes(everything: Expr, free: set[Expr]) -> None:
    """Two symbols that print alike and differ would make a true-looking statement false."""
    bases = everything.atoms(sp.IndexedBase)
    symbols = (everything.atoms(sp.Symbol) - {base.label for base in bases}) | free
    for name, count in Counter(str(x) for x in bases | symbols if not x.is_Dummy).items():
        if count > 1:
            raise ValueError(f"two different symbols are called {name}; make it once and use it throughout")
