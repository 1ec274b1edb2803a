"""A report as one page that needs nothing else: no script, no font and no network.

Plots and formulas are embedded as SVG images. All other text goes through the template's escaping.
"""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, Bbox

from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.display import printable
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import RANDOM_MODELS
from mdp_lab.studies.hard_cases import hard_cases
from mdp_lab.studies.judging import SOMETIMES, USUALLY, number, own_word

FORMULA_FONT = FontProperties(size=14, math_fontfamily="cm")
MOST_ROWS = 8  # A larger example's table is left to `mdp-lab zoo`.


def render(report: object) -> str:
    """Only the template reads `report`, a `StudyReport`."""
    templates = Environment(
        loader=PackageLoader("mdp_lab.studies", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": number,
        "own_word": own_word,
        "printable": printable,
        "typeset": typeset,
        "drawn": drawn,
        "outcome_rows": outcome_rows,
    }
    return templates.get_template("page.html").render(
        report=report,
        random_models=RANDOM_MODELS,
        hard_cases=hard_cases(),
        usually=USUALLY,
        sometimes=SOMETIMES,
    )


def typeset(formula: str) -> str:
    """Drawn as one path, which needs no font."""
    path = TextPath((0, 0), f"${formula}$", prop=FORMULA_FONT)
    box = Bbox.null()
    box.update_from_data_xy(path.vertices)
    box = box.padded(2)
    figure = Figure(figsize=(box.width / 72, box.height / 72), dpi=72, frameon=False)
    figure.add_artist(
        PathPatch(path, color="black", linewidth=0, transform=Affine2D().translate(-box.x0, -box.y0))
    )
    return _address(figure)


def drawn(chart: Chart) -> str:
    return _address(chart.plot())


def outcome_rows(mdp: MDP) -> list[tuple[str, ...]]:
    """State, action, probability, reward and what follows, for a model that is small enough to read."""
    if mdp.n_outcomes > MOST_ROWS:
        return []
    return [
        (
            mdp.state_label(mdp.state[row]),
            mdp.action_label(mdp.action[row]),
            number(mdp.probability[row]),
            number(mdp.reward[row]),
            "the end" if mdp.terminated[row] else mdp.state_label(mdp.next_state[row]),
        )
        for row in range(mdp.n_outcomes)
    ]


def _address(figure: Figure) -> str:
    """With no date and fixed ids, the same results give the same page."""
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "mdp-lab", "svg.fonttype": "path"}):
        figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
