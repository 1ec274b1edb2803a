"""Run some code once for each way in which its random draws can fall."""

import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from statistics import fmean, stdev
from threading import get_ident
from types import FrameType
from typing import Generic, NamedTuple, TypeAlias, TypeVar

Outcome = TypeVar("Outcome", bound=Hashable)
Path: TypeAlias = tuple[int, ...]
Options: TypeAlias = int | tuple[float, ...]  # So many that are equally likely, or each one's probability.

MOST_RUNS = 30_000  # Of one step, or of the reset.
MOST_DRAWS = 5_000  # In one run.
NEGLIGIBLE = 1e-18  # A path this unlikely branches no further, which ends a geometric count.
LOOP_TAIL = 1e-12  # A rejection loop is tested for so many tries that more have this probability.
ENDINGS = 3
FIRST_RUNS, PROBES = 1000, 300  # After so many runs, so many random ones estimate how many there will be.
TOO_MANY = f"its draws can fall in more than {MOST_RUNS:,} ways"


class Unfollowable(BaseException):
    """The draws cannot be enumerated. It passes through the simulator's own `except Exception`."""


class Script:
    """Answers draws from `prefix`, and after that at random. A draw's site is its call stack and options."""

    def __init__(self) -> None:
        self.rng = random.Random(0)
        self.thread: int | None = None  # The one that is in a run.
        self.loops: Counter[Hashable] = Counter()  # How many have passed their test, at each site.
        self.begin(())

    def begin(self, prefix: Path, unsited: int = 0) -> None:
        """To save time, so many draws come without their call stacks."""
        self.prefix, self.unsited = prefix, unsited
        self.path: list[int] = []
        self.sites: list[tuple[Hashable, Options]] = []

    def choose(self, options: Options) -> int:
        count = options if isinstance(options, int) else len(options)
        if count == 1:
            return 0
        if count > MOST_RUNS or (depth := len(self.path)) > MOST_DRAWS:
            raise Unfollowable(TOO_MANY)
        if depth < len(self.prefix):
            choice = self.prefix[depth] % count
        elif isinstance(options, int):
            choice = self.rng.randrange(count)
        else:
            choice = self.rng.choices(range(count), options)[0]
        self.path.append(choice)
        self.sites.append((depth >= self.unsited and _stack(), options))
        return choice

    def weighted(self, weights: Sequence[float]) -> int:
        """An index, with a probability in proportion to its weight."""
        possible, total = [index for index, weight in enumerate(weights) if weight > 0], math.fsum(weights)
        return possible[self.choose(tuple([weights[index] / total for index in possible]))]


class Run(NamedTuple, Generic[Outcome]):
    path: Path
    sites: list[tuple[Hashable, Options]]
    outcome: Outcome

    def chance(self, depth: int) -> float:
        options = self.sites[depth][1]
        return 1 / options if isinstance(options, int) else options[self.path[depth]]


# For each path that leads to a loop: runs whose first try there failed, and where that try ended.
Retries: TypeAlias = defaultdict[Path, list[tuple[Run[Outcome], int]]]


def run(script: Script, code: Callable[[], Outcome], prefix: Path = (), unsited: int = 0) -> Run[Outcome]:
    script.begin(prefix, unsited)
    script.thread = get_ident()
    try:
        outcome = code()
    finally:
        script.thread = None
    return Run(tuple(script.path), script.sites, outcome)


def distribution(script: Script, code: Callable[[], Outcome]) -> dict[Outcome, float]:
    """The probability of each result of `code`, which must begin from the same state at every call.

    >>> script = Script()
    >>> def no_six():
    ...     while (face := script.choose(6)) == 5:
    ...         pass
    ...     return face < 2
    >>> round(distribution(script, no_six)[True], 12)
    0.4
    """
    first = run(script, code)
    if not first.path:
        return {first.outcome: 1.0}
    if math.prod(options for _, options in set(first.sites) if isinstance(options, int)) > 1000 * MOST_RUNS:
        raise Unfollowable(TOO_MANY)
    tree = _Tree(script, code)
    while (found := tree.explore(first)) is None:
        pass
    return found


class _Tree(Generic[Outcome]):
    """A rejection loop has endless branches. A try that leaves no trace is cut, and the rest scaled up."""

    def __init__(self, script: Script, code: Callable[[], Outcome]) -> None:
        self.script, self.code, self.runs = script, code, 0
        self.is_sized = False
        self.no_loops: set[Hashable] = set()  # Sites, and paths up to the end of a try.

    def explore(self, first: Run[Outcome]) -> dict[Outcome, float] | None:
        """None if a site that passed for a rejection loop proved not to be one."""
        leaves: list[Run[Outcome]] = []
        retries: Retries[Outcome] = defaultdict(list)
        pending: list[Path] = [()]
        while pending:
            prefix = pending.pop()
            one = self._run(prefix) if prefix else first
            latest: dict[Hashable, int] = {}
            chance = 1.0
            for depth, site in enumerate(one.sites):
                if depth >= len(prefix) and chance > NEGLIGIBLE:
                    if site in latest and self._is_retry(one, latest[site], depth):
                        retries[one.path[: latest[site]]].append((one, depth))
                        break
                    count = site[1] if isinstance(site[1], int) else len(site[1])
                    pending += [(*one.path[:depth], k) for k in range(count) if k != one.path[depth]]
                latest[site] = depth
                chance *= one.chance(depth)
            else:
                leaves.append(one)
            if self.runs + len(pending) > MOST_RUNS or (self.runs > FIRST_RUNS and self._is_too_large()):
                raise Unfollowable(TOO_MANY)
        if not self._fit_every_ending(retries, leaves):
            return None
        boosts: dict[Path, float] = {}
        for head in sorted(retries, key=len, reverse=True):
            rejected = sum(_weight(one, len(head), end, boosts) for one, end in retries[head])
            if not self._forgets(len(head), retries[head], rejected):
                self.no_loops.add(retries[head][0][0].sites[len(head)])
                return None
            boosts[head] = 1 / (1 - rejected)
        found: defaultdict[Outcome, float] = defaultdict(float)
        for one in leaves:
            found[one.outcome] += _weight(one, 0, len(one.path), boosts)
        if abs((total := math.fsum(found.values())) - 1) > 1e-9:
            raise Unfollowable("the same draws do not always lead to the same next draw")
        return {outcome: weight / total for outcome, weight in found.items() if weight}

    def _is_too_large(self) -> bool:
        """Asked once. A random run with probability p stands for 1 / p runs (Knuth, 1975)."""
        if self.is_sized:
            return False
        runs, self.is_sized = self.runs, True
        sizes = [self._stands_for(self._run(())) for _ in range(PROBES)]
        self.runs = runs
        return fmean(sizes) - 4 * stdev(sizes) / math.sqrt(PROBES) > MOST_RUNS

    def _stands_for(self, one: Run[Outcome]) -> float:
        latest: dict[Hashable, int] = {}
        chance = 1.0
        for depth, site in enumerate(one.sites):
            if chance <= NEGLIGIBLE:
                break
            if site in latest and self._is_retry(one, latest[site], depth):
                return 2 / chance  # It took a second run to tell.
            latest[site] = depth
            chance *= one.chance(depth)
        return 1 / chance

    def _is_retry(self, one: Run[Outcome], start: int, end: int) -> bool:
        is_ruled_out = one.sites[start] in self.no_loops or one.path[:end] in self.no_loops
        return not is_ruled_out and self._ends_alike(one, start, end, ())

    def _fit_every_ending(self, retries: Retries[Outcome], leaves: list[Run[Outcome]]) -> bool:
        """One ending may have hidden a try's trace by luck, so put each try before some others."""
        below: dict[Path, list[Run[Outcome]]] = {head: [] for head in retries}
        for leaf in leaves if retries else ():
            for depth in range(len(leaf.path)):
                below.get(leaf.path[:depth], []).append(leaf)
        known = len(self.no_loops)
        for head, endings in below.items():
            for one, end in retries[head]:
                some = self.script.rng.sample(endings, min(len(endings), ENDINGS))
                if not all(
                    self._ends_alike(x, len(head), len(head), one.path[len(head) : end]) for x in some
                ):
                    self.no_loops.add(one.path[:end])
        return len(self.no_loops) == known

    def _forgets(self, start: int, retries: list[tuple[Run[Outcome], int]], rejected: float) -> bool:
        """Whether any number of failed tries leaves no trace. A site's first loops are tried with each."""
        if rejected > 1 - 1e-9:
            return False
        rng, tries = self.script.rng, [one.path[start:end] for one, end in retries]
        longest = min(math.ceil(math.log(LOOP_TAIL, rejected)), MOST_DRAWS // (2 * max(map(len, tries))))
        site = retries[0][0].sites[start]
        counts = [
            *range(2, min(longest, 200) if self.script.loops[site] < 8 else 4),
            min(longest, 16),
            longest,
        ]
        for passed, count in pairwise([1, *sorted({*counts})]):
            one, end = rng.choice(retries)
            failures = tuple(choice for path in rng.choices(tries, k=count) for choice in path)
            if not self._ends_alike(one, start, end, failures):
                if len(tries) ** passed > MOST_RUNS:
                    raise Unfollowable(f"it counts the tries of a loop, as max_tries does, so {TOO_MANY}")
                return False
        self.script.loops[site] += 1
        return True

    def _ends_alike(self, one: Run[Outcome], start: int, end: int, instead: Path) -> bool:
        """With `instead` in place of its draws from `start` to `end`."""
        path, resumed = one.path[:start] + instead + one.path[end:], start + len(instead)
        other = self._run(path, resumed)
        is_same_way = other.path == path and other.sites[resumed:] == one.sites[end:]
        return is_same_way and other.outcome == one.outcome

    def _run(self, prefix: Path, unsited: int = 0) -> Run[Outcome]:
        self.runs += 1
        return run(self.script, self.code, prefix, unsited)


def _weight(one: Run[Outcome], start: int, end: int, boosts: dict[Path, float]) -> float:
    weight = math.prod(map(one.chance, range(start, end)))
    return weight * math.prod(boosts.get(one.path[:k], 1) for k in range(start, end)) if boosts else weight


def _stack() -> Hashable:
    frame: FrameType | None = sys._getframe(2)
    places = []
    while frame is not None and frame.f_code is not run.__code__:
        # Python runs one call from either of two instructions, so a line and columns name it.
        places.append(_place(frame))
        frame = frame.f_back
    return tuple(places)


_POSITIONS: dict[int, tuple[object, list[Hashable]]] = {}


def _place(frame: FrameType) -> Hashable:
    code = frame.f_code
    if id(code) not in _POSITIONS:
        _POSITIONS[id(code)] = code, [hash((id(code), position)) for position in code.co_positions()]
    return _POSITIONS[id(code)][1][frame.f_lasti // 2]
