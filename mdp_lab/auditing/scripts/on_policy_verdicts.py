"""Say what a policy-gradient script computes, and what is wrong with it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.scripts.advantage_fit import BASELINE, OFFSET, SCALE, Match
from mdp_lab.auditing.scripts.dossier import Dossier, number
from mdp_lab.auditing.scripts.judgement import Recovered, compare_settings, judge, show
from mdp_lab.auditing.scripts.regression import allowance, solve
from mdp_lab.auditing.scripts.rollouts_seen import Rollouts
from mdp_lab.auditing.scripts.updates_seen import Output, Training
from mdp_lab.auditing.scripts.value_targets import Account

TIME_LIMITED = (
    "Returns are summed over whole episodes with no bootstrap, so the script maximises the return within the "
    "time limit."
)
WEIGHTINGS = {"": "", "discounted": ", times gamma^t", "episode": ", of the whole episode for each step"}


def judge_critic(
    dossier: Dossier, training: Training, rollouts: Rollouts, account: Account, critics: Sequence[Output]
) -> None:
    recovered = account.recovered
    if account.flaw:
        meant = {"gamma": max(training.declared.gammas - {1}, default=recovered.grid.gamma)}
        recovered = replace(recovered, grid=replace(recovered.grid, **meant))  # type: ignore[arg-type]
        wrong = ~recovered.agreement(account.explanation)
        show(dossier, "unknown", recovered, account.explanation, wrong, account.flaw)
        return
    dossier.found += [f"value targets: {recovered.grid.estimator}", _loss(critics)]
    _judge_estimates(dossier, training, rollouts, recovered, account.explanation)
    if account.is_normalised:
        targets = np.concatenate([output.targets()[0] for output in critics])
        rows = np.concatenate([output.rows for output in critics])
        actual = np.nanmean(targets[rows == recovered.steps[0]])
        clue = "The critic is regressed on returns that are standardised afresh in each batch."
        row = training.timeline.describe(recovered.steps[0])
        dossier.accuse("normalised", row, "target", recovered.actual[0], actual, clue)


def judge_scaled_targets(dossier: Dossier, rollouts: Rollouts, table: Floats, actor: Match) -> bool:
    """Whether the targets in `table` are the values plus the actor's advantages, normalised by rollout."""
    grid = actor.grid
    advantages = actor.explanation.predict(grid.case())
    times, columns = np.nonzero(np.isfinite(table + grid.values + advantages))
    places = times, columns
    features = advantages[places], np.ones(len(times))
    if not (len(times) and solve((table - grid.values)[places], features, rollouts.clocks[columns]).is_exact):
        return False
    recovered = Recovered("target", grid, places, table[places], allowance(table[places]))
    meant = replace(actor.explanation, kind="targets")
    if (agrees := recovered.agreement(meant)).all():
        return False
    clue = "Each target is the value plus an advantage that has already been scaled or normalised."
    show(dossier, "wrong-targets", recovered, meant, ~agrees, clue)
    return True


def judge_actor(
    dossier: Dossier, training: Training, rollouts: Rollouts, match: Match, has_critic: bool
) -> None:
    fit, form, recovered = match.fit, match.form, match.recovered("advantage")
    scale, grid = fit.typical(SCALE), match.grid
    explanation = match.explanation if fit.is_exact else recovered.explain("advantages")
    if scale < 0:
        row = grid.timeline.describe(recovered.steps[0])
        dossier.accuse("wrong-sign", row, "advantage", recovered.actual[0], -recovered.actual[0])
    baseline = 1 - fit.typical(BASELINE) / scale if np.nan_to_num(grid.values).any() else 0
    if baseline < -0.01:
        added = replace(recovered, actual=recovered.actual + (1 - baseline) * grid.values[recovered.places])
        clue = f"The baseline is added, with weight {number(-baseline)}, and not subtracted."
        show(dossier, "unknown", added, explanation, ~added.agreement(explanation), clue)
    unused = "; the critic is not subtracted" * (has_critic and abs(baseline) < 0.01)
    dossier.found.append(
        f"advantages: {grid.estimator}{WEIGHTINGS[form.weighting]}{unused}; {_scaling(match)}"
    )
    _judge_estimates(dossier, training, rollouts, recovered, explanation)


def _judge_estimates(
    dossier: Dossier, training: Training, rollouts: Rollouts, recovered: Recovered, explanation: Explanation
) -> None:
    grid = recovered.grid
    is_monte_carlo = grid.lam == 1 and grid.n is None and rollouts.are_whole_episodes
    excused = "truncation-as-termination" * is_monte_carlo
    if excused in explanation.names:
        dossier.notes.append(TIME_LIMITED)
    judge(dossier, recovered, explanation, excused)
    compare_settings(dossier, recovered, explanation.kind, training.declared)
    dossier.covered.append(f"{len(recovered.actual)} {recovered.what}s")
    lasts = recovered.steps[recovered.places[0] == len(grid.steps) - 1]
    timeline = grid.timeline
    seen = {
        "goes on": ~timeline.ended[lasts] | rollouts.are_whole_episodes,
        "terminates": timeline.terminated[lasts],
        "is truncated": timeline.truncated[lasts],
    }
    if unseen := [kind for kind, rows in seen.items() if not rows.any()]:
        dossier.notes.append(
            f"Not covered: the {recovered.what} of a rollout's last step that {' or '.join(unseen)}."
        )


def _scaling(match: Match) -> str:
    fit, scores, over = match.fit, match.scores, match.form.over
    if match.form.is_constant:
        return f"not normalised; policy loss: {number(fit.typical(SCALE))} x the {over}"
    spreads = [
        np.ptp(fit.weights[(scores.clocks == c) & (fit.spare > 0), SCALE])
        for c in scores.clocks[fit.spare > 0][:1]
    ]
    if over == "minibatch" and max(spreads, default=0) < 1e-3 * abs(fit.typical(SCALE)):
        over = "rollout"
    is_centred = np.abs(fit.weights[fit.spare > 0, OFFSET]).max(initial=0) > 1e-3 * abs(fit.typical(SCALE))
    return f"{'normalised' if is_centred else 'scaled'} in each {over}"


def _loss(critics: Sequence[Output]) -> str:
    """A squared error's curvature is twice its weight."""
    by_pass: dict[int, list[float]] = defaultdict(list)
    for output in critics:
        assert output.gradient.curvature is not None
        by_pass[output.backward.number] += output.gradient.curvature[output.gradient.slope != 0].tolist()
    weights, sizes = np.array([(max(rows) / 2, len(rows)) for rows in by_pass.values() if any(rows)]).T
    is_sum = np.ptp(sizes) > 0 and np.ptp(weights) < 1e-6
    weight = f"{number(weights[0])} x the sum of" if is_sum else f"{number(weights[0] * sizes[0])} x the mean"
    is_huber = any(0 in rows for rows in by_pass.values())
    return f"value loss: {weight} squared error{'s' * bool(is_sum)}" + ", with Huber's tails" * is_huber
