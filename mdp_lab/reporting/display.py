"""Show results and users' text in a terminal or a notebook."""

import html


def printable(text: object) -> str:
    r"""One line with control characters spelled out, so that a name cannot steer the terminal.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


class Displayed:
    """A result whose `__str__` is also what a prompt or a notebook shows. Use `@dataclass(repr=False)`."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
