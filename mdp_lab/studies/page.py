"""A report as one page that needs nothing else: no script, no font and no network.

Plots and formulas are embedded as SVG images. All other text goes through the template's escaping.
"""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.display import printable
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import RANDOM_MODELS
from mdp_lab.studies.judging import number, own_word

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
    return templates.get_template("page.html").render(report=report, random_models=RANDOM_MODELS)


def typeset(formula: str) -> str:
    figure = Figure(figsize=(0.01, 0.01))
    figure.text(0, 0, f"${formula}$", fontsize=14, math_fontfamily="cm")
    return _address(figure, bbox_inches="tight", pad_inches=0.03, transparent=True)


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


def _address(figure: Figure, **options: Any) -> str:
    """With no date and fixed ids, the same results give the same page."""
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "mdp-lab", "svg.fonttype": "path"}):
        figure.savefig(image, format="svg", metadata={"Date": None}, **options)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
