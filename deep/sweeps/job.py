"""A group of a sweep's runs, as a worker does them, and the records that come back."""

import io
import pickle
import traceback
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import msgspec

VERSION = 2  # Of a record. Version 1 lacks `files`.
POINTS = 20  # On the curve of a run with no checks.
LAST_SHARE = 0.1  # Of the steps, over which the final return is averaged.
LOCK_SECONDS = 10
CHECKED = ("j", "critic_rmse", "critic_j", "gradient_cosine", "sampled_j", "sampled_critic_rmse")


class Record(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A finished run's figures at its end and along the way, or a failed one's error.

    `files` has a digest of each of the user's files that its environment read, under its `portable` name.
    """

    version: int = VERSION
    name: str = ""
    trained_steps: int | None = None
    final: dict[str, float] = {}
    curve: dict[int, dict[str, float]] = {}
    kept: bool = False
    files: dict[str, str] = {}
    error: str | None = None
    traceback: str | None = None


@dataclass(frozen=True)
class Job:
    """The arguments of `deep.train`, apart from the environment, which many jobs share."""

    agent: str
    steps: int
    seed: int
    check_every: int | None
    out: str | None
    options: dict[str, Any]
    is_outdated: bool = False  # Whether `out` holds a run from before an edit.


def perform(packed_jobs: bytes, packed_env: bytes) -> list[Record]:
    """Train a group, and turn any failure into a record."""
    from deep.envs.global_generators import borrowed
    from deep.sweeps.read_files import portable, reading_of
    from deep.training.many_seeds import together

    try:
        with ExitStack() as stack:
            jobs, source = (_Unpacker(packed, stack).load() for packed in (packed_jobs, packed_env))
            # Seeded, so that an environment that draws from a global generator is not swayed by earlier runs.
            stack.enter_context(borrowed(jobs[0].seed))
            files = stack.enter_context(reading_of(packed_env).watched()) if source.home else {}
            outcomes = together([partial(_trained, job, source, len(jobs) == 1) for job in jobs])
            records = [_failed(one) if isinstance(one, Exception) else one for one in outcomes]
            # Known modules count by their code, so that a comment may be edited.
            read = {portable(one, source.home): files[one] for one in files if str(one) not in source.modules}
            for record in records:
                record.files = read
            return records
    except (Exception, SystemExit) as error:
        return [_failed(error)]


def _failed(error: BaseException) -> Record:
    return Record(
        error=f"{type(error).__name__}: {error}", traceback="".join(traceback.format_exception(error))
    )


class _Unpacker(pickle.Unpickler):
    """Gives the classes that it overwrites their own attributes back, when `stack` closes.

    In the process that packed a script's class, cloudpickle fills that very class with copies of its methods.
    Those have globals of their own, so they would never see a later edit to the script's.
    """

    def __init__(self, packed: bytes, stack: ExitStack) -> None:
        super().__init__(io.BytesIO(packed))
        self.stack = stack

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)

        def fill(cls: type, state: Any) -> Any:
            before = dict(vars(cls))
            filled = found(cls, state)
            for key, value in before.items():
                if vars(cls).get(key) is not value:
                    self.stack.callback(setattr, cls, key, value)
            return filled

        return fill if name == "_class_setstate" else found


def _trained(job: Job, source: Any, is_alone: bool) -> Record:
    with ExitStack() as stack:
        env, options = source.opened(stack), {"seed": job.seed, "env_options": source.options, **job.options}
        history = (
            _history(job, env, options) if job.out is None else _kept_history(job, env, options, is_alone)
        )
    steps = int(history[-1]["steps"])
    return Record(
        trained_steps=steps,
        final=_figures([row for row in history if row["steps"] > (1 - LAST_SHARE) * steps]),
        curve=curve_of(history, job.steps, job.check_every or -(-job.steps // POINTS)),
        kept=job.out is not None,
    )


def _history(job: Job, env: Any, options: dict[str, Any]) -> list[dict[str, float]]:
    """Only the record outlives this run, so nothing else is worked out."""
    from deep.training.recorder import train_and_record
    from deep.training.schedule import Schedule, Stops
    from deep.training.trainer import start

    stops = Stops(job.check_every)
    schedule = Schedule(
        job.steps, folder=None, overwrite=False, resumes=None, stops=stops, eval_env=None, kept=CHECKED
    )
    with start(job.agent, env, **options) as run:
        run.metrics = dict
        train_and_record(run, schedule)
    return run.agent.history


def _kept_history(job: Job, env: Any, options: dict[str, Any], is_alone: bool) -> list[dict[str, float]]:
    """Only a run that is alone goes on from its checkpoint. One in a group is short, and starts afresh."""
    from deep.runs.run_folder import RunFolder
    from deep.training.trainer import train

    assert job.out is not None
    # The processes of a killed attempt take a moment to leave, and hold the run's folder until then.
    with suppress(ValueError), RunFolder(job.out).locked(LOCK_SECONDS):
        pass
    resumes = is_alone and not job.is_outdated
    folder: dict[str, Any] = {"out": job.out, "resume": resumes, "overwrite": not resumes}
    return train(job.agent, env, job.steps, check_every=job.check_every, **folder, **options).history


def curve_of(history: Sequence[dict[str, float]], steps: int, spacing: int) -> dict[int, dict[str, float]]:
    """The figures at each multiple of `spacing` and at `steps`, where all seeds can be compared.

    Runs move in whole rounds, so a point takes the first row at or past it. Of the points that one row
    passes, the last has the returns: no episode is counted twice.
    """
    reached = [row["steps"] for row in history]
    points = [*range(0 if reached[0] == 0 else spacing, steps, spacing), steps]
    ends = [bisect_left(reached, point) + 1 for point in points]
    curve, start = {}, 0
    for point, end, next_end in zip(points, ends, [*ends[1:], None], strict=True):
        curve[point] = _figures(history[start:end])
        if end == next_end:
            curve[point].pop("return", None)
        else:
            start = end
    return curve


def _figures(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    """The last row's check, and the mean return of all the rows' episodes."""
    found = {name: float(rows[-1][name]) for name in CHECKED if name in rows[-1]}
    if played := [row for row in rows if "return" in row]:
        found["return"] = fmean([row["return"] for row in played], [row["episodes"] for row in played])
    return found
