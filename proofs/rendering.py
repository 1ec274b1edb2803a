"""Set a derivation for a terminal, as a LaTeX document, or as Markdown for notebooks and the docs."""

import re
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console
from rich.text import Text

from mdp_lab.reporting.display import printable
from proofs.derivation import Coloured, Line
from proofs.language import Expr
from proofs.notation import as_latex, as_text, escape_latex

PREAMBLE = r"""\documentclass{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath,color}
\setlength{\parindent}{0pt}
\setlength{\parskip}{5pt}
\setlength{\lineskip}{4pt}
\setlength{\lineskiplimit}{2pt}
\raggedright
\begin{document}
"""


def terminal(lines: Iterable[Line], width: int = 100) -> Text:
    """Styled text, in which a wrapped line keeps its indent."""
    console, rows = Console(width=width), []
    for line in lines:
        text = Text(style="bold" if line.kind in ("title", "heading") else "")
        for part in line.parts:
            if isinstance(part, Coloured):
                text.append(_signed(part.term, as_text), f"bold {part.colour}" if part.colour else "").append(
                    " "
                )
            else:
                text.append(printable(part) if isinstance(part, str) else as_text(part))
        indent = min(2 * line.depth + 4 * (line.kind == "formula"), width // 2)
        rows += [Text()] if line.kind == "heading" else []
        for row in text.wrap(console, max(width - indent, 1)):
            row.rstrip()
            rows.append(Text(" " * indent) + row)
    return Text("\n").join(rows)


def latex_document(lines: Iterable[Line]) -> str:
    def paragraphs() -> Iterator[str]:
        for line in lines:
            content = _content(line, escape_latex)
            if line.kind in ("title", "heading"):
                yield rf"\{'section' if line.kind == 'title' else 'subsubsection'}*{{{content}}}"
            else:
                yield rf"{{\leftskip={line.depth + 2 * (line.kind == 'formula')}em\relax {content}\par}}"

    return PREAMBLE + "\n".join(paragraphs()) + "\n\\end{document}\n"


def markdown(lines: Iterable[Line], github: bool = False) -> str:
    """GitHub reads the underscores in a formula as Markdown unless it is also in backticks."""

    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>#$|&~]", lambda match: f"&#{ord(match[0])};", printable(text))

    marks = {"title": "## ", "heading": "### "}
    quote = "`" if github else ""
    paragraphs = (marks.get(line.kind, "> " * line.depth) + _content(line, escape, quote) for line in lines)
    return "\n\n".join(paragraphs) + "\n"


def _content(line: Line, escape: Callable[[str], str], quote: str = "") -> str:
    def formula(part: str | Expr | Coloured) -> str:
        if isinstance(part, Coloured):
            term = "{} " + _signed(part.term, as_latex)
            return rf"\textcolor{{{part.colour}}}{{{term}}}" if part.colour else term
        return part.replace("→", r"\to") if isinstance(part, str) else as_latex(part)

    if line.kind == "formula":
        return rf"${quote}\displaystyle {''.join(map(formula, line.parts))}{quote}$"
    return "".join(escape(x) if isinstance(x, str) else f"${quote}{formula(x)}{quote}$" for x in line.parts)


def _signed(term: Expr, write: Callable[[Expr], str]) -> str:
    return f"- {write(-term)}" if term.could_extract_minus_sign() else f"+ {write(term)}"
