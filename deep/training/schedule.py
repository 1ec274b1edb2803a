"""How long a run is, where it is kept, and what happens along the way."""

import math
from dataclasses import dataclass, fields
from os import PathLike
from typing import Annotated

from deep.configs.base import Count, checked
from deep.envs.tasks import EnvChoice
from deep.runs.description import Description
from deep.runs.run_folder import RunFolder
from mdp_lab.validation import finite

DEFAULT_STEPS = 100_000
ROWS = 500  # Of metrics, about, in a long run.
SHORTEST_ROW, LONGEST_ROW = 500, 10_000  # In steps. Checks and checkpoints fall between rows.


@dataclass(frozen=True)
class Stops:
    """What happens along the way. A run's description keeps each under the same name."""

    check_every: Count | None = None
    checkpoint_every: Count | None = None
    eval_every: Count | None = None
    eval_episodes: Count | None = None
    goal: Annotated[float, finite] | None = None

    def settled(self, saved: Description | None) -> "Stops":
        """Checked, and with those of a saved run in place of any that were not given."""
        found = {}
        for field in fields(self):
            given = getattr(self, field.name)
            given = getattr(saved, field.name) if given is None and saved else given
            is_lifted = field.name == "goal" and given == math.inf
            found[field.name] = None if is_lifted else checked(field.name, given, field.type)
        for name in "eval_episodes", "goal":
            if found[name] is not None and found["eval_every"] is None:
                raise ValueError(f"{name} needs eval_every, the steps between evaluations")
        return Stops(**found)


@dataclass(frozen=True)
class Schedule:
    """`resumes` describes the saved run that this one continues. Checks may skip what is not `kept`."""

    steps: int
    folder: RunFolder | None
    overwrite: bool
    resumes: Description | None
    stops: Stops
    eval_env: EnvChoice | None
    kept: tuple[str, ...] | None = None  # None is every figure.

    @property
    def report_every(self) -> int:
        row, stops = min(SHORTEST_ROW * -(-self.steps // (ROWS * SHORTEST_ROW)), LONGEST_ROW), self.stops
        return min(filter(None, [row, stops.check_every, stops.checkpoint_every, stops.eval_every]))


def schedule_run(
    out: str | PathLike[str] | None,
    resume: bool,
    overwrite: bool,
    steps: int | None,
    stops: Stops,
    eval_env: EnvChoice | None,
) -> Schedule:
    """Refuse what cannot work before anything is built or written. With nothing to resume, a run starts."""
    if resume and overwrite:
        raise ValueError("resume and overwrite exclude each other")
    on_disk = {"resume": resume, "overwrite": overwrite, "checkpoint_every": stops.checkpoint_every}
    for name, given in on_disk.items():
        if given and out is None:
            raise ValueError(f"{name} needs out, the run's folder")
    folder, saved = None if out is None else RunFolder(out), None
    if folder and resume and folder.checkpoint.exists():
        saved = folder.description()
        if not saved.resumable:
            raise ValueError(
                f"cannot resume {out}: it has no optimiser or environment state, as agent.save wrote it "
                "or it is a best checkpoint. To train on from its weights, pass it as init"
            )
        steps = saved.planned_steps if steps is None else steps
    elif folder and not overwrite:
        folder.require_unused()
    steps = checked("steps", DEFAULT_STEPS if steps is None else steps, Count)
    if saved and steps < min(saved.steps, saved.planned_steps):
        raise ValueError(f"cannot resume {out} up to {steps:,} steps: it has had {saved.steps:,} already")
    stops = stops.settled(saved)
    if eval_env is not None and not stops.eval_every:
        raise ValueError("eval_env needs eval_every, the steps between evaluations")
    return Schedule(steps, folder, overwrite, saved, stops, eval_env)
