"""Hold recovered advantages or targets to the definition, and show what departs from it on one row."""

from dataclasses import dataclass, replace

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.edits import EDITS
from mdp_lab.auditing.explanations import Explanation, fewest_faults
from mdp_lab.auditing.faults import FAULTS
from mdp_lab.auditing.scripts.dossier import Dossier, number
from mdp_lab.auditing.scripts.record import Declared
from mdp_lab.auditing.scripts.regression import LEAST_SPARE, solve
from mdp_lab.auditing.scripts.timeline import Timeline

LEFT_BY_A_NAMED_FAULT = 0.1  # The share of rows that a fault's own variations may leave unexplained.
# Where a script's rollouts cannot tell these from another fault, these are the likelier.
USUAL_FAULTS = ("truncation-as-termination", "termination-bootstraps", "truncation-bootstraps-from-reset")
CLEARLY_WRONG = 20  # Times the allowance.
MOST_SEARCHED = 512  # Steps of each column.


@dataclass(frozen=True, eq=False)
class Grid:
    """Steps of a timeline as columns [T, N], with the values that the script gave their observations.

    -1 is no step, and NaN a value that the script never computed.
    """

    timeline: Timeline
    steps: Ints
    rewards: Floats
    values: Floats
    next_values: Floats
    gamma: float = 1.0
    lam: float = 1.0
    n: int | None = None

    def case(self, unseen: float | None = None) -> Case:
        """Unless it is given, an unseen value is a number that no right account could do without."""
        timeline, steps = self.timeline, self.steps

        def filled(values: Floats, observations: Ints) -> Floats:
            stand_in = 3 + np.sin(observations * 12.9898) if unseen is None else unseen
            return np.where(steps < 0, 0, np.where(np.isnan(values), stand_in, values))

        cut = timeline.abandoned[steps]
        cut[-1] = False
        return Case(
            np.where(steps < 0, 0, np.nan_to_num(self.rewards)),
            filled(self.values, steps),
            filled(self.next_values, steps + 1),
            timeline.terminated[steps] | (steps < 0),
            timeline.truncated[steps] | cut,
            np.ones(steps.shape),
            gamma=self.gamma,
            lam=self.lam,
            n=self.n,
        )

    @property
    def estimator(self) -> str:
        gamma = f"gamma {number(self.gamma)}"
        if self.n == 1 or self.lam == 0:
            return f"one-step TD, {gamma}"
        if self.n:
            return f"{self.n}-step, {gamma}"
        return f"rewards-to-go, {gamma}" if self.lam == 1 else f"GAE, {gamma}, lambda {number(self.lam)}"


@dataclass(frozen=True, eq=False)
class Recovered:
    """Numbers that the script computed, each for the step at `places` of a grid, in the grid's units."""

    what: str
    grid: Grid
    places: tuple[Ints, Ints]
    actual: Floats
    allowed: float | Floats

    @property
    def steps(self) -> Ints:
        return self.grid.steps[self.places]

    def agreement(self, explanation: Explanation, case: Case | None = None) -> Bools:
        predicted = explanation.predict(case or self.grid.case())[self.places]
        return np.asarray(np.abs(predicted - self.actual) <= self.allowed)

    def only(self, kept: Bools) -> "Recovered":
        allowed = np.broadcast_to(self.allowed, kept.shape)[kept]
        places = self.places[0][kept], self.places[1][kept]
        return replace(self, places=places, actual=self.actual[kept], allowed=allowed)

    def explain(self, kind: str) -> Explanation:
        case, start = self.grid.case(), max(0, len(self.grid.steps) - MOST_SEARCHED)
        case = case.take(np.arange(start, case.steps), axis=0)
        tail = self.only(self.places[0] > start) if start else self
        tail = replace(tail, places=(tail.places[0] - start, tail.places[1]))
        plain = Explanation(kind)
        for usual in (plain, *(with_fault(kind, name) for name in USUAL_FAULTS)):
            if self.agreement(usual).all():
                return usual
        return fewest_faults(plain, case, lambda explanation: tail.agreement(explanation, case))


def with_fault(kind: str, name: str) -> Explanation:
    return Explanation(kind, ([edit for edit in EDITS if edit.name == name][-1],))


def judge(dossier: Dossier, recovered: Recovered, explanation: Explanation, excused: str = "") -> None:
    """Report the faults of an explanation but the one `excused`, and whatever it leaves unexplained."""
    truth, agrees = Explanation(explanation.kind), recovered.agreement(explanation)
    names = [name for name in explanation.names if name != excused]
    for name in names:
        wrong = agrees & ~recovered.agreement(explanation.without(name))
        alone = Explanation(truth.kind, tuple(edit for edit in explanation.edits if edit.name == name))
        purely = wrong & recovered.agreement(alone)
        show(dossier, name, recovered, truth, purely if purely.any() else wrong)
    is_named = any(not FAULTS[name].is_shortcut for name in names)
    if (~agrees).mean() > LEFT_BY_A_NAMED_FAULT * is_named:
        _judge_rest(dossier, recovered, explanation, agrees)
    timeline, steps = recovered.grid.timeline, recovered.steps
    for flags, kind in (
        (timeline.terminated, "terminated"),
        (timeline.truncated & ~timeline.terminated, "truncated"),
    ):
        if not flags[steps].any() and not dossier.findings:
            dossier.doubt(f"No {recovered.what} of a {kind} step could be read.")
    if len(steps) < 2 * LEAST_SPARE:
        dossier.doubt(
            f"Only {len(steps)} {recovered.what}s could be read.", "Let the script train for longer."
        )


def _judge_rest(dossier: Dossier, recovered: Recovered, explanation: Explanation, agrees: Bools) -> None:
    case, fitting = (
        recovered.grid.case(),
        f"{agrees.sum()} of {len(agrees)} {recovered.what}s fit {recovered.grid.estimator}",
    )
    errors = np.abs(explanation.predict(case)[recovered.places] - recovered.actual) / recovered.allowed
    if np.median(errors[~agrees]) < CLEARLY_WRONG:
        dossier.doubt(
            f"{fitting}, and the others nearly do.", "Turn off dropout, noisy layers and low precision."
        )
    elif any(
        _is_shaped(recovered, by) for by in (explanation, with_fault(explanation.kind, USUAL_FAULTS[0]))
    ):
        dossier.doubt(
            "The script changes the reward where an episode ends.", "Do that in a Gymnasium wrapper."
        )
    else:
        show(
            dossier,
            "unknown",
            recovered,
            explanation,
            errors > CLEARLY_WRONG,
            f"{fitting}. The others do not.",
        )


def _is_shaped(recovered: Recovered, explanation: Explanation) -> bool:
    """Whether a bonus or a penalty on last steps accounts for all that is left."""
    case = recovered.grid.case()
    ends = (
        case.terminated & ~case.truncated,
        case.truncated & ~case.terminated,
        case.terminated & case.truncated,
    )
    rewards = [*(1.0 * end for end in ends), *(case.rewards * end for end in ends)]
    features = [explanation.predict(case.scaled(0).but(rewards=part))[recovered.places] for part in rewards]
    fit = solve(recovered.actual, [explanation.predict(case)[recovered.places], *features])
    return fit.is_exact and np.abs(fit.weights[0, 1:4]).max() > 1e-3


def show(
    dossier: Dossier, name: str, recovered: Recovered, truth: Explanation, wrong: Bools, *clues: str
) -> None:
    """Take the wrong row that is nearest to the end of its episode or rollout: its sum is the shortest."""
    grid, case = recovered.grid, recovered.grid.case(unseen=0)
    times = np.arange(case.steps)[:, None]
    ends = np.minimum.accumulate(np.where(case.ended, times, case.steps - 1)[::-1])[::-1]
    distance = (ends - times)[recovered.places] + 0.5 * np.isnan(grid.values[recovered.places])
    row = int(np.argmin(np.where(wrong, distance, np.inf)))
    place = recovered.places[0][row], recovered.places[1][row]
    known, with_unseen = (truth.predict(grid.case(unseen))[place] for unseen in (0, 1))
    expected: object = known
    if abs(with_unseen - known) > 1e-9:
        expected = f"{known:.6g} + {number(with_unseen - known)} x a value that the script never computed"
    shown = grid.timeline.describe(grid.steps[place]) | {"reward": case.rewards[place]}
    if place[0] == case.steps - 1:
        shown["at"] = f"{shown['at']}; the last of a rollout"
    values = {"value": grid.values[place], "next value": grid.next_values[place]}
    shown |= {label: value for label, value in values.items() if np.isfinite(value) and value}
    dossier.accuse(name, shown, recovered.what, expected, recovered.actual[row], *clues)


def compare_settings(dossier: Dossier, recovered: Recovered, kind: str, declared: Declared) -> None:
    """Any gamma and lambda make an estimator, but only the script's own make the one that it means."""
    grid = recovered.grid
    for name, found, meant in ("gamma", grid.gamma, declared.gammas), ("lam", grid.lam, declared.lams):
        meant = {value for value in meant if value > 0.3 and (value < 1 or found == 1)}
        is_plain = name == "lam" and found in (0, 1)
        if (
            meant
            and not is_plain
            and not any(abs(value - found**k) < 2e-4 for value in meant for k in {1, grid.n or 1})
        ):
            nearest = min(meant, key=lambda value: abs(value - found))
            due = replace(recovered, grid=replace(grid, **{name: nearest}))  # type: ignore[arg-type]
            wrong = recovered.agreement(Explanation(kind)) & ~due.agreement(Explanation(kind))
            clue = f"The script's {name} is {number(nearest)}, but its {recovered.what}s use {number(found)}."
            if wrong.any():
                show(dossier, "wrong-discount", due, Explanation(kind), wrong, clue)


def snapped(value: float) -> float:
    """A setting, as it was probably typed."""
    return next(
        (near + 0.0 for digits in (2, 3, 4) if abs((near := round(value, digits)) - value) < 2e-5), value
    )
