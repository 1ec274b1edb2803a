"""Find the estimator behind numbers that a script may have centred and scaled, batch by batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.explanations import Explanation, fewest_faults
from mdp_lab.auditing.scripts.judgement import Grid, Recovered, snapped
from mdp_lab.auditing.scripts.policy_scores import Scores
from mdp_lab.auditing.scripts.record import Declared
from mdp_lab.auditing.scripts.regression import Fit, allowance, solve

SCALE, ENTROPY, OFFSET, BASELINE = range(4)


@dataclass(frozen=True)
class Form:
    """How a loss turns estimates into weights.

    `over` is "mean" or "sum" for one constant throughout, or else what is centred and scaled as one.
    `weighting` is "discounted" for a factor of gamma^t, and "episode" for the first step's estimate on all.
    """

    over: str
    frees_baseline: bool = False
    weighting: str = ""

    @property
    def is_constant(self) -> bool:
        return self.over in ("mean", "sum")


COMMON_FORMS = Form("mean"), Form("sum"), Form("minibatch"), Form("rollout")
FORMS = (
    *COMMON_FORMS,
    Form("episode"),
    *(Form(over, frees_baseline=True) for over in ("mean", "sum", "minibatch", "rollout", "episode")),
    *(Form(over, weighting=by) for by in ("discounted", "episode") for over in ("mean", "sum", "minibatch")),
)
DISCOUNTED = Form("sum", weighting="discounted"), Form("mean", weighting="discounted")


@dataclass(frozen=True, eq=False)
class Match:
    """An estimator and a form, compared with a policy's scores."""

    scores: Scores
    grid: Grid
    explanation: Explanation
    form: Form
    robust: bool = False
    known_case: Case | None = None

    @cached_property
    def features(self) -> list[Floats]:
        scores, form, timeline = self.scores, self.form, self.grid.timeline
        table = self.explanation.predict(self.known_case or self.grid.case())
        ages = timeline.ages[scores.steps]
        estimates = table[
            np.maximum(scores.times - ages, 0) if form.weighting == "episode" else scores.times,
            scores.columns,
        ]
        offset = np.full(len(ages), float(not form.is_constant))
        baseline = np.nan_to_num(self.grid.values[scores.places]) * form.frees_baseline
        discount = self.grid.gamma**ages if form.weighting == "discounted" else 1
        parts = estimates * discount, scores.h, offset, baseline
        return [part if form.over == "sum" else part / scores.sizes for part in parts]

    @property
    def groups(self) -> Ints | None:
        scores = self.scores
        episodes = scores.passes * self.grid.timeline.size + self.grid.timeline.episodes[scores.steps]
        return {"minibatch": scores.passes, "rollout": scores.clocks, "episode": episodes}.get(self.form.over)

    @cached_property
    def fit(self) -> Fit:
        fit = solve(self.scores.along, self.features, self.groups, robust=self.robust)
        # Rows with no gradient agree with any estimator at a scale of 0.
        share = np.abs(fit.weights[:, SCALE]) * np.sqrt(np.mean(self.features[SCALE] ** 2))
        is_idle = (share < 3 * allowance(self.scores.along)) & (fit.spare > 0)
        return replace(
            fit,
            spare=fit.spare * ~is_idle,
            total_spare=max(0, fit.total_spare - int((is_idle & fit.agrees).sum())),
        )

    @property
    def error(self) -> float:
        return float(np.mean((self.fit.fitted - self.scores.along) ** 2))

    def recovered(self, what: str) -> Recovered:
        """The scores in the estimator's own units, where the scale and the offset are beyond doubt."""
        fit, estimates = self.fit, self.features[SCALE]
        plain = self.explanation.predict(self.grid.case())[self.scores.places]
        unit = 1 if self.form.over == "sum" else 1 / self.scores.sizes
        kept: Bools = (
            (fit.spare >= (3 if self.robust else 1)) & (fit.weights[:, SCALE] != 0) & (estimates != 0)
        )
        scale = np.where(kept, fit.weights[:, SCALE] * unit, 1)
        actual = plain + (self.scores.along - fit.fitted) / scale
        allowed = 1.01 * allowance(self.scores.along) / np.abs(scale)
        return Recovered(what, self.grid, self.scores.places, actual, allowed).only(kept)


def find_match(
    scores: Scores, grids: Sequence[Grid], starts: Sequence[Explanation], forms: Sequence[Form] = FORMS
) -> Match | None:
    """The first estimator and form that give every score."""
    for grid in grids:
        case = grid.case()
        for form in forms:
            for start in starts:
                if (match := Match(scores, grid, start, form, known_case=case)).fit.is_exact:
                    return match
    return None


def find_faults(scores: Scores, grids: Sequence[Grid], starts: Sequence[Explanation]) -> Match | None:
    """One more known fault that gives every score, or else the match that gives the most."""
    for grid in grids[:2]:
        for form in (Form("minibatch"), Form("mean"), Form("sum")):
            plain = Match(scores, grid, starts[0], form, known_case=grid.case())

            def agreement(explanation: Explanation, plain: Match = plain) -> Bools:
                return np.full(len(scores.along), replace(plain, explanation=explanation).fit.is_exact)

            if agreement(found := fewest_faults(starts[0], grid.case(), agreement, most=1)).all():
                return find_match(scores, [grid], [found])
            if len(np.unique(scores.passes)) < len(scores.passes) / 8:
                break  # The freest form had rows to spare, so the others cannot do better.
    matches = [Match(scores, g, s, form, robust=True) for g in grids for s in starts for form in COMMON_FORMS]
    best = max(matches, key=lambda match: match.fit.total_spare)
    if best.fit.total_spare < max(24, 0.15 * len(scores.along)):
        return None
    return best


def proposals(grid: Grid, declared: Declared, knows_gamma: bool) -> list[Grid]:
    """Settings to try: the critic's, and the script's own."""
    has_values = bool(np.nan_to_num(grid.values).any())
    gammas = [grid.gamma] if knows_gamma else [*sorted(declared.gammas - {0}, reverse=True), 1.0]
    lams = [*sorted(declared.lams, reverse=True), 1.0, 0.0] if has_values else [1.0]
    grids = [grid] * knows_gamma + [replace(grid, gamma=g, lam=lam, n=None) for g in gammas for lam in lams]
    return list({(g.gamma, g.lam, g.n): g for g in grids}.values())[:12]


def searched(scores: Scores, grid: Grid, start: Explanation, knows_gamma: bool) -> Iterator[Grid]:
    """The gamma, or failing that the lambda, that leaves the least error."""
    from scipy.optimize import minimize_scalar

    for name in ("lam", "gamma") if knows_gamma else ("gamma",):
        for form in (Form("minibatch", frees_baseline=True), Form("sum"), *DISCOUNTED):

            def error(value: float, name: str = name, form: Form = form) -> float:
                return Match(scores, replace(grid, **{name: value, "n": None}), start, form).error  # type: ignore[arg-type]

            best = minimize_scalar(error, bounds=(0, 1), method="bounded", options={"xatol": 1e-7}).x
            yield replace(grid, **{name: snapped(float(best)), "n": None})  # type: ignore[arg-type]
