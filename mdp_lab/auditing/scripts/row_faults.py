"""Faults that show in which rows are trained on, and in where their gradients go."""

from collections.abc import Sequence

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.scripts.dossier import Dossier
from mdp_lab.auditing.scripts.regression import solve
from mdp_lab.auditing.scripts.timeline import Timeline
from mdp_lab.auditing.scripts.updates_seen import Output, Training


def first_row(timeline: Timeline, output: Output) -> dict[str, object]:
    return timeline.describe(int(output.rows[np.argmax(timeline.has_step[output.rows])]))


def check_optimisers(dossier: Dossier, training: Training) -> None:
    for delivery in training.deliveries:
        if delivery.reused and len(delivery.passes) > len(delivery.reused):
            row = first_row(training.timeline, training.outputs[0])
            dossier.accuse("stale-gradient", row, "backward passes in a step", 1, len(delivery.passes))
    if any(delivery.sign == 0 for delivery in training.deliveries):
        dossier.doubt(
            "An optimiser's step does not follow the gradients, clipped or not.",
            "Turn off whatever changes them on the way.",
        )


def delivered(dossier: Dossier, training: Training, outputs: Sequence[Output], role: str) -> list[Output]:
    """Those whose gradient an optimiser took. If there are none, that is reported and all are returned."""
    taken = [output for output in outputs if output.is_delivered]
    if outputs and not taken:
        if outputs[0].gradient.is_followed and len({output.backward.number for output in outputs}) > 1:
            row = first_row(training.timeline, outputs[0])
            size = float(np.abs(outputs[0].gradient.slope).max())
            dossier.accuse(
                "gradient-lost", row, f"gradient for the {role}", size, 0, f"The {role} never learns."
            )
        else:
            dossier.doubt(f"No optimiser was seen to step the {role}.", "Train it with one from torch.optim.")
    return taken or list(outputs)


def check_regression(dossier: Dossier, timeline: Timeline, critics: Sequence[Output]) -> bool:
    """Whether each row is regressed on a constant of its own."""
    for output in critics:
        if output.gradient.couples_rows:
            dossier.accuse(
                "target-not-detached", first_row(timeline, output), "gradient through the target", 0, "not 0"
            )
            return False
    rests, rewards, values = [], [], []
    for output in critics:
        targets, columns = output.targets()
        if (known := np.isfinite(targets)).sum() > 5:
            value = output.call.outputs[np.arange(len(columns)), columns][known]
            # Under Huber's loss or a clip, a broadcast target is not constant, but a function of the value.
            rests.append(targets[known] - solve(targets[known], [value**0, value, value**2]).fitted)
            rewards.append(timeline.rewards[output.rows[known]])
            values.append(value)
    if rests and len(rest := np.concatenate(rests)) >= 100:
        is_unrelated = rest.std() < 1e-5 or abs(np.corrcoef(rest, np.concatenate(rewards))[0, 1]) < 0.2
        if is_unrelated and rest.std() < 0.15 * np.concatenate(values).std():
            actual = f"{np.nanmean(critics[0].targets()[0]):.4g}, as for every row"
            dossier.accuse("broadcast-targets", first_row(timeline, critics[0]), "target", "its own", actual)
            return False
    return True


def check_rows(dossier: Dossier, timeline: Timeline, rows: Ints) -> None:
    """No real step starts at an episode's last observation."""
    finals = rows[timeline.is_final[rows]]
    if len(finals):
        starts = timeline.is_first[rows] & timeline.is_final[rows - 1]
        name = "filler-steps" if starts.any() else "stale-observation"
        name = "no-reset" if timeline.has_step[finals].any() else name
        clue = f"{len(finals)} of the {len(rows)} rows that were trained on are no real step."
        row = {"at": f"the last observation of an episode, in environment {timeline.probes[finals[0]]}"}
        dossier.accuse(name, row, "gradient", 0, "not 0", clue)


def accuse_shift(dossier: Dossier, timeline: Timeline, steps: Ints, shift: int) -> None:
    step = steps[timeline.later(steps, shift) >= 0][:1]
    due, actual = timeline.rewards[step][0], timeline.rewards[timeline.later(step, shift)][0]
    dossier.accuse("rewards-shifted", timeline.describe(step[0]), "reward", due, actual)


def check_actions(
    dossier: Dossier, timeline: Timeline, rows: Ints, used: Floats, is_guess: bool = False
) -> None:
    """The actions in the loss must be those that were taken, up to a clip, a scale or a squashing.

    `is_guess`: `used` was subtracted from the means, so it could be something else, such as the old means.
    """
    rows, used = rows[timeline.has_step[rows]], used[timeline.has_step[rows]]

    def disorder(shift: int) -> float:
        taken = timeline.actions[timeline.later(rows, shift)]
        known = np.isfinite(taken).all(1)
        ordered = np.take_along_axis(taken[known], np.lexsort((taken[known], used[known]), axis=0), axis=0)
        gaps = np.abs(ordered - np.sort(taken[known], axis=0))
        return float((gaps > 1e-4).mean()) if known.any() else 0.0

    if len(rows) and disorder(0) > 0.02:
        row = int(np.argmax(np.abs(timeline.actions[rows] - used).sum(1)))
        shown = timeline.describe(rows[row]), "action", timeline.actions[rows[row]], used[row]
        if min(disorder(1), disorder(-1)) < disorder(0) / 3:
            dossier.accuse("actions-shifted", *shown)
        elif not (is_guess or np.corrcoef(timeline.actions[rows, 0], used[:, 0])[0, 1] > 0.7):
            dossier.accuse("unknown", *shown, "The loss uses another action than the one that was taken.")
        else:
            dossier.doubt(
                "The actions in the loss are not quite those that were taken.",
                "Look for added noise, or a KL penalty.",
            )
