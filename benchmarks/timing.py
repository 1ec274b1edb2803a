"""Time rivals in turn, by processor time, and print each one's time as a ratio to ours."""

import resource
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

OURS = "mdp-lab"
SHORTEST_SAMPLE = 0.02  # Seconds. Quicker calls are repeated until a sample is this long.


@dataclass(frozen=True)
class Race:
    """Seconds per call of each rival, one figure per round."""

    case: str
    seconds: Mapping[str, list[float]]

    def ratios(self, rival: str) -> list[float]:
        """The rival's time over ours, round by round: above 1, ours is faster."""
        return [theirs / ours for theirs, ours in zip(self.seconds[rival], self.seconds[OURS], strict=False)]

    def __str__(self) -> str:
        cells = [f"{self.case:<43} {OURS} {duration(statistics.median(self.seconds[OURS]))}"]
        for rival in self.seconds:
            if rival != OURS:
                ratios = self.ratios(rival)
                cells.append(
                    f"{rival} {statistics.median(ratios):.3g}x [{min(ratios):.3g}, {max(ratios):.3g}]"
                )
        return " | ".join(cells)

    def rates(self, steps: int) -> str:
        rates = (f"{name} {steps / statistics.median(times):,.0f}" for name, times in self.seconds.items())
        return f"    steps per second: {', '.join(rates)}"


def race(
    case: str,
    rivals: Mapping[str, Callable[[], object]],
    agree: Callable[[object, object], bool] | None = None,
    rounds: int = 5,
    patience: float = 2.0,
) -> Race:
    """Warm each rival up, check `agree(ours, theirs)`, then time them in turn and print the result.

    A rival that takes more than `patience` seconds is timed in the first round only.
    """
    answers = {name: call() for name, call in rivals.items()}
    for name, answer in answers.items():
        if agree and name != OURS and not agree(answers[OURS], answer):
            raise AssertionError(f"{case}: {name} and {OURS} give different answers")
    answers.clear()
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            if name == OURS or not seconds[name] or seconds[name][0] <= patience:
                seconds[name].append(seconds_per_call(call))
    result = Race(case, seconds)
    print(result, flush=True)
    return result


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} us"


def processor_seconds() -> float:
    """Of all this process's threads, and of the children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds_per_call(call: Callable[[], object]) -> float:
    """The calls double between looks at the clock, which takes as long as the quickest of them."""
    calls, start = 0, processor_seconds()
    while (elapsed := processor_seconds() - start) < SHORTEST_SAMPLE or not calls:
        for _ in range(max(calls, 1)):
            call()
        calls += max(calls, 1)
    return elapsed / calls
