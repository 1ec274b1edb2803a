"""Tell steps apart when observations are Discrete, and so recur.

The script is run a few times with the same seeds. In each run an observation shows another digit of its
serial number, so a row of a batch is known by what stands in its place in all the runs.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mdp_lab.auditing.scripts.launching import Run
from mdp_lab.auditing.scripts.record import Backward, Call, Emitted, Ending, Record, Spaces

ROOM = 4  # Serial numbers for each observation, so that rows which do not repeat are noticed.
MOST_RUNS, LEAST_TRACED = 8, 0.99
ON_A_BOX = "Otherwise audit it on an environment with Box observations."
TOO_FEW = f"The environment has too few observations to tell its steps apart. Shorten the warm-up. {ON_A_BOX}"
UNREPEATABLE = (
    "Discrete observations are told apart by running the script several times, but its batches differed "
    f"between runs. Fix its seed, and turn off workers, prioritised replay and early stopping. {ON_A_BOX}"
)


def trace(run_with: Callable[[int], Run]) -> Run:
    """A run in which every observation has a signature of its own. `run_with` takes the digit to show."""
    run = run_with(0)
    record, spaces = run.record, next(iter(run.record.all(Spaces)), None)
    if not (spaces and spaces.mark.is_discrete and record.all(Backward)) or run.timed_out:
        return run
    count = math.ceil(math.log(ROOM * len(record.all(Emitted)), max(spaces.mark.size, 1.1)))
    if count > MOST_RUNS:
        record.replace(Ending, [Ending("unreadable", TOO_FEW)])
    elif not _join(record, [run_with(digit).record for digit in range(1, count)]):
        record.replace(Ending, [Ending("unreadable", UNREPEATABLE)])
    return run


def _join(record: Record, others: Sequence[Record]) -> bool:
    """Lengthen each signature by its digits in the other runs, and say whether the runs were alike."""
    emitted = [
        alike[0]._replace(observation=np.hstack([event.observation for event in alike]))
        for alike in zip(*(run.all(Emitted) for run in (record, *others)), strict=False)
    ]
    calls = []
    for alike in zip(*(run.all(Call) for run in (record, *others)), strict=False):
        if len({(call.net, call.observations.shape) for call in alike}) > 1:
            break
        calls.append(alike[0]._replace(observations=np.hstack([call.observations for call in alike])))
    if not (emitted and calls):
        return False
    # What follows the shortest run is dropped.
    dropped: list[Emitted | Call] = [*record.all(Emitted)[len(emitted) :], *record.all(Call)[len(calls) :]]
    end, passes = min((event.time for event in dropped), default=math.inf), record.all(Backward)
    record.replace(Emitted, emitted)
    record.replace(Call, calls)
    record.replace(Backward, [backward for backward in passes if backward.time < end])
    known = {event.observation.tobytes() for event in emitted}
    rows = np.vstack([call.observations for call in calls if call.time < end] or [calls[0].observations])
    traced = [row.tobytes() in known for row in rows[(rows >= 0).all(1)]]
    is_long = any(b.kicks for b in record.all(Backward)) or not any(b.kicks for b in passes)
    return is_long and sum(traced) >= LEAST_TRACED * len(traced)
