"""The body of the training loop: metrics, checks, checkpoints and the progress bar."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean

from deep.envs.global_generators import global_state, set_global_state
from deep.runs.description import Resumption
from deep.runs.metrics import CURVE, MetricsLog, Row
from deep.runs.run_folder import RunFolder
from deep.training.rounds import Progress, Run
from deep.training.schedule import Schedule

CHECKPOINT_SECONDS = 10
CHECKPOINT_SHARE = 0.02  # Of the time, at most: a large replay buffer is written less often.


class InexactResume(UserWarning):
    """The resumed run is sound, but it is not bit for bit the run that was never stopped."""


@contextmanager
def recording(run: Run, schedule: Schedule, progress: bool = False) -> Iterator[Callable[[Progress], None]]:
    """Restore `run` if the schedule resumes one, and yield the function to call with each of its reports."""
    with ExitStack() as stack:
        recorder = _Recorder(run, schedule)
        if schedule.folder is not None:
            stack.enter_context(schedule.folder.locked())
            recorder.keep_in(schedule.folder, stack)
        else:
            recorder.begin()
        if progress:
            recorder.show_progress(stack)
        yield recorder.record


class _Recorder:
    def __init__(self, run: Run, schedule: Schedule) -> None:
        self.run, self.agent, self.schedule = run, run.agent, schedule
        self.log: MetricsLog | None = None
        self.show: Callable[[Row], None] = lambda row: None
        self.check: Callable[[], Row] | None = None
        if schedule.check_every:
            from deep.checking.agent_check import curve_points

            self.check = curve_points(self.agent)
        self.last_step = 0
        self.started = self.next_checkpoint = time.monotonic()

    def begin(self) -> None:
        if self.check:
            self.agent.history.append({"steps": 0, "updates": 0, **self.check()})

    def keep_in(self, folder: RunFolder, stack: ExitStack) -> None:
        self.description, self.generators = self.agent.description(), global_state()
        self.description.planned_steps, self.description.resumable = self.schedule.steps, True
        self.description.check_every = self.schedule.check_every
        self.description.checkpoint_every = self.schedule.checkpoint_every
        self.description.inexact = self.run.inexact
        if self.schedule.resumes is None:
            if not self.schedule.overwrite:
                folder.require_unused()  # Again, now that no other process can change the answer.
            self.begin()
        else:
            self._restore(folder)
            if self.agent.steps >= self.schedule.steps and (folder.path / CURVE).exists():
                return
        self._checkpoint(folder)
        self.log = stack.enter_context(folder.logging(self.description, self.agent.task, self.agent.history))

    def show_progress(self, stack: ExitStack) -> None:
        from mdp_lab.reporting.progress import progress_bar

        bar, name = stack.enter_context(progress_bar()), self.agent.name
        task = bar.add_task(
            name, total=self.schedule.steps, completed=min(self.agent.steps, self.schedule.steps)
        )

        def show(row: Row) -> None:
            label = f"{name}, return {row['return']:<8.4g}" if "return" in row else None
            bar.update(task, completed=min(row["steps"], self.schedule.steps), description=label)

        self.show = show

    def record(self, progress: Progress) -> None:
        row: Row = {"steps": progress.steps, "updates": progress.updates, "episodes": len(progress.episodes)}
        if progress.episodes:
            row["return"] = fmean(episode.reward for episode in progress.episodes)
            row["length"] = fmean(episode.length for episode in progress.episodes)
        row |= {name: float(value) for name, value in progress.metrics.items() if math.isfinite(value)}
        if self.check and self._is_due(self.schedule.check_every):
            row |= self.check()
        self.agent.history.append(row)
        if self.schedule.folder is not None and self.log is not None:
            self.log.write(row)
            is_late = self.schedule.checkpoint_every is None and time.monotonic() >= self.next_checkpoint
            if is_late or self._is_due(self.schedule.checkpoint_every):
                self._checkpoint(self.schedule.folder)
        self.show(row)
        self.last_step = progress.steps

    def _is_due(self, every: int | None) -> bool:
        """Whether a multiple of `every` has just gone by, or training has ended."""
        steps = self.agent.steps
        return steps >= self.schedule.steps or (
            every is not None and steps // every > self.last_step // every
        )

    def _checkpoint(self, folder: RunFolder) -> None:
        began, state = time.monotonic(), self.run.state_dict()
        agent = state.pop("agent")  # It has a section of its own, so that loading it reads nothing else.
        # A global generator belongs to the run only if something in the run draws from it.
        used = {name: now for name, now in global_state().items() if now != self.generators[name]}
        self.description.steps = self.agent.steps
        self.description.seconds = round(began - self.started, 3)
        folder.write(self.description, agent, self.agent.history, {"parts": state, "generators": used})
        spent = time.monotonic() - began
        self.next_checkpoint = began + max(CHECKPOINT_SECONDS, spent / CHECKPOINT_SHARE)

    def _restore(self, folder: RunFolder) -> None:
        saved, state = folder.read("agent", "history", "training")
        if conflicts := saved.conflicts(self.description):
            raise ValueError(f"cannot resume {folder.path}: {'; '.join(conflicts)}")
        with folder.fitting():
            self.run.load_state_dict({"agent": state["agent"], **state["training"]["parts"]})
            set_global_state(state["training"]["generators"])
            self.agent.history[:] = state["history"]
        self.last_step, self.description.resumed = self.agent.steps, saved.resumed
        self.started -= saved.seconds or 0
        if self.agent.steps < self.schedule.steps:
            inexact = "; ".join(filter(None, [self.run.inexact, *saved.drift(self.description)])) or None
            self.description.resumed.append(Resumption(self.agent.steps, inexact))
            if inexact:
                message = (
                    f"from step {self.agent.steps:,} on, this run is not bit-identical to an unbroken one"
                )
                warnings.warn(f"{message}: {inexact}", InexactResume, stacklevel=6)
