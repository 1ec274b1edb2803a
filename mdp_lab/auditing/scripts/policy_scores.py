"""Read the weight that a loss gives each action's log probability.

The gradient at a policy's outputs is -(weight x score + bonus x entropy's gradient). Along the score, that is
weight + bonus x h, where h is known.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.auditing.scripts.rollouts_seen import Rollouts
from mdp_lab.auditing.scripts.timeline import Timeline
from mdp_lab.auditing.scripts.updates_seen import Output

LEAST_SCORE = 0.05
STEADY_BONUS = 2e-5


class Head(NamedTuple):
    """How outputs are taken to give a density. One that is written by hand has to be guessed."""

    shift: int = 0  # The action is that of this many steps later.
    is_normalised: bool = False
    deviations: tuple[float, ...] = ()  # Of a Gaussian that is written by hand.


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry for each row of each pass."""

    along: Floats
    h: Floats
    log_probs: Floats
    steps: Ints
    times: Ints
    columns: Ints
    passes: Ints
    clocks: Ints
    sizes: Ints  # The rows of its pass.
    kicks: Ints

    def only(self, kept: Bools) -> "Scores":
        return Scores(*(vars(self)[field.name][kept] for field in fields(self)))

    @property
    def places(self) -> tuple[Ints, Ints]:
        return self.times, self.columns


def heads(timeline: Timeline, outputs: Sequence[Output]) -> Iterator[Head]:
    if timeline.is_discrete or outputs[0].call.kind == "gaussian":
        yield Head()
        return
    spreads = {tuple(np.exp(weights).tolist()) for weights, _ in outputs[0].backward.loose}
    for deviations in (*sorted(spreads), (1.0,)):
        yield from (Head(0, is_normalised, deviations) for is_normalised in (True, False))


def bonus_by_hand(outputs: Sequence[Output], is_sum: bool) -> float | None:
    """Of a Gaussian written by hand: what its log deviations' gradient holds beyond the rows' own share.

    A row's slope at its mean is -weight x noise / deviation, and its share is -weight x (noise^2 - 1).
    """
    readings: dict[int, list[float]] = defaultdict(list)
    for _, members in groupby(outputs, lambda output: output.backward.number):
        merged = _merged(list(members))
        if any(output.gradient.scored is None for output, _ in merged):
            return None
        gaps = np.vstack([output.gradient.scored - output.call.outputs for output, _ in merged]).astype(float)
        slopes = np.vstack([slope for _, slope in merged])
        for index, (logs, slope) in enumerate(merged[0][0].backward.loose):
            shares = slopes * (gaps - np.exp(2 * logs) / gaps)
            readings[index] += ((shares.sum(0) - slope) / (len(gaps) if is_sum else 1)).tolist()
    for bonuses in readings.values():  # Only for the true log deviations is it the same in every pass.
        bonus = float(np.nanmedian(bonuses))
        if len(bonuses) > 1 and np.mean(np.abs(np.array(bonuses) - bonus) < STEADY_BONUS) > 0.8:
            return bonus
    return None


def read_scores(rollouts: Rollouts, outputs: Sequence[Output], head: Head) -> Scores:
    parts = []
    for number, members in groupby(outputs, lambda output: output.backward.number):
        merged = _merged(list(members))
        size = sum(
            int(slope.any(1).sum() if _is_masked(rollouts, o, slope) else len(slope)) for o, slope in merged
        )
        for output, slope in merged:
            score, entropy, log_probs = _derivatives(rollouts.timeline, output, head)
            # A Gaussian whose deviations are fixed.
            if output.call.kind == "gaussian" and not slope[:, score.shape[1] // 2 :].any():
                score, entropy, slope = (np.hsplit(part, 2)[0] for part in (score, entropy, slope))
            norm = (score**2).sum(1)
            times, columns = rollouts.places(output)
            kept = (times >= 0) & (norm > LEAST_SCORE**2)
            constants = np.outer(
                [number, output.backward.steps, size, output.backward.kicks], np.ones(len(norm), int)
            )
            along, h = ((part * score).sum(1) / np.where(kept, norm, 1) for part in (-slope, entropy))
            parts.append([x[kept] for x in (along, h, log_probs, output.rows, times, columns, *constants)])
    return Scores(*map(np.concatenate, zip(*parts, strict=True)))


def _is_masked(rollouts: Rollouts, output: Output, slope: Floats) -> bool:
    fillers = rollouts.timeline.is_final[output.rows]
    return bool(fillers.any() and not slope[fillers].any())


def _merged(outputs: list[Output]) -> list[tuple[Output, Floats]]:
    """A loss may run the policy twice on the same rows, as once for the density and once for the entropy."""
    merged: dict[bytes, tuple[Output, Floats]] = {}
    for output in sorted(outputs, key=lambda output: output.gradient.scored is None):
        first, slope = merged.get(output.call.observations.tobytes(), (output, np.zeros(())))
        merged[output.call.observations.tobytes()] = first, slope + output.gradient.slope
    return list(merged.values())


def _derivatives(timeline: Timeline, output: Output, head: Head) -> tuple[Floats, Floats, Floats]:
    """Of the action's log probability and of the entropy, by the outputs, and that log probability."""
    outputs = output.call.outputs.astype(float)
    actions = timeline.actions[timeline.later(output.rows, head.shift) if head.shift else output.rows]
    if timeline.is_discrete:
        logs = outputs - np.logaddexp.reduce(outputs, axis=1, keepdims=True)
        chances = np.exp(logs)
        taken = np.where(np.isnan(actions), np.nan, actions == np.arange(outputs.shape[1]))
        return (
            taken - chances,
            -chances * (logs - (chances * logs).sum(1, keepdims=True)),
            (taken * logs).sum(1),
        )
    normalised = timeline.normalised(actions)
    if output.call.kind == "gaussian":
        means, deviations = np.hsplit(outputs, 2)
    else:
        means, deviations = outputs, np.broadcast_to(head.deviations, outputs.shape)
    if output.gradient.scored is not None:
        actions = np.asarray(output.gradient.scored, float)
    else:  # An action at a bound was clipped, and what it was before is not known.
        is_clipped = (np.abs(np.abs(normalised) - 1) < 1e-6).any(1, keepdims=True)
        actions = np.where(is_clipped, np.nan, normalised if head.is_normalised else actions)
    noise = (actions - means) / deviations
    log_probs = (-(noise**2) / 2 - np.log(deviations)).sum(1)
    if output.call.kind != "gaussian":
        return noise / deviations, np.zeros_like(noise), log_probs
    score = np.hstack([noise, noise**2 - 1]) / np.hstack([deviations, deviations])
    return score, np.hstack([np.zeros_like(noise), 1 / deviations]), log_probs
