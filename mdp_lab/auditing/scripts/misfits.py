"""What can still be said of a policy's weights when no estimator gives them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.scripts.dossier import BY_HAND, Dossier
from mdp_lab.auditing.scripts.judgement import Grid, Recovered, show
from mdp_lab.auditing.scripts.policy_scores import Scores
from mdp_lab.auditing.scripts.regression import Fit, allowance, solve

TRUTH = Explanation("advantages")
UNRELATED, RELATED = 0.3, 0.7  # Correlations.
NEGLIGIBLE = 1e-5
USE_NORMAL = f"If its Gaussian is written by hand, use `torch.distributions.Normal`. If not: {BY_HAND}"


def is_flat(scores: Scores) -> bool:
    """Whether a row's weight does not depend on the row."""
    fit = _by_pass(scores)
    is_noise = np.abs((scores.along - fit.fitted) * scores.sizes).max() < NEGLIGIBLE
    return bool(fit.is_exact or (is_noise and np.median(scores.sizes) > 3))


def judge_flat(dossier: Dossier, scores: Scores, grid: Grid) -> None:
    weights, row = _by_pass(scores).weights[:, 0] * scores.sizes, grid.timeline.describe(scores.steps[0])
    if np.abs(weights).max() < NEGLIGIBLE:
        clue = (
            "Advantages that are centred and then broadcast against the log probabilities cancel like this."
        )
        dossier.accuse("no-policy-gradient", row, "advantage", "its own", "0, as for every row", clue)
    elif min(np.ptp(weights), np.ptp(weights / scores.sizes)) < 1e-3 * np.abs(weights / scores.sizes).max():
        dossier.doubt(
            "Every log probability has one fixed weight, as in imitation or the cross-entropy method.",
            "Only policy gradients and Q targets are read.",
        )
    else:
        dossier.accuse("one-advantage", row, "advantage", "its own", f"{weights[0]:.6g}, as for every row")


def judge_misfit(
    dossier: Dossier, scores: Scores, grid: Grid, shifted: Mapping[int, Scores], may_accuse: bool
) -> None:
    """`may_accuse` says that the critic has shown the script to learn from the probe's own rewards."""
    timeline, likeness = grid.timeline, _likeness(scores, grid)
    for shift, other in shifted.items():
        if likeness < RELATED < _likeness(other, grid) - 0.1 and len(other.steps) >= 100:
            used, taken = (
                timeline.actions[timeline.later(other.steps, shift), 0],
                timeline.actions[other.steps, 0],
            )
            row = int(np.argmax(used != taken))
            dossier.accuse(
                "actions-shifted", timeline.describe(other.steps[row]), "action", taken[row], used[row]
            )
            return
    clue = _wrong_recursion(scores, grid) or _wrong_order(scores, grid)
    if not clue and may_accuse and len(scores.steps) >= 100 and likeness < UNRELATED:
        clue = (
            f"The weights of the log probabilities have a correlation of {likeness:.2f} with the advantages. "
            "Look for rows that are out of step with their actions or advantages."
        )
    if clue:
        weights = scores.along * scores.sizes
        if scores.along.std() > 0.3 * TRUTH.predict(grid.case(unseen=0))[scores.places].std():  # It is a sum.
            weights = scores.along
        recovered = Recovered("advantage", grid, scores.places, weights, allowance(weights))
        show(dossier, "unknown", recovered, TRUTH, ~recovered.agreement(TRUTH), clue)
    else:
        reason = "The weights of the log probabilities match no known advantage of the probe's rewards."
        dossier.doubt(reason, BY_HAND if scores.h.any() else USE_NORMAL)


def _by_pass(scores: Scores) -> Fit:
    return solve(scores.along, [np.ones(len(scores.along)), scores.h], scores.passes)


def _likeness(scores: Scores, grid: Grid) -> float:
    """Any sound weight rises with the advantage, whatever else is done to it."""
    estimates, errors = (
        TRUTH.predict(g.case(unseen=0))[scores.places] for g in (grid, replace(grid, lam=0.0))
    )
    returns = estimates + np.nan_to_num(grid.values[scores.places])
    return max(float(np.corrcoef(scores.along * scores.sizes, x)[0, 1]) for x in (estimates, errors, returns))


def _wrong_recursion(scores: Scores, grid: Grid) -> str:
    """Whether each weight follows exactly from a neighbour's and a reward, and not as a return does."""
    timeline = grid.timeline
    places = {
        key: row for row, key in enumerate(zip(scores.passes.tolist(), scores.steps.tolist(), strict=True))
    }
    for by, reward, clue in (
        (-1, 0, "Each return sums the rewards up to its step, and not those from it on."),
        (1, 1, "Each return leaves out its own step's reward."),
        (1, -1, "Each return starts from the reward of the step before."),
    ):
        others = np.array([places.get((number, step + by), -1) for number, step in places])
        rows = np.array(list(places.values()))[others >= 0]
        others, steps = others[others >= 0], scores.steps[rows]
        features = [
            scores.along[others],
            timeline.rewards[steps + reward],
            np.ones(len(rows)),
            scores.h[rows],
            scores.h[others],
        ]
        fit = solve(scores.along[rows], features, scores.passes[rows], among=timeline.ages[steps] > 0)
        if fit.agrees[timeline.ages[steps] > 0].all() and fit.total_spare > 20:
            return clue
    return ""


def _wrong_order(scores: Scores, grid: Grid) -> str:
    """Whether the right numbers went to the wrong rows."""
    estimates = TRUTH.predict(grid.case(unseen=0))[scores.places]
    weights, due = (x[np.lexsort((x, scores.passes))] for x in (scores.along, estimates))
    if solve(weights, [due, np.ones(len(due))], np.sort(scores.passes)).is_exact:
        return "Each batch has the right advantages, but they are given to other rows."
    return ""
