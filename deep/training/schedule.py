"""How long a run is, where it is kept, and what happens along the way."""

from dataclasses import dataclass
from os import PathLike

from deep.configs.base import Count, checked
from deep.runs.description import Description
from deep.runs.run_folder import RunFolder

DEFAULT_STEPS = 100_000
ROWS = 500  # Of metrics, about, in a long run.
SHORTEST_ROW, LONGEST_ROW = 500, 10_000  # In steps. Checks and checkpoints fall between rows.


@dataclass(frozen=True)
class Schedule:
    """`resumes` describes the saved run that this one continues."""

    steps: int
    folder: RunFolder | None
    overwrite: bool
    resumes: Description | None
    check_every: int | None
    checkpoint_every: int | None

    @property
    def report_every(self) -> int:
        row = min(SHORTEST_ROW * -(-self.steps // (ROWS * SHORTEST_ROW)), LONGEST_ROW)
        return min(row, self.check_every or row, self.checkpoint_every or row)


def schedule_run(
    out: str | PathLike[str] | None,
    resume: bool,
    overwrite: bool,
    steps: int | None,
    check_every: int | None,
    checkpoint_every: int | None,
) -> Schedule:
    """Refuse what cannot work before anything is built or written. With nothing to resume, a run starts."""
    if resume and overwrite:
        raise ValueError("resume and overwrite exclude each other")
    for name, given in ("resume", resume), ("overwrite", overwrite), ("checkpoint_every", checkpoint_every):
        if given and out is None:
            raise ValueError(f"{name} needs out, the run's folder")
    folder, saved = None if out is None else RunFolder(out), None
    if folder and resume and folder.checkpoint.exists():
        saved = folder.description()
        if not saved.resumable:
            raise ValueError(
                f"cannot resume {out}: agent.save wrote it, so it has no optimiser or environment state"
            )
        steps = saved.planned_steps if steps is None else steps
        check_every = saved.check_every if check_every is None else check_every
        checkpoint_every = saved.checkpoint_every if checkpoint_every is None else checkpoint_every
    elif folder and not overwrite:
        folder.require_unused()
    steps = checked("steps", DEFAULT_STEPS if steps is None else steps, Count)
    if saved and steps < min(saved.steps, saved.planned_steps):
        raise ValueError(f"cannot resume {out} up to {steps:,} steps: it has had {saved.steps:,} already")
    check_every = checked("check_every", check_every, Count | None)
    return Schedule(
        steps,
        folder,
        overwrite,
        saved,
        check_every,
        checked("checkpoint_every", checkpoint_every, Count | None),
    )
