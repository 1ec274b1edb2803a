"""The studies by name, and how they are run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mdp_lab.lookup import resolve
from mdp_lab.model.naming import suggestion
from mdp_lab.studies import (
    baselines,
    bootstrapping,
    critic_fits,
    discounting,
    group_claims,
    lag,
    lookahead,
    network_claims,
    reparameterisation,
    replay_actor,
    replay_critic,
)
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, own_case, random_cases
from mdp_lab.studies.claims import Study
from mdp_lab.studies.judging import Finding
from mdp_lab.studies.running import examine
from mdp_lab.studies.study_report import Section, StudyReport
from mdp_lab.validation import shown, whole_number
from mdp_lab.zoo.grids import gridworld

MODULES = (
    baselines,
    bootstrapping,
    critic_fits,
    lookahead,
    discounting,
    lag,
    replay_critic,
    replay_actor,
    reparameterisation,
    group_claims,
    network_claims,
)
STUDIES: dict[str, Study] = {module.STUDY.name: module.STUDY for module in MODULES}
MOST_RANDOM = 10_000


def names() -> list[str]:
    """The names that `run` accepts."""
    return list(STUDIES)


def chosen(name: str | None) -> list[Study]:
    """All the studies, or the one of that name. "replay" is both of its halves."""
    found = [study for key, study in STUDIES.items() if name in (None, key, key.partition("-")[0])]
    if not found:
        hint = suggestion(str(name), STUDIES) or ": " + ", ".join(STUDIES)
        raise ValueError(f"there is no study {shown(name)}{hint}")
    return found


def run(
    name: str | None = None,
    model: Any = None,
    *,
    policy: Any = None,
    critic: Any = None,
    random: int = 200,
    seed: int = 0,
    progress: Callable[[str], object] | None = None,
) -> StudyReport:
    """Try each claim on `random` random models, on models made to break it, and on `model` if there is one.

    `model` is an MDP, a zoo name, a file or a Gymnasium id. On it, `policy` is uniform and `critic` is V plus
    noise, unless they are given. `progress` is called with each study's name as it starts.

    >>> run("baselines", random=5).findings["v-baseline"].answers
    ('yes: 5 of 5 models', 'yes, on the model two-arms')
    """
    studies, random = chosen(name), whole_number(random, "random", most=MOST_RANDOM)
    seed = whole_number(seed, "seed", least=0, most=2**62)
    if model is None and (policy is not None or critic is not None):
        raise ValueError("a policy or a critic needs a model to belong to")
    own = None if model is None else own_case(resolve(model), policy, critic, seed)
    drawn_on, cases = own or own_case(gridworld(slip=0.2, gamma=0.9), seed=seed), random_cases(random, seed)
    sections = []
    for study in studies:
        if progress is not None:
            progress(study.name)
        findings = tuple(examine(claim, cases, own) for claim in study.claims)
        sections.append(Section(study, findings, *_charts(study, findings, drawn_on)))
    return StudyReport(tuple(sections), random, seed, own.mdp if own else None)


def _charts(
    study: Study, findings: Sequence[Finding], case: Case
) -> tuple[tuple[Chart, ...], tuple[str, ...]]:
    """The charts, and why any is missing."""
    charts = [draw() for draw in study.charts]
    charts += [_scatter(finding) for finding in findings if finding.claim.scatter]
    missing = []
    for draw_on in study.model_charts:
        try:
            chart = draw_on(case)
        except ValueError as error:
            missing.append(str(error))
        else:
            charts.append(replace(chart, caption=f"On {case.mdp.name}. {chart.caption}"))
    return tuple(charts), tuple(dict.fromkeys(missing))


def _scatter(finding: Finding) -> Chart:
    claim, tally = finding.claim, finding.tallies[0]
    return Chart(
        key=f"{claim.key}-models",
        title=f"The claim holds on {tally.held} of {len(tally.outcomes)} models",
        caption=f"{claim.statement} Each point is a random model, where {tally.setting}.",
        x_label=claim.right,
        y_label=claim.left,
        x=[outcome.right for outcome in tally.outcomes],
        series={claim.left: [outcome.left for outcome in tally.outcomes]},
        kind="points",
        log="xy",
    )
