"""V, Q, A and GAE's bias and variance of a small MDP, as formulas.

Each quantity is a vector of polynomials over one common denominator, a product of determinants. So nothing is
divided until the end, and the size of a result is bounded before any work is done.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from mdp_lab.model.mdp import MDP, require_mdp
from proofs import blocks
from proofs.algebra import Polynomial
from proofs.formula_inputs import discount, distribution, error_vector, policy_table, rational
from proofs.language import Expr

MOST_STATES = 16
MOST_OUTCOMES = 400
MOST_TERMS = 120_000  # In the numerators of all the formulas of one quantity; fewer if the numbers are long.

Vector = Sequence[Polynomial]


def closed_form(
    mdp: MDP, policy: Any = None, *, gamma: Any = blocks.gamma, lam: Any = blocks.lam, error: Any = None
) -> "ClosedForm":
    """Formulas for a policy's values, and for GAE(lam) with the critic V + error.

    `gamma`, `lam` and the entries of `policy` [S, A] and `error` [S] are numbers or sympy expressions. By
    default gamma and lam are the symbols of `proofs.blocks`, the policy is uniform and the critic is exact.
    The formulas hold where the policy is a distribution and its discounted sums converge, as for gamma < 1.

    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [False, True])
    >>> closed_form(coin).v[0]
    -2/(gamma - 2)
    """
    require_mdp(mdp)
    if mdp.n_states > MOST_STATES or mdp.n_outcomes > MOST_OUTCOMES:
        raise ValueError(
            f"{mdp.n_states} states and {mdp.n_outcomes} outcomes are too many for a closed form; "
            f"the limits are {MOST_STATES} and {MOST_OUTCOMES}"
        )
    rates = discount("gamma", gamma), discount("lam", lam)
    return ClosedForm(mdp, policy_table(mdp, policy), *rates, error_vector(mdp, error))


class ClosedForm:
    """`v` is a sympy column [S], `j` an expression, and the rest are matrices [S, A], made on first use."""

    def __init__(self, mdp: MDP, policy: list[list[Expr]], gamma: Expr, lam: Expr, error: list[Expr]) -> None:
        self._mdp = mdp
        # Whatever is not a polynomial, such as a softmax, is a new symbol until the end.
        stand_ins: dict[Expr, Expr] = {}

        def polynomial(value: Expr) -> Expr:
            return value if _is_short_polynomial(value) else stand_ins.setdefault(value, sp.Dummy())

        leading = [[polynomial(p) for p in row[:-1]] for row in policy]
        gamma, lam, *error = map(polynomial, (gamma, lam, *error))
        symbols = sp.Tuple(gamma, lam, *error, *(p for row in leading for p in row)).free_symbols
        self._domain = sp.QQ.poly_ring(*(list(sp.ordered(symbols)) or [sp.Dummy()]))
        self._meanings = {symbol: value for value, symbol in stand_ins.items()}
        convert = self._domain.from_sympy
        self._gamma, self._decay = convert(gamma), convert(gamma * lam)
        self._error = [convert(e) for e in error]
        self._policy = [convert(p) for row in leading for p in (*row, sp.S.One - sum(row))]
        spans = list(zip(mdp.offsets[:-1], mdp.offsets[1:], strict=True))
        self._rows = [range(start, stop) for start, stop in spans]
        self._chance = [
            convert(p) for start, stop in spans for p in distribution(mdp.probability[start:stop])
        ]
        self._reward = [convert(rational(reward)) for reward in mdp.reward]
        self._require_small("V", [self._gamma], 0)

    @cached_property
    def v(self) -> Expr:
        top, bottom = self._values
        return sp.ImmutableMatrix(self._formulas(top, [bottom]))

    @cached_property
    def j(self) -> Expr:
        top, bottom = self._values
        start = map(self._domain.from_sympy, distribution(self._mdp.initial))
        return self._formulas([sum(p * x for p, x in zip(start, top, strict=True))], [bottom])[0]

    @cached_property
    def q(self) -> Expr:
        top, bottom = self._values
        tops = self._given_pair(lambda i: self._true_td(i) + top[self._mdp.state[i]])
        return self._table(tops, [bottom], -sp.oo)

    @cached_property
    def advantage(self) -> Expr:
        return self._table(self._given_pair(self._true_td), [self._values[1]], -sp.oo)

    @cached_property
    def bias(self) -> Expr:
        """GAE's mean minus the advantage, given s and a."""
        self._require_small("the bias", [self._decay], 1)
        return self._table(self._given_pair(self._drift), [self._later_bias[1]])

    @cached_property
    def variance(self) -> Expr:
        """GAE's variance, given s and a."""
        drifts = [self._decay] * 2 * any(self._error)
        self._require_small("the variance", [self._gamma, self._gamma, *drifts, self._decay**2], 2)
        value_bottom, (later, later_bottom) = self._values[1], self._later_bias
        # The estimate's mean given each outcome, over value_bottom * later_bottom.
        means = [
            self._true_td(i) * later_bottom + self._drift(i) * value_bottom for i in range(len(self._chance))
        ]
        pair_means = self._given_pair(means.__getitem__)
        within = self._given_pair(lambda i: (means[i] - pair_means[self._mdp.pair[i]]) ** 2)
        between = [
            (mean - later[k // self._mdp.n_actions] * value_bottom) ** 2 for k, mean in enumerate(pair_means)
        ]
        spread, bottom = self._solve(self._decay**2, [x + y for x, y in zip(within, between, strict=True)])
        ahead = self._given_pair(lambda i: self._next(spread, i))
        top = [x * bottom + self._decay**2 * y for x, y in zip(within, ahead, strict=True)]
        return self._table(top, [value_bottom, value_bottom, later_bottom, later_bottom, bottom])

    def __repr__(self) -> str:
        symbols = sp.Tuple(*self._domain.symbols).xreplace(self._meanings).free_symbols
        names = ", ".join(sorted(str(x) for x in symbols if not x.is_Dummy)) or "no symbols"
        return f"ClosedForm in {names}: .v .q .advantage .j .bias .variance"

    @cached_property
    def _values(self) -> tuple[Vector, Polynomial]:
        return self._solve(self._gamma, self._given_pair(self._reward.__getitem__))

    @cached_property
    def _later_bias(self) -> tuple[Vector, Polynomial]:
        """GAE's mean given s. The true TD errors have mean 0, so only the critic's error is left."""
        if not any(self._error):
            return self._error, self._domain.one
        return self._solve(self._decay, self._given_pair(self._error_td))

    def _true_td(self, row: int) -> Polynomial:
        top, bottom = self._values
        return self._reward[row] * bottom + self._gamma * self._next(top, row) - top[self._mdp.state[row]]

    def _error_td(self, row: int) -> Polynomial:
        return self._gamma * self._next(self._error, row) - self._error[self._mdp.state[row]]

    def _drift(self, row: int) -> Polynomial:
        """What the critic's error adds to the estimate's mean, given the outcome."""
        top, bottom = self._later_bias
        return self._error_td(row) * bottom + self._decay * self._next(top, row)

    def _next(self, values: Vector, row: int) -> Polynomial:
        return self._domain.zero if self._mdp.terminated[row] else values[self._mdp.next_state[row]]

    def _given_pair(self, of_row: Callable[[int], Polynomial]) -> Vector:
        return [sum(self._chance[i] * of_row(i) for i in rows) for rows in self._rows]

    @cached_property
    def _chain(self) -> list[list[Polynomial]]:
        mdp = self._mdp
        chain = [[self._domain.zero] * mdp.n_states for _ in range(mdp.n_states)]
        for i, chance in enumerate(self._chance):
            if not mdp.terminated[i]:
                chain[mdp.state[i]][mdp.next_state[i]] += self._policy[mdp.pair[i]] * chance
        return chain

    def _solve(self, weight: Polynomial, by_pair: Vector) -> tuple[Vector, Polynomial]:
        """(I - weight P)^-1 E[x | s], as numerators and a denominator."""
        size, actions = self._mdp.n_states, self._mdp.n_actions
        weighted = [p * x for p, x in zip(self._policy, by_pair, strict=True)]
        target = [[sum(weighted[s * actions : (s + 1) * actions])] for s in range(size)]
        system = [[int(s == x) - weight * p for x, p in enumerate(row)] for s, row in enumerate(self._chain)]
        matrix = DomainMatrix(system, (size, size), self._domain).to_sparse()
        characteristic = matrix.charpoly()
        if not characteristic[-1]:
            raise ValueError("at gamma 1 this policy may never end, so leave gamma as a symbol")
        column = DomainMatrix(target, (size, 1), self._domain).to_sparse()
        top, bottom = matrix.solve_den_charpoly(column, characteristic)
        return top.to_list_flat(), bottom

    def _require_small(self, what: str, weights: Vector, error_degree: int) -> None:
        """Bound the terms from each symbol's degree in the determinants of I - weight P."""
        live = [row for row in self._chain if any(row)]
        terms, in_error_only = len(self._rows), 0
        for x in self._domain.gens:
            in_chain = sum(_degree(row, x) for row in live)
            degree = sum(in_chain + len(live) * _degree([w], x) for w in weights) + _degree(self._policy, x)
            if degree:
                terms *= 1 + degree + error_degree * _degree(self._error, x)
            else:
                in_error_only += bool(_degree(self._error, x))
        total = error_degree * max((sum(powers) for e in self._error for powers in e), default=0)
        terms *= math.comb(in_error_only + total, total)
        limit = int(MOST_TERMS / (1 + sum(max(map(_bits, row)) for row in live) / 600) ** 3)
        if terms > limit:
            raise ValueError(
                f"the formulas for {what} may have {terms:,} terms, and this model's limit is {limit:,}; "
                "put numbers in place of some symbols, or use fewer states"
            )

    def _table(self, tops: Vector, bottoms: Vector, illegal: Expr = 0) -> Expr:
        pairs = zip(self._formulas(tops, bottoms), self._mdp.legal.flat, strict=True)
        return sp.ImmutableMatrix(
            *self._mdp.legal.shape, [x if is_legal else illegal for x, is_legal in pairs]
        )

    def _formulas(self, tops: Vector, bottoms: Vector) -> list[Expr]:
        """Each numerator over the product of the denominators, with the factors that they share taken out."""
        factored = [x.factor_list() if _is_tidy(x) else (x.LC, [(x.monic(), 1)]) for x in bottoms]
        scale = math.prod(constant for constant, _ in factored)
        factors = [factor for _, pairs in factored for factor, power in pairs for _ in range(power)]
        formulas = []
        for top in tops:
            left = []
            for factor in factors:
                quotient, remainder = (top, True) if factor in left else _divide(top, factor)
                if remainder:
                    left.append(factor)
                else:
                    top = quotient
            expr = (top / scale).as_expr()
            expr = sp.factor(expr) if _is_tidy(top) else expr
            formulas.append((expr / sp.Mul(*(factor.as_expr() for factor in left))).xreplace(self._meanings))
        return formulas


def _divide(top: Polynomial, factor: Polynomial) -> tuple[Polynomial, bool]:
    """The quotient, and whether there is a remainder."""
    # Long division is slow, and with numbers for all symbols but one it usually fails already.
    symbols = factor.ring.gens
    kept = max(symbols, key=factor.degree)
    point = [
        (x, prime) for x, prime in zip(symbols, sp.sieve[1 : len(symbols) + 1], strict=True) if x != kept
    ]
    if point and factor.subs(point) and top.subs(point) % factor.subs(point):
        return top, True
    quotient, remainder = divmod(top, factor)
    return quotient, bool(remainder)


def _is_tidy(polynomial: Polynomial) -> bool:
    """Whether it is worth factoring, which is slow on long coefficients."""
    return len(polynomial) <= 30 and _bits(polynomial) <= 40


def _bits(polynomial: Polynomial) -> int:
    return max((int(x.numerator * x.denominator).bit_length() for x in polynomial.values()), default=0)


def _degree(polynomials: Vector, symbol: Polynomial) -> int:
    return int(max(0, *(p.degree(symbol) for p in polynomials)))


def _is_short_polynomial(value: Expr) -> bool:
    """Whether only + * and powers of symbols occur, so that expanding it is quick."""
    if value.is_Pow:
        return bool(value.base.is_Symbol and value.exp.is_Integer and value.exp > 0)
    if value.is_Add or value.is_Mul:
        return all(map(_is_short_polynomial, value.args))
    return isinstance(value, sp.Rational | sp.Symbol)
