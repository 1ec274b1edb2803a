"""Tell what the prover did, as lines that any of the renderers can set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from proofs import blocks, opaque
from proofs.algebra import Algebra
from proofs.asymptotics import Limit
from proofs.identity import Identity
from proofs.induction import Argument, Equal
from proofs.language import Backward, Expr, Named, Undecidable
from proofs.refutation import Counterexample
from proofs.theorem import Cancellation, Theorem
from proofs.verdicts import Decision, Family

MOST_TERMS = 12  # A longer expansion is not shown.
MOST_VALUES = 40
COLOURS = ("blue", "red", "cyan")


@dataclass(frozen=True)
class Coloured:
    """A signed term of a sum. Its colour, if it has one, is shared with the term that cancels it."""

    term: Expr
    colour: str | None


@dataclass(frozen=True)
class Line:
    """Parts are words, expressions or coloured terms. The words of a formula are signs such as "="."""

    kind: Literal["title", "heading", "prose", "formula"]
    parts: Sequence[str | Expr | Coloured]
    depth: int = 0


def tell(theorem: Theorem, decisions: Sequence[Decision], twin: Decision | None) -> Iterator[Line]:
    if theorem.idea:
        yield _prose(theorem.idea)
    defined: set[object] = set()
    for number, decision in enumerate(decisions, 1):
        label = f"Claim {number}" if len(decisions) > 1 else "Claim"
        title = decision.claim.title if decision.claim.title != theorem.title else ""
        yield Line("heading", [label + (f". {title}" if title else "") + f" ({decision.verdict})"])
        yield from _statement(decision, defined)
        if theorem.picture and number == 1:
            yield from _picture(theorem.picture)
        yield from _evidence(decision)
    if twin:
        yield Line("heading", [f"False twin. {twin.claim.title} ({twin.verdict})"])
        yield from _statement(twin, defined)
        yield from _evidence(twin)


def _prose(*parts: str | Expr, depth: int = 0) -> Line:
    return Line("prose", parts, depth)


def _equation(left: Expr, right: Expr, depth: int = 0) -> Line:
    return Line("formula", [left, " = ", right], depth)


def _listed(items: Sequence[Sequence[str | Expr]]) -> list[str | Expr]:
    return [part for item in items for part in (", ", *item)][1:]


def _statement(decision: Decision, defined: set[object]) -> Iterator[Line]:
    claim, identity = decision.claim, decision.identity
    if isinstance(claim, Family):
        yield _prose(f"This is one of {len(claim.members)} different equations: {identity.title}.")
    if isinstance(claim, Limit):
        yield Line("formula", [claim.left - claim.right, " → ", sp.S.Zero])
        yield _prose(
            "as ",
            claim.variable,
            " grows, if the sequences are bounded, the real symbols are in [0, 1] and ",
            sp.Lt(claim.rate, 1, evaluate=False),
            ". First, exactly:",
        )
    yield _equation(identity.left, identity.right)
    conditions = [[x, f" = {identity.least[x]}, {identity.least[x] + 1}, ..."] for x in identity.least]
    conditions += [["every integer ", x] for x in identity.unbounded() if x not in identity.least]
    used = next(identity.cases(identity.left, identity.right))
    conditions += [[x, f" from 0 to {identity.sizes[x] - 1}"] for x in used]
    conditions += [[x, " not zero"] for x in identity.nonzero]
    if conditions:
        yield _prose("for ", *_listed(conditions))
    yield from _definitions(identity, defined)


def _definitions(identity: Identity, defined: set[object]) -> Iterator[Line]:
    everything = sp.Tuple(*identity.expressions())
    meanings = [_general(named).args for named in sp.ordered(everything.atoms(Named))]
    meanings += [(definition.left, definition.right) for definition in identity.where]
    if everything.has(Backward) and Backward not in defined:
        defined.add(Backward)
        yield _prose(
            "Here backward(c; w; e) starts at G = e, and sets G to c + w G from the last index to the first."
        )
    if new := [pair for pair in dict.fromkeys(meanings) if pair not in defined]:
        defined.update(new)
        yield _prose("where these have exactly one solution:" if identity.where else "where")
        yield from (_equation(*pair) for pair in new)


def _general(named: Expr) -> Expr:
    """A block's usual definition, unless this use of it has been altered."""
    label = named.args[0]
    makers = {"delta": blocks.delta, "A": blocks.n_step_advantage, "GAE": blocks.gae}
    make = makers.get(label.base.name)
    if make is None or make(*label.indices) != named:  # type: ignore[operator]
        return named
    return make(*(blocks.t, blocks.n, blocks.lam)[: len(label.indices)])  # type: ignore[operator]


def _picture(picture: Cancellation) -> Iterator[Line]:
    terms = [term for row in picture.rows for term in row]
    added = [term for term in terms if -term in terms and not term.could_extract_minus_sign()]
    colours = {sign * term: COLOURS[i % len(COLOURS)] for i, term in enumerate(added) for sign in (1, -1)}
    yield _prose(picture.caption)
    yield Line("formula", [picture.total, " ="])
    for row in picture.rows:
        yield Line("formula", [Coloured(term, colours.get(term)) for term in row], 1)
    yield Line("formula", ["= ", sp.Add(*(term for term in terms if term not in colours))])


def _evidence(decision: Decision) -> Iterator[Line]:
    argument = decision.argument
    if decision.counterexample:
        yield from _counterexample(decision.counterexample)
        if decision.reason and None in (decision.counterexample.left, decision.counterexample.right):
            yield _prose(f"Note that {decision.reason}.")
    elif argument is None:
        yield _prose(f"No proof: {decision.reason}. No counterexample was found either.")
    elif decision.identity.where and isinstance(argument, Equal):
        if sp.Tuple(decision.identity.left, decision.identity.right).has(sp.Sum):
            yield _prose("With the sums written out, and any free index at 0, this is")
            yield _equation(argument.left, argument.right)
        yield _prose(
            "Solve the definitions by Cramer's rule, put them in and clear the denominators. "
            "At every index, the sides expand to the same polynomial."
        )
    else:
        yield from _argument(argument, [], 0)
    if argument and isinstance(decision.claim, Limit):
        claim = decision.claim
        yield _prose(
            "The remainder is ",
            claim.rate**claim.variable,
            " times something that grows no faster than a polynomial, so it tends to 0, and its sum over ",
            claim.variable,
            " converges.",
        )


def _argument(argument: Argument, lead: Sequence[str | Expr], depth: int) -> Iterator[Line]:
    left = _expanded(argument.left)
    if isinstance(argument, Equal):
        if left is None:
            yield _prose(*lead, "Both sides expand to the same terms, too many to show.", depth=depth)
        elif left.is_Number:
            yield _prose(*lead, "Both sides are ", left, ".", depth=depth)
        else:
            yield _prose(*lead, "Both sides expand to", depth=depth)
            yield Line("formula", [left], depth)
        return
    if lead and left is not None and (right := _expanded(argument.right)) is not None:
        yield _prose(*lead, "It remains to show", depth=depth)
        yield _equation(left, right, depth)
        lead = []
    n, shifted = argument.variable, argument.shifted
    yield _prose(*lead, "By induction on ", n, ".", depth=depth)
    yield from _argument(argument.base, ["Base: ", sp.Eq(n, argument.start, evaluate=False), ". "], depth + 1)
    step: list[str | Expr] = ["Step: from each side at ", n + 1, ", subtract "]
    step += [_readable(argument.multiplier), " times "] if argument.multiplier != 1 else []
    step += ["that side at ", n, *([" and ", shifted + 1] if shifted is not None else []), ". "]
    yield from _argument(argument.step, step, depth + 1)


def _expanded(flat: Expr) -> Expr | None:
    """None if it is too long to read."""
    try:
        terms = Algebra().terms(flat)
    except Undecidable:
        return None
    return sp.Add(*map(_readable, terms)) if len(terms) <= MOST_TERMS else None


def _readable(term: Expr) -> Expr:
    """Heads as the sums, products and powers that they stand for."""
    factors = sp.Mul.make_args(term)
    if head := next((x for x in factors if x.func == opaque.SUM), None):
        # Put back the powers that were taken out: gamma^(n - i) reads better than gamma^n and gamma^-i.
        i, summand, count = head.args
        bases = {x.base.args[0] for x in summand.atoms(sp.Pow) if x.base.func == opaque.POWER and x.exp < 0}
        powers = sp.Mul(*(x for x in factors if x != head and x.has(*bases)))
        term = term / head / powers * opaque.SUM(i, summand * powers, count)
    for function, meaning in (
        (opaque.POWER, sp.Pow),
        (opaque.IS_ZERO, lambda count: sp.Pow(0, count)),
        (opaque.SUM, lambda k, f, count: sp.Sum(sp.powsimp(f, combine="exp"), (k, 0, count - 1))),
        (opaque.PRODUCT, lambda k, f, count: sp.Product(f, (k, 0, count - 1))),
        (opaque.BACKWARD, lambda k, c, w, count, end: Backward(c, w, (k, 0, count - 1), end)),
    ):
        term = term.replace(function, meaning)
    return sp.powsimp(term, combine="exp")


def _counterexample(found: Counterexample) -> Iterator[Line]:
    names = sorted(found.values, key=lambda x: (isinstance(x, sp.Indexed), sp.default_sort_key(x)))
    values = [[sp.Eq(x, found.values[x], evaluate=False)] for x in names[:MOST_VALUES]]
    more = f" and {len(names) - MOST_VALUES} more values" if len(names) > MOST_VALUES else ""
    left, right = (
        ["divides by zero"] if side is None else ["is ", side] for side in (found.left, found.right)
    )
    place = ["At ", *_listed(values), more, ", the"] if values else ["The"]
    yield _prose(*place, " left side ", *left, " and the right side ", *right, ".")
