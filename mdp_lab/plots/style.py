"""What every picture shares: colours that colour-blind readers can tell apart, and one way to save."""

import io
import os
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdp_lab.reporting.atomic import replacing
from mdp_lab.reporting.display import printable

# Okabe and Ito's palette: blue, vermilion, green, purple, orange, sky blue, black, yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
FORMATS = (".png", ".svg", ".pdf")


class Picture(Figure):
    """A notebook shows a plain Figure only once pyplot has been used. Then its own way takes precedence."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def new_figure(width: float = 6.0, height: float = 4.5) -> Figure:
    """A figure, sized in inches, that needs no display and that pyplot does not hold on to."""
    return Picture(figsize=(width, height), dpi=130, layout="constrained")


def save_figure(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Given a path, write the format that its suffix names. If this fails, an old file stays whole."""
    if path is not None:
        if (suffix := Path(path).suffix.lower()) not in FORMATS:
            raise ValueError(f"cannot write {path}: a picture's name must end in one of {', '.join(FORMATS)}")
        with replacing(path) as scratch:
            figure.savefig(scratch, format=suffix[1:])
    return figure


def plain(text: object) -> str:
    """A user's text, escaped so that matplotlib does not read it as mathematics."""
    return printable(text).replace("$", r"\$")


def canvas(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The caller's Axes and its Figure, or new ones."""
    if ax is None:
        ax = new_figure(width, height).add_subplot()
    return ax.figure.figure, ax  # The root, also from inside a subfigure.
