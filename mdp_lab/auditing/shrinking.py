"""Cut a failing input down until nothing more can go."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from mdp_lab.auditing.cases import FLAGS, Case

MOST_STEPS = 120_000  # Summed over all the attempts.
MOST_SECONDS = 3.0  # Of CPU time; only a very slow function reaches it.
FEW = 24  # Up to this many entries are tried one at a time.
_SWITCHES = (*FLAGS, "masked")


class Shrinker:
    """Keeps the simplest case that still `fails`. `admit` makes a candidate valid for the function."""

    def __init__(self, case: Case, fails: Callable[[Case], bool], admit: Callable[[Case], Case]) -> None:
        self.case, self.fails, self.admit = case, fails, admit
        self.steps_left, self.deadline = MOST_STEPS, time.process_time() + MOST_SECONDS

    def run(self) -> None:
        size = None
        while size != self.case.rewards.size:
            size = self.case.rewards.size
            self._trim(axis=1)
            for change in _plainer_settings(self.case):
                self._attempt(self.case.but(**change))
            self._trim(axis=0)
            for name in (
                *(name for name in _SWITCHES if name in self.case.arrays),
                "ratios",
                *reversed(self.case.numbers),
            ):
                self._simplify(name)

    def _attempt(self, candidate: Case) -> bool:
        self.steps_left -= candidate.steps + candidate.rewards.size // 8
        if self.steps_left < 0 or time.process_time() > self.deadline:
            return False
        candidate = self.admit(candidate)
        fails = self.fails(candidate)
        if fails:
            self.case = candidate
        return fails

    def _trim(self, axis: int) -> None:
        """Drop ever shorter runs from either end, then single rows from the middle."""

        def drop(start: int, stop: int) -> bool:
            kept = np.delete(np.arange(self.case.rewards.shape[axis]), slice(start, stop))
            return len(kept) > 0 and self._attempt(self.case.take(kept, axis))

        run = 1 << self.case.rewards.shape[axis].bit_length()
        while run:
            length = self.case.rewards.shape[axis]
            if run >= length or not (drop(length - run, length) or drop(0, run)):
                run //= 2
        if (length := self.case.rewards.shape[axis]) <= FEW:
            for middle in range(length - 2, 0, -1):
                drop(middle, middle + 1)

    def _simplify(self, name: str) -> None:
        """Make the whole array plain if that still fails, and otherwise as many entries as will go."""
        plain = [False] if name in _SWITCHES else [1.0, 2.0, 0.5] if name == "ratios" else [0.0, 1.0, -1.0]
        array = getattr(self.case, name)
        places = [tuple(place) for place in np.argwhere(array != plain[0])]
        if not places or self._attempt(self.case.but(**{name: np.full_like(array, plain[0])})):
            return
        if len(places) > FEW:
            if name not in _SWITCHES:
                self._attempt(self.case.but(**{name: np.full_like(array, plain[1])}))
            return
        for place in places:
            array = getattr(self.case, name).copy()
            original = array[place]
            for value in plain if name in _SWITCHES else (*plain, float(f"{original:.1g}")):
                array[place] = value
                if value == original or self._attempt(self.case.but(**{name: array.copy()})):
                    break


def _plainer_settings(case: Case) -> Iterator[dict[str, object]]:
    plain = {"flat": True, "reward_dtype": None, "dtype": None, "gamma": 0.5, "lam": 0.5, "n": 2}
    for name, value in {**plain, "c_max": 1.0, "rho_max": 1.0}.items():
        if getattr(case, name) != value:
            yield {name: value}
