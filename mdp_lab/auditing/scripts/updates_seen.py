"""Join the record's calls, gradients and optimiser steps into the script's updates."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.scripts.matching import Matcher
from mdp_lab.auditing.scripts.record import Backward, Call, Declared, Delivery, Gradient, Record
from mdp_lab.auditing.scripts.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Output:
    """One call, in one backward pass. `is_delivered`: an optimiser stepped its network with that gradient."""

    backward: Backward
    call: Call
    gradient: Gradient
    rows: Ints
    is_delivered: bool

    @property
    def is_moved(self) -> bool:
        return bool(self.gradient.slope.any())

    def targets(self) -> tuple[Floats, Ints]:
        """What each row is regressed on, and in which column. NaN where the loss is flat or straight."""
        assert self.gradient.curvature is not None
        columns = np.abs(self.gradient.slope).argmax(1)
        value, slope, curvature = (
            np.take_along_axis(part.astype(float), columns[:, None], 1)[:, 0]
            for part in (self.call.outputs, self.gradient.slope, self.gradient.curvature)
        )
        return value - slope / np.where((curvature > 0) & (slope != 0), curvature, np.nan), columns


class Training:
    """All that was seen of a script."""

    def __init__(self, record: Record) -> None:
        self.timeline = Timeline(record)
        self.calls = sorted(record.all(Call), key=lambda call: call.time)
        self.matcher = Matcher(self.timeline, self.calls)
        self.declared = record.all(Declared)[0]
        self.deliveries = record.all(Delivery)
        signs = {(d.net, number): d.sign or 1 for d in self.deliveries for number in d.passes}
        by_number = {call.number: call for call in self.calls}
        self.passes: dict[int, list[Output]] = defaultdict(list)
        for backward in record.all(Backward):
            calls = [by_number[gradient.call] for gradient in backward.gradients]
            # With `maximize`, the loss is minus what was differentiated.
            sign = min((signs.get((call.net, backward.number), 1) for call in calls), default=1)
            for call, gradient in zip(calls, backward.gradients, strict=True):
                is_delivered = (call.net, backward.number) in signs
                output = Output(
                    backward, call, _signed(gradient, sign), self.matcher.rows(call), is_delivered
                )
                self.passes[backward.number].append(output)
        self.outputs = [output for outputs in self.passes.values() for output in outputs]

    def drop_non_finite(self) -> None:
        self.passes = {
            number: outputs
            for number, outputs in self.passes.items()
            if all(np.isfinite(output.gradient.slope).all() for output in outputs)
        }
        self.outputs = [output for outputs in self.passes.values() for output in outputs]

    def calls_between(self, start: int, stop: int) -> list[Call]:
        first, last = (bisect_left(self.calls, time, key=lambda call: call.time) for time in (start, stop))
        return self.calls[first:last]


def _signed(gradient: Gradient, sign: int) -> Gradient:
    if sign > 0:
        return gradient
    curvature, at_actions = (None if x is None else -x for x in (gradient.curvature, gradient.at_actions))
    return replace(gradient, slope=-gradient.slope, curvature=curvature, at_actions=at_actions)
