"""Read what a loss does once the policy has moved: its ratio, its clip and its entropy bonus."""

from dataclasses import replace

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.auditing.scripts.advantage_fit import ENTROPY, Match
from mdp_lab.auditing.scripts.dossier import Dossier, number
from mdp_lab.auditing.scripts.policy_scores import Scores
from mdp_lab.auditing.scripts.regression import LEAST_SPARE, Fit, allowance, solve

LEAST_ENTROPY_SLOPE, LEAST_BONUS = 0.02, 5e-5
USUAL_CLIP = 0.3  # At most.


def read_moved(match: Match, scores: Scores, bonus: float | None) -> Dossier:
    """`match` accounts for the scores before the kick, and `scores` are all. `bonus` may be known already."""
    dossier, before = Dossier(), match.scores
    firsts, rollout_firsts = (
        _first_of_each(*keys) for keys in ((scores.clocks, scores.steps), (scores.clocks,))
    )
    is_unmoved = scores.kicks == scores.kicks[rollout_firsts]
    is_reused, is_fresh = ~is_unmoved & is_unmoved[firsts], is_unmoved & (scores.kicks > 0)
    moved = replace(match, robust=False, known_case=None)
    fits = [(match.fit, before)]
    if is_fresh.any():
        fresh = replace(moved, scores=scores.only(is_fresh), robust=True)
        fits.insert(0, (fresh.fit, fresh.scores))
    if is_reused.sum() >= 2 * LEAST_SPARE:
        reused = replace(moved, scores=scores.only(is_reused))
        ratios = np.exp(reused.scores.log_probs - scores.log_probs[firsts[is_reused]])
        if fit := _read_clip(dossier, reused, ratios, scores.along[firsts[is_reused]]):
            fits.insert(0, (fit, reused.scores))
    else:
        dossier.notes.append(
            "No rollout was used again after the policy had moved, so no ratio or clip was read."
        )
    for fit, rows in fits:
        if bonus is None and fit.total_spare >= LEAST_SPARE and np.abs(rows.h).mean() > LEAST_ENTROPY_SLOPE:
            bonus = fit.typical(ENTROPY)
    if bonus is None:
        dossier.notes.append("No entropy bonus could be read.")
    else:
        _report_bonus(dossier, bonus, match.grid.timeline.describe(before.steps[0]))
    return dossier


def _first_of_each(*keys: Ints) -> Ints:
    _, firsts, kinds = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    return firsts[kinds.ravel()]


def _report_bonus(dossier: Dossier, bonus: float, row: dict[str, object]) -> None:
    dossier.found.append(
        f"entropy bonus: {number(round(bonus, 4))}" if abs(bonus) > LEAST_BONUS else "entropy bonus: none"
    )
    dossier.covered.append("the entropy bonus")
    if bonus < -LEAST_BONUS:
        dossier.accuse("entropy-sign", row, "entropy bonus", -bonus, bonus)


def _read_clip(dossier: Dossier, match: Match, ratios: Floats, first_weights: Floats) -> Fit | None:
    """Each row must have its whole weight times its ratio, or none."""
    scores, allowed = match.scores, allowance(match.scores.along)
    features = [part if index == ENTROPY else part * ratios for index, part in enumerate(match.features)]
    is_safe = (first_weights > 0) == (ratios < 1)  # PPO never clips a move for the worse.
    for among in (is_safe, np.abs(ratios - 1) < 0.1, ~is_safe):
        fit = solve(scores.along, features, match.groups, among=among, robust=True)
        bonus = fit.weights[:, ENTROPY] * features[ENTROPY]
        is_flat = np.abs(scores.along - bonus) <= allowed
        is_read = (fit.spare >= 4) & (np.abs(fit.fitted - bonus) > 4 * allowed)
        if is_read.mean() > 0.4 and (fit.agrees | is_flat)[is_read].all():
            weights = (fit.fitted - bonus) * (1 if match.form.over == "sum" else scores.sizes)
            _judge_clip(dossier, match, ratios, weights, is_flat & is_read, ~is_flat & is_read)
            return fit
    row = int(np.argmax(np.abs(np.log(ratios))))
    if match.fit.is_exact and abs(ratios[row] - 1) > 0.01:
        weight = match.fit.fitted[row] * scores.sizes[row]
        shown = match.grid.timeline.describe(scores.steps[row]) | {"ratio": ratios[row]}
        dossier.accuse(
            "ratio-missing", shown, "weight", f"{weight * ratios[row]:.6g}, or 0 if clipped", weight
        )
        return match.fit
    dossier.doubt(
        "Once the policy has moved, a row's weight is neither its advantage times its ratio nor 0.",
        "Turn off any KL penalty or other term that PPO lacks, or look at how the ratio is computed.",
    )
    return None


def _judge_clip(
    dossier: Dossier, match: Match, ratios: Floats, weights: Floats, flat: Bools, full: Bools
) -> None:
    gains, up, distance = weights > 0, ratios > 1, np.abs(ratios - 1)
    sides = [(gains & up), (~gains & ~up)]
    starts = [distance[side & flat].min(initial=np.inf) for side in sides]
    reaches = [distance[side & full].max(initial=0) for side in sides]
    clip = min(starts)
    # A dual clip also flattens a loss that has grown very large.
    is_dual = ~gains & up & (distance > max(0.5, 2 * clip))
    wrongly_flat = flat & ~sides[0] & ~sides[1] & ~is_dual
    wrongly_full = (
        full & (sides[0] | sides[1]) & (distance > np.where(gains, *np.minimum(starts, 2.5 * clip)))
    )
    is_too_near = np.isinf(clip) and min(reaches) < USUAL_CLIP
    dossier.covered.append("the ratio" if is_too_near else "the ratio and its clip")
    if (wrong := wrongly_flat | wrongly_full).any():
        row = int(np.argmax(np.where(wrong, distance, -1)))
        shown = match.grid.timeline.describe(match.scores.steps[row])
        shown |= {"advantage": weights[row] / ratios[row], "ratio": ratios[row]}
        dossier.accuse("wrong-clip", shown, "weight", weights[row] * flat[row], weights[row] * full[row])
    elif is_too_near:
        dossier.notes.append(
            f"No clip was read: ratios ran only from {ratios.min():.2f} to {ratios.max():.2f}."
        )
    elif np.isinf(clip):
        dossier.found.append(f"clip: none, for ratios from {ratios.min():.2f} to {ratios.max():.2f}")
    elif max(reaches) < clip:
        dossier.found.append(f"clip: {between(max(reaches), clip)}")
    else:
        dossier.found.append(
            f"clip: {between(reaches[1], starts[1])} below, {between(reaches[0], starts[0])} above"
        )


def between(low: float, high: float) -> str:
    """The roundest number in a narrow range, or else the range."""
    if high - low > 0.06:
        return f"between {low:.2f} and {high:.2f}"
    middle = (low + high) / 2
    return number(
        next((x for step in (0.1, 0.05, 0.01) if low <= (x := round(middle / step) * step) <= high), middle)
    )
