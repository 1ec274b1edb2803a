"""Judge a script that learns Q: its critics, and the actor that climbs them."""

from collections.abc import Sequence

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.scripts import row_faults
from mdp_lab.auditing.scripts.dossier import Dossier, number
from mdp_lab.auditing.scripts.next_values import gaussian_among, unsquash
from mdp_lab.auditing.scripts.q_targets import Regressions
from mdp_lab.auditing.scripts.record import is_q
from mdp_lab.auditing.scripts.regression import solve
from mdp_lab.auditing.scripts.updates_seen import Output, Training

SETTLING = 2  # Updates after the kick, during which the outputs are still being levelled.
ACTOR_BY_HAND = (
    "Its loss should be -Q(s, a), plus the temperature times log pi(a | s) for SAC, with no other term."
)


def judge_q_learning(dossier: Dossier, training: Training) -> None:
    timeline = training.timeline
    regressed = [output for output in training.outputs if is_q(output.call, output.gradient)]
    if any(output.call.kind == "module" for output in regressed):  # Q is put together from several layers.
        regressed = [output for output in regressed if output.call.kind == "module"]
    critics = row_faults.delivered(dossier, training, regressed, "critic")
    if not row_faults.check_regression(dossier, timeline, critics):
        return
    rows = np.concatenate([output.rows for output in critics])
    is_read = np.concatenate([np.isfinite(output.targets()[0]) for output in critics])
    row_faults.check_rows(dossier, timeline, np.unique(rows[is_read]))
    used = np.vstack([o.targets()[1][:, None] if o.call.actions is None else o.call.actions for o in critics])
    row_faults.check_actions(dossier, timeline, rows[is_read], used[is_read])
    gaps = [
        np.nanmedian(np.abs(used - a))
        for a in (timeline.actions[rows], timeline.normalised(timeline.actions[rows]))
    ]
    is_normalised = bool(gaps[1] < gaps[0])
    temperatures = []
    for index, net in enumerate(dict.fromkeys(output.call.net for output in critics)):
        own = [output for output in critics if output.call.net == net and output.backward.kicks]
        own = own[SETTLING:]
        if not own:
            dossier.doubt("The script made too few updates.", "Let it train for longer.")
            return
        part = Dossier()
        temperatures.append(Regressions(training, own, is_normalised).judge(part))
        part.covered = [] if index else part.covered
        dossier.extend(part)
    if timeline.is_rewrapped:
        dossier.found.append("rewards: as the script's wrappers change them")
    dossier.notes.append(
        "Not covered: exploration, how rows are sampled, and when target networks are refreshed."
    )
    nets = {output.call.net for output in critics}
    if not timeline.is_discrete:
        _judge_actor(dossier, training, is_normalised, temperatures[0])
    elif any(
        o.is_delivered and o.is_moved and o.call.net not in nets
        for o in training.outputs
        if o.backward.number not in {c.backward.number for c in critics}
    ):
        dossier.doubt("Only the critics were read, and not the loss of an actor with discrete actions.")


def _judge_actor(dossier: Dossier, training: Training, is_normalised: bool, in_targets: float | None) -> None:
    timeline, updates = training.timeline, []
    for outputs in training.passes.values():
        moved = [output for output in outputs if output.is_moved]
        climbed = [o for o in moved if o.call.actions is not None and not np.any(o.gradient.curvature)]
        climbed = [output for output in climbed if output.call.outputs.shape[1] == 1]
        actors = [output for output in moved if output.call.actions is None]
        is_regression = any(is_q(output.call, output.gradient) for output in moved)
        if climbed:
            updates.append((climbed, actors, is_regression))
        elif is_regression and (leak := next((output for output in actors if output.is_delivered), None)):
            dossier.accuse(
                "target-not-detached",
                row_faults.first_row(timeline, leak),
                "gradient through the target",
                0,
                "not 0",
            )
    if not updates:
        dossier.doubt("No actor was seen to climb a critic.", ACTOR_BY_HAND)
        return
    for climbed, _, _ in updates:
        if leak := next((o for o in climbed if o.is_delivered and o.gradient.is_followed), None):
            shown = row_faults.first_row(timeline, leak)
            dossier.accuse(
                "actor-trains-critic", shown, "gradient for the critic", 0, leak.gradient.slope.min()
            )
    layers = [output for _, actors, _ in updates for output in actors if output.call.kind == "layer"]
    row_faults.delivered(dossier, training, layers, "actor")
    climbed, actors, _ = updates[-1]
    shown, pull = row_faults.first_row(timeline, climbed[0]), -sum(o.gradient.slope[:, 0] for o in climbed)
    if any(output.gradient.at_actions is None for output in climbed):
        dossier.accuse("no-policy-gradient", shown, "gradient from Q to the actor", "not 0", 0)
    elif np.max(pull) <= 0:
        dossier.accuse("wrong-sign", shown, "weight of Q in the actor's objective", 1, -1)
    elif (in_actor := _temperature(dossier, training, climbed, actors, is_normalised)) is None:
        dossier.doubt("The actor's gradient is not that of DDPG, TD3 or SAC.", ACTOR_BY_HAND)
    else:
        in_actor /= float(np.mean(pull))
        in_actor *= abs(in_actor) > 2e-4
        dossier.found.append(
            "actor: climbs Q" + f", less {number(in_actor)} x the log probability" * bool(in_actor)
        )
        dossier.covered.append("the actor's gradient")
        if in_actor < 0:
            dossier.accuse("entropy-sign", shown, "temperature in the actor's loss", -in_actor, in_actor)
        elif (
            in_targets is not None
            and in_targets >= 0
            and not np.isclose(in_targets, [in_actor, len(climbed) * in_actor], 0.03).any()
        ):
            dossier.accuse(
                "entropy-mismatch" if in_targets else "entropy-missing",
                shown,
                "temperature in the target",
                in_actor,
                in_targets,
            )
        dossier.notes.append(
            "Not covered: " + ("the temperature's own loss." if in_actor else "the noise on the next action.")
        )


def _temperature(
    dossier: Dossier,
    training: Training,
    climbed: Sequence[Output],
    actors: Sequence[Output],
    is_normalised: bool,
) -> float | None:
    """The weight of a row's log probability in the actor's loss, or None if that loss is of no known form."""
    timeline, critic = training.timeline, climbed[0].call
    assert critic.actions is not None
    actors = [output for output in actors if np.array_equal(output.call.observations, critic.observations)]
    passed: Floats = np.sum([output.gradient.at_actions for output in climbed], axis=0, dtype=float)  # type: ignore[arg-type]

    def weights(slope: Floats, *features: Floats) -> Floats | None:
        """The first feature has a weight for each part of the action, as their ranges may differ."""
        known = np.isfinite(slope + sum(features))
        parts = np.broadcast_to(np.arange(slope.shape[1]), slope.shape)[known]
        fit = solve(
            slope[known],
            [feature[known] for feature in features],
            parts if known.any() else None,
            robust=True,
        )
        is_right = known.any() and fit.agrees.mean() > 0.9 and fit.typical(0) > 0
        return np.array([fit.typical(index) for index in range(len(features))]) if is_right else None

    gaussian = gaussian_among([output.call for output in actors], timeline)
    if not gaussian:
        for actor in (output for output in actors if output.call.outputs.shape == passed.shape):
            for through in (1 - np.tanh(actor.call.outputs) ** 2, 1):
                if weights(actor.gradient.slope, passed * through) is not None:
                    return 0.0
        return None
    slopes = {output.call.number: output.gradient.slope for output in actors}
    slope = np.hstack([slopes[call.number] for call in gaussian]).astype(float)
    at_means, at_spreads = np.hsplit(slope, 2)
    squashed, noise, deviations = unsquash(timeline, gaussian, critic.actions, is_normalised)
    at_logs = at_spreads * deviations if gaussian[0].kind == "gaussian" else at_spreads
    by_mean = weights(at_means, passed * (1 - squashed**2), 2 * squashed)
    by_spread = weights(at_logs, at_means * noise * deviations, -np.ones_like(noise))
    if by_mean is None or by_spread is None:
        return None
    size = len(slope)
    if abs(by_mean[1] - by_spread[1]) * size > 0.03 * abs(by_spread[1]) * size + 1e-4:
        shown, what = (
            row_faults.first_row(timeline, climbed[0]),
            "weight of the squashing term in the actor's loss",
        )
        dossier.accuse("squashing-missing", shown, what, by_spread[1] * size, round(by_mean[1] * size, 4))
    return float(by_spread[1])
