"""Lay the steps that an on-policy script trained on out as columns, with its critic's values."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.scripts.judgement import Grid
from mdp_lab.auditing.scripts.record import Call
from mdp_lab.auditing.scripts.updates_seen import Output, Training


class Rollouts:
    """A rollout is what one run of updates, with no step between them, trains on. It has a column a probe.

    A column ends at its probe's latest step or, if `trimmed`, at the last that was trained on.
    """

    def __init__(
        self, training: Training, outputs: Sequence[Output], critic: str | None, trimmed: bool
    ) -> None:
        self.timeline = timeline = training.timeline
        by_rollout: dict[int, list[Output]] = defaultdict(list)
        for output in outputs:
            by_rollout[output.backward.steps].append(output)
        readout = _Values(training, critic)
        columns: list[tuple[int, Ints, Floats, Floats]] = []
        for clock, members in by_rollout.items():
            time = members[0].backward.time
            values = readout.until(time, members[-1].backward.time)
            rows = np.unique(np.concatenate([output.rows for output in members]))
            rows = rows[timeline.has_step[rows]]
            for probe in np.unique(timeline.probes[rows]):
                own = rows[timeline.probes[rows] == probe]
                steps = np.flatnonzero((timeline.probes == probe) & (timeline.taken_at < time))
                steps = steps[(steps >= own[0]) & (steps <= (own[-1] if trimmed else timeline.size))]
                if len(steps):
                    next_values = values[steps + 1]
                    if critic is None:
                        next_values[timeline.ended[steps] | (steps == steps[-1])] = np.nan
                    columns.append((clock, steps, values[steps], next_values))
        shape = max((len(column[1]) for column in columns), default=1), len(columns)
        steps, values, next_values = np.full(shape, -1), np.zeros(shape), np.zeros(shape)
        self._places: dict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        for index, (clock, own, *numbers) in enumerate(columns):
            start = shape[0] - len(own)
            steps[start:, index], values[start:, index], next_values[start:, index] = own, *numbers
            self._places[clock] |= {step: (start + t, index) for t, step in enumerate(own.tolist())}
        self.is_unsteady = readout.is_unsteady
        self.clocks = np.array([column[0] for column in columns], int)
        self.grid = Grid(timeline, steps, timeline.rewards[steps], values, next_values)
        # An observation that was not recognised may have had a value, so nothing that sums over it is judged.
        self.unreadable = np.zeros(shape, bool)
        if critic is not None and not training.matcher.is_exact:
            doubtful = np.isnan(values) | (
                np.isnan(next_values) & readout.may_be_missed[steps + 1] & ~timeline.terminated[steps]
            )
            for t in reversed(range(shape[0])):
                later = self.unreadable[t + 1] & ~timeline.ended[steps[t]] if t + 1 < shape[0] else False
                self.unreadable[t] = doubtful[t] | later

    def places(self, output: Output) -> tuple[Ints, Ints]:
        """Where each row stands in the grid. The time is -1 for a row that is not to be judged."""
        known = self._places[output.backward.steps]
        times, columns = np.array([known.get(row, (-1, 0)) for row in output.rows.tolist()]).T
        return np.where(self.unreadable[times, columns], -1, times), columns

    @property
    def are_whole_episodes(self) -> bool:
        return bool(self.timeline.ended[self.grid.steps[-1]].all())


class _Values:
    """The critic's latest value of each observation, from the critic itself or from a copy of it."""

    def __init__(self, training: Training, critic: str | None) -> None:
        self.training, timeline = training, training.timeline
        self._latest = np.full(timeline.size, 0.0 if critic is None else np.nan)
        self._trained = {output.call.number for output in training.outputs}
        self._nets, self._time = set() if critic is None else self._copies(critic), 0
        self.may_be_missed = np.zeros(timeline.size, bool)
        self.is_unsteady = False  # It gave one observation two values, in one rollout.

    def until(self, first_pass: int, last_pass: int) -> Floats:
        """What the critic said before a rollout's first update, or failing that what it said later."""
        recent = np.full_like(self._latest, np.nan)
        for call in self._calls(self._time, first_pass):
            rows = self.training.matcher.rows(call)
            self.is_unsteady |= bool((np.abs(recent[rows] - call.outputs[:, 0])[rows >= 0] > 1e-3).any())
            recent[rows] = call.outputs[:, 0]
            if (rows < 0).any():
                self._miss(call)
            is_new = np.isnan(self._latest[rows]) | (call.number not in self._trained)
            self._latest[rows[is_new]] = call.outputs[is_new, 0]
        self._time, values = first_pass, self._latest.copy()
        for call in self._calls(first_pass, last_pass):
            rows = self.training.matcher.rows(call)
            values[rows] = np.where(np.isnan(values[rows]), call.outputs[:, 0], values[rows])
        values[-1] = np.nan
        return values

    def _miss(self, call: Call) -> None:
        """A row that was not recognised is one of those given just before, unless it is in a large batch."""
        timeline = self.training.timeline
        if call.number not in self._trained:
            given = np.flatnonzero(timeline.times < call.time)
            reach = 3 * max(len(call.outputs), int(timeline.probes.max()) + 1)
            self.may_be_missed[given[np.argsort(timeline.times[given])[-reach:]]] = True

    def _calls(self, start: int, stop: int) -> list[Call]:
        return [call for call in self.training.calls_between(start, stop) if call.net in self._nets]

    def _copies(self, critic: str) -> set[str]:
        kick = min((o.backward.time for o in self.training.outputs if o.backward.kicks), default=2**63)
        said: dict[str, dict[bytes, float]] = defaultdict(dict)
        for call in self.training.calls_between(0, kick):
            if call.outputs.shape[1] == 1:
                for row, value in zip(call.observations[:64], call.outputs[:, 0].tolist(), strict=False):
                    said[call.net].setdefault(row.tobytes(), value)
        own = said[critic]
        gaps = {
            net: [abs(values[row] - own[row]) for row in values.keys() & own] for net, values in said.items()
        }
        return {critic} | {net for net, gap in gaps.items() if gap and np.median(gap) < 1e-5}
