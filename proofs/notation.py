"""Expressions and users' text as one line for a terminal, and as LaTeX."""

import re
import unicodedata

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.pretty.pretty_symbology import greek_unicode
from sympy.printing.str import StrPrinter

from mdp_lab.reporting.display import printable
from proofs.language import Expr

GLYPHS = {**greek_unicode, "lambda": greek_unicode["lamda"], "pidot": greek_unicode["pi"] + "'"}
GREEK = {glyph: name for name, glyph in GLYPHS.items() if name != "lamda"}


def as_text(expr: Expr) -> str:
    return printable(_Text().doprint(expr).replace("**", "^").replace("*", "·"))


def as_latex(expr: Expr) -> str:
    # TeX cannot break a line inside \left( ... \right).
    return str(_Latex().doprint(expr)).replace(r"\left(", r"\bigl(").replace(r"\right)", r"\bigr)")


def escape_latex(text: str) -> str:
    """Text that stays text, in characters that every TeX can set."""

    def spell(match: re.Match[str]) -> str:
        letter = match[0]
        if letter.isascii():
            return rf"\texttt{{\char{ord(letter)}}}"
        return GREEK.get(letter) or f"({unicodedata.name(letter, 'unnamed').lower()})"

    return re.sub(r"[^A-Za-z0-9 .,;:!?'()/+=*\[\]-]", spell, printable(text))


def _reading_order(printer: object, expr: Expr, order: object = None) -> list[Expr]:
    """What is added comes before what is taken away, and an index starts with the time: t + n - 1."""
    terms = expr.as_ordered_terms()
    return sorted(terms, key=lambda term: (term.could_extract_minus_sign(), str(term) != "t"))


class _Text(StrPrinter):  # type: ignore[misc]
    printmethod = ""  # Or entries would print themselves.
    _as_ordered_terms = _reading_order

    def _print_Relational(self, expr: Expr) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op.replace('==', '=')} {self._print(expr.rhs)}"

    def _print_Symbol(self, expr: Expr) -> str:
        return str(GLYPHS.get(expr.name, expr.name))

    _print_Dummy = _print_IndexedBase = _print_Symbol

    def _print_Indexed(self, expr: Expr) -> str:
        return f"{self._print(expr.base)}[{','.join(map(self._tight, expr.indices))}]"

    def _print_Named(self, expr: Expr) -> str:
        return str(self._print(expr.args[0]))

    def _print_Pow(self, expr: Expr, rational: bool = False) -> str:
        text = str(super()._print_Pow(expr, rational))
        return text.replace(self._print(expr.exp), self._tight(expr.exp))

    def _print_Sum(self, expr: Expr) -> str:
        sign = "Σ" if isinstance(expr, sp.Sum) else "Π"
        return (
            "".join(sign + self._range(*x) for x in reversed(expr.limits)) + f"({self._print(expr.function)})"
        )

    _print_Product = _print_Sum

    def _print_Backward(self, expr: Expr) -> str:
        c, w, limits, end = expr.args
        return f"backward{self._range(*limits)}({self._print(c)}; {self._print(w)}; {self._print(end)})"

    def _range(self, variable: Expr, first: Expr, last: Expr) -> str:
        return f"[{self._print(variable)}={self._tight(first)}..{self._tight(last)}]"

    def _tight(self, expr: Expr) -> str:
        return str(self._print(expr)).replace(" ", "")


class _Latex(LatexPrinter):  # type: ignore[misc]
    _as_ordered_terms = _reading_order

    def _print_Symbol(self, expr: Expr, style: str = "plain") -> str:
        name = GREEK.get(expr.name, expr.name)
        if re.fullmatch(r"[A-Z]{2,}", name):
            return rf"\mathrm{{{name}}}"
        if re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)?'*", name):
            return str(self._deal_with_super_sub(name))
        return rf"\text{{{escape_latex(name)}}}"

    _print_Dummy = _print_IndexedBase = _print_Symbol

    def _print_Named(self, expr: Expr) -> str:
        return str(self._print(expr.args[0]))

    def _print_Sum(self, expr: Expr) -> str:
        sign = r"\sum" if isinstance(expr, sp.Sum) else r"\prod"
        body = self._print(expr.function)
        signs = "".join(sign + self._range(*limits) for limits in reversed(expr.limits))
        return signs + (rf" \left({body}\right)" if expr.function.is_Add or body[0] == "-" else f" {body}")

    _print_Product = _print_Sum

    def _print_Backward(self, expr: Expr) -> str:
        c, w, limits, end = expr.args
        parts = r";\ ".join(map(self._print, (c, w, end)))
        return rf"\mathop{{\mathrm{{backward}}}}{self._range(*limits)}\left({parts}\right)"

    def _range(self, variable: Expr, first: Expr, last: Expr) -> str:
        return f"_{{{self._print(variable)}={self._print(first)}}}^{{{self._print(last)}}}"
