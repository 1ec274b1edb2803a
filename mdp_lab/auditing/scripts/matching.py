"""Tell which of the probes' observations each row of a network's input is."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.scripts.record import Call
from mdp_lab.auditing.scripts.timeline import Timeline

SETTLED = 24  # Observations of each probe, after which a running normaliser is near its limit.
LEAST_BATCH = 8
NEAR = 0.35  # In standard deviations, for each number of an observation.


class Matcher:
    """A row is an observation as it was given, or else one that the script has shifted and scaled.

    For a batch, the shift and scale are solved for, and must fit exactly. A lone row can only be one of the
    latest observations, and is the one that it clearly resembles.
    """

    def __init__(self, timeline: Timeline, calls: Iterable[Call]) -> None:
        self.timeline = timeline
        self._known: dict[bytes, int] = {}
        for number, key in enumerate(_keys(timeline.observations[:-1])):
            self._known[key] = -1 if key in self._known else number
        self._order = np.argsort(timeline.times[:-1])
        self._times = timeline.times[self._order]
        self._calls = list(calls)
        self._rows: dict[int, Ints] = {}
        self.is_exact = True

    def rows(self, call: Call) -> Ints:
        """The number of each row's observation, or -1."""
        if call.number not in self._rows:
            keys = _keys(call.observations)
            if (
                self.is_exact
                and not any(k in self._known for k in keys)
                and np.isfinite(call.observations).all()
            ):
                self._match_rescaled()
            self._rows[call.number] = np.array([self._known.get(key, -1) for key in keys])
        return self._rows[call.number]

    def _match_rescaled(self) -> None:
        self.is_exact = False
        fresh = []
        seen = set(self._known)
        for call in self._calls:
            new = {
                k: row
                for k, row in zip(_keys(call.observations), call.observations, strict=True)
                if k not in seen
            }
            if new and np.isfinite(call.observations).all():
                seen |= new.keys()
                fresh.append((call.time, list(new), np.array(list(new.values()), float)))
        everything = np.vstack([rows for _, _, rows in fresh])
        mean, spread = everything.mean(0), everything.std(0) + 1e-12
        for time, keys, rows in fresh:
            given = int(np.searchsorted(self._times, time))
            views = rows, (rows - mean) / spread
            found = self._latest(views, given) if given else None
            if given and len(rows) >= LEAST_BATCH:
                found = self._batch(views, given, found)
            if given and found is None:
                found = self._anywhere(rows, given)
            if found is not None:
                self._known.update(zip(keys, found.tolist(), strict=True))

    @cached_property
    def _standard(self) -> list[Floats]:
        """Each observation as normalised by final statistics, by pooled running ones, and by its probe's."""
        raw = self.timeline.observations[:-1].astype(float)
        pooled, own = np.empty_like(raw), np.empty_like(raw)
        pooled[self._order] = _running(raw[self._order])
        for probe in np.unique(self.timeline.probes[:-1]):
            mine = self.timeline.probes[:-1] == probe
            own[mine] = _running(raw[mine])
        return [(raw - raw.mean(0)) / (raw.std(0) + 1e-12), pooled, own]

    def _latest(self, views: tuple[Floats, Floats], given: int) -> Ints | None:
        from scipy.optimize import linear_sum_assignment

        probes = self.timeline.probes
        latest = self._order[max(0, given - 4 * len(views[0]) - 64) : given][::-1]
        current = latest[np.unique(probes[latest], return_index=True)[1]]
        candidates = np.concatenate([current, current[self.timeline.is_final[current - 1]] - 1])
        if len(candidates) < len(views[0]):
            return None
        pairs = (views[1], self._standard[0]), (views[0], self._standard[1]), (views[0], self._standard[2])
        costs = [((rows[:, None] - standard[candidates]) ** 2).mean(2) ** 0.5 for rows, standard in pairs]
        cost = min(costs, key=lambda cost: cost.min(1).mean())
        rows, chosen = linear_sum_assignment(cost)
        found, distance = candidates[chosen], cost[rows, chosen]
        cost[rows, chosen] = np.inf
        is_clear = (distance < NEAR) & (2 * distance < cost.min(1))
        return np.where(is_clear & (probes[np.maximum(found - SETTLED, -1)] == probes[found]), found, -1)

    def _anywhere(self, rows: Floats, given: int) -> Ints | None:
        """Rows that were normalised one by one, as they came, and were kept for later."""
        from scipy.spatial import KDTree

        numbers = self._order[:given]
        if given < 2:
            return None
        answers: list[Any] = [KDTree(standard[numbers]).query(rows, 2) for standard in self._standard[1:]]
        distances, nearest = min(answers, key=lambda answer: np.median(answer[0][:, 0]))
        return np.where(
            (distances[:, 0] < NEAR / 4) & (4 * distances[:, 0] < distances[:, 1]), numbers[nearest[:, 0]], -1
        )

    def _batch(self, views: tuple[Floats, Floats], given: int, guess: Ints | None) -> Ints | None:
        """Pair each row with its nearest observation and fit the map to the pairs, in turn."""
        from scipy.spatial import KDTree

        rows = views[0]
        for reach in dict.fromkeys((min(given, 2 * len(rows)), given)):
            numbers = self._order[given - reach : given]
            so_far = self.timeline.observations[self._order[:given]].astype(float)
            standard = (so_far[-reach:] - so_far.mean(0)) / (so_far.std(0) + 1e-12)
            tree = KDTree(standard)
            for mapped in (*views, (rows - rows.mean(0)) / (rows.std(0) + 1e-12)):
                for _ in range(12):
                    distance, nearest = tree.query(mapped)
                    if np.median(distance) < 1e-5:
                        return np.where(distance < 1e-4, numbers[nearest], -1)
                    close = distance <= np.quantile(distance, 0.7)
                    x, y = rows[close], standard[nearest][close]
                    slope = ((x - x.mean(0)) * y).sum(0) / (((x - x.mean(0)) ** 2).sum(0) + 1e-30)
                    if (slope <= 0).any():
                        break
                    mapped = (rows - x.mean(0)) * slope + y.mean(0)
        return guess


def _keys(rows: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in rows]


def _running(raw: Floats) -> Floats:
    count = np.arange(1, len(raw) + 1)[:, None]
    mean = raw.cumsum(0) / count
    return np.asarray((raw - mean) / np.sqrt(np.maximum((raw**2).cumsum(0) / count - mean**2, 1e-8)))
