"""The studies with networks: paired experiments for the claims that no linear system can settle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from deep.studies.network_fits import UPDATES, fit_errors
from deep.studies.policy_runs import (
    SIDE,
    Arm,
    all_together,
    learning_curves,
    random_maze,
    tuned_rate,
    worst_setback,
)
from mdp_lab.arrays import Floats
from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.intervals import across_seeds
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.evidence import Experiment
from mdp_lab.studies.study_list import run
from mdp_lab.studies.study_report import Section, StudyReport
from mdp_lab.validation import whole_number

SEEDS, FEWEST_SEEDS, PILOTS = 20, 10, 4
EPISODES, JUDGED = (8, 32, 128, 512), 32
SEPARATE = Arm("separate", "a2c", 25_600, {"shared": False})
SHARED = Arm("shared", "a2c", 25_600, {"shared": True})
# One learner. The first buffer holds only the steps since the last update, and with a sixteenth of the
# updates, its slow copies must move 16 times as far in each.
LEARNER = {"batch": 32, "warmup": 32, "baseline": True}
ONCE = Arm("used once", "q-ac", 3200, LEARNER | {"buffer": 32, "train_every": 32, "tau": 0.32})
REPLAYED = Arm("replayed", "q-ac", 3200, LEARNER | {"train_every": 2, "tau": 0.02})

Results: TypeAlias = tuple[dict[str, Experiment], Chart]


@dataclass(frozen=True)
class Design:
    """Run k has seed `first + k`, and the user's model or else a maze of that seed. Pilots come first."""

    model: MDP | None
    seeds: int
    first: int
    progress: Callable[[str], object]

    def tasks(self, pilots: bool = False) -> list[tuple[MDP, int]]:
        numbers = range(PILOTS) if pilots else range(PILOTS, PILOTS + self.seeds)
        return [(self.model or random_maze(self.first + k), self.first + k) for k in numbers]

    def __str__(self) -> str:
        where = self.model.name if self.model else f"a random {SIDE} x {SIDE} maze each"
        return f"{self.seeds} seeds, on {where}."


def study(
    name: str | None = None,
    model: Any = None,
    *,
    seeds: int = SEEDS,
    progress: Callable[[str], object] | None = None,
    **options: Any,
) -> StudyReport:
    """`ml.studies.run`, with the claims that need training settled over `seeds` seeds.

    Networks train on `model` if there is one, and otherwise on a new random maze for each seed.
    """
    seeds = whole_number(seeds, "seeds", least=FEWEST_SEEDS, most=10_000)
    report = run(name, model, progress=progress, **options)
    design = Design(report.model, seeds, report.seed, progress or (lambda _: None))
    return replace(report, sections=tuple(_with_experiments(section, design) for section in report.sections))


def fitting(design: Design) -> Results:
    design.progress("fitting networks")
    fits = all_together([partial(fit_errors, mdp, n, seed) for mdp, seed in design.tasks() for n in EPISODES])
    errors = {name: np.reshape([fit[name] for fit in fits], (-1, len(EPISODES))) for name in fits[0]}
    setting = (
        f"{design} Each network takes {UPDATES} steps towards the returns of {JUDGED} episodes of a uniform "
        "policy, from a grid's coordinates or else a one-hot state. An error is the RMSE over the spread of "
        "the truth, weighted by visits."
    )
    judged = {name: values[:, EPISODES.index(JUDGED)] for name, values in errors.items()}
    rivals = {"v-against-q": "Q", "v-against-a": "A", "generalisation": "table"}
    labels = {"V": "V network", "table": "V table", "Q": "Q network", "A": "A network"}
    chart = _chart(
        design,
        {labels[name]: values for name, values in errors.items()},
        key="networks-fitting",
        title="Four fits to the same returns",
        x=EPISODES,
        x_label="episodes",
        y_label="RMSE / spread of the truth",
        log="xy",
    )
    return {key: _paired(setting, judged["V"], judged[rival]) for key, rival in rivals.items()}, chart


def sharing(design: Design) -> Results:
    setting, (separate, shared), chart = _race(
        design, SEPARATE, SHARED, "networks-sharing", "One network or two"
    )
    return {
        "separate-stable": _paired(setting, worst_setback(separate), worst_setback(shared)),
        "shared-efficient": _paired(setting, separate.mean(axis=1), shared.mean(axis=1)),
    }, chart


def reuse(design: Design) -> Results:
    setting, (once, replayed), chart = _race(design, ONCE, REPLAYED, "replay-reuse", "Replay against one use")
    setting += " On average a transition is drawn once in the first, and 16 times in the second."
    return {"reuse": _paired(setting, once.mean(axis=1), replayed.mean(axis=1))}, chart


EXPERIMENTS: dict[str, tuple[Callable[[Design], Results], ...]] = {
    "replay-critic": (reuse,),
    "networks": (fitting, sharing),
}


def _with_experiments(section: Section, design: Design) -> Section:
    for experiment in EXPERIMENTS.get(section.study.name, ()):
        try:
            found, chart = experiment(design)
        except ValueError as error:
            if design.model is None:
                raise
            section = replace(section, missing=(*section.missing, f"no networks were judged, as {error}"))
            continue
        findings = [replace(f, experiment=found.get(f.claim.key, f.experiment)) for f in section.findings]
        section = replace(section, findings=tuple(findings), charts=(*section.charts, chart))
    return section


def _race(design: Design, first: Arm, second: Arm, key: str, title: str) -> tuple[str, list[Floats], Chart]:
    """Both arms' curves, [seeds, checks], each at its own best learning rate."""
    curves, rates = {}, []
    for arm in first, second:
        design.progress(f"training {arm.agent}, {arm.label}")
        lr = tuned_rate(arm, design.tasks(pilots=True))
        curves[arm.label] = learning_curves(arm, [(*task, lr) for task in design.tasks()])
        rates.append(f"{lr:g} ({arm.label})")
    setting = (
        f"{design} The {first.agent} agent trains for {first.steps:,} steps, at learning rates of "
        f"{' and '.join(rates)}, chosen on {PILOTS} other seeds. A score is the exact J, with the uniform "
        "policy at 0 and the optimum at 1."
    )
    axes = {"x_label": "steps of the environment", "y_label": "score (uniform 0, optimal 1)"}
    return (
        setting,
        list(curves.values()),
        _chart(design, curves, key=key, title=title, x=first.checks, **axes),
    )


def _paired(setting: str, left: Floats, right: Floats) -> Experiment:
    return Experiment(setting, tuple(left.tolist()), tuple(right.tolist()))


def _chart(design: Design, runs: Mapping[str, Floats], **parts: Any) -> Chart:
    found = {label: across_seeds(values) for label, values in runs.items()}
    return Chart(
        caption=f"Sampled: {design} Bands are 95% bootstrap intervals of the mean.",
        series={label: mean for label, (mean, _, _) in found.items()},
        bands={label: (low, high) for label, (_, low, high) in found.items()},
        **parts,
    )
