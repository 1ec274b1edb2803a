"""Show results and users' text in a terminal or a notebook."""

import html
import math


def printable(text: object) -> str:
    r"""One line with control characters spelled out, so that a name cannot steer the terminal.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def number(value: float | None) -> str:
    """Three significant digits, and no exponent on an everyday number.

    >>> [number(x) for x in (0.3291, -1072.24, 100.0, 6e-4, None)]
    ['0.329', '-1,072', '100', '0.0006', 'undefined']
    """
    if value is None or math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def preformatted(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


class Displayed:
    """A result whose `__str__` is also what a prompt or a notebook shows. Use `@dataclass(repr=False)`."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return preformatted(str(self))
