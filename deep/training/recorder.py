"""The body of the training loop: metrics, checks, evaluations, checkpoints and the progress bar."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING

import msgspec

from deep.envs.global_generators import borrowed, global_state, set_global_state
from deep.evaluation.evaluator import EPISODES, evaluation_task
from deep.runs.description import Resumption
from deep.runs.metrics import CURVE, MetricsLog, Row
from deep.runs.run_folder import RunFolder
from deep.training.best_keeper import SCORE, BestKeeper, evaluation
from deep.training.rounds import Progress, Run
from deep.training.schedule import Schedule

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

CHECKPOINT_SECONDS = 10
CHECKPOINT_SHARE = 0.02  # Of the time, at most: a large replay buffer is written less often.


class InexactResume(UserWarning):
    """The resumed run is sound, but it is not bit for bit the run that was never stopped."""


def train_and_record(
    run: Run, schedule: Schedule, progress: "bool | Bars" = False, init: str | None = None
) -> None:
    """Restore `run` if the schedule resumes one, and train it to its last step or its goal."""
    with ExitStack() as stack:
        recorder = _Recorder(run, schedule, init)
        if schedule.folder is not None:
            stack.enter_context(schedule.folder.locked())
            recorder.keep_in(schedule.folder, stack)
        else:
            recorder.begin()
        if progress:
            recorder.show_progress(stack, None if progress is True else progress)
        reports = run.advance(schedule.steps, every=schedule.report_every)
        while not recorder.is_over:
            recorder.record(next(reports))


class _Recorder:
    def __init__(self, run: Run, schedule: Schedule, init: str | None) -> None:
        self.run, self.agent, self.schedule, self.stops = run, run.agent, schedule, schedule.stops
        self.init = schedule.resumes.init if schedule.resumes else init
        self.log: MetricsLog | None = None
        self.show: Callable[[Row], None] = lambda row: None
        self.check: Callable[[], Row] | None = None
        if self.stops.check_every:
            from deep.checking.agent_check import curve_points

            self.check = curve_points(self.agent, schedule.kept)
        self.eval_name = None
        if self.stops.eval_every:
            with borrowed(0):  # An environment that cannot serve is refused before any training.
                task = evaluation_task(self.agent, schedule.eval_env)
                try:
                    task.make().close()
                except ValueError as error:
                    raise ValueError(f"eval_every needs a single environment as eval_env: {error}") from error
            self.eval_name = None if schedule.eval_env is None else task.name
        self.last_step = 0
        self.started = self.next_checkpoint = time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.agent.steps >= self.schedule.steps or any(map(self._meets_goal, self.agent.history[-1:]))

    def begin(self) -> None:
        """A trained agent is evaluated before it learns more, since it may never be as good again."""
        first = (self.check() if self.check else {}) | (self._evaluation() if self.init else {})
        if first:
            self.agent.history.append({"steps": 0, "updates": 0, **first})

    def keep_in(self, folder: RunFolder, stack: ExitStack) -> None:
        self.description = msgspec.structs.replace(self.agent.description(), **asdict(self.stops))
        self.description.init, self.description.eval_env = self.init, self.eval_name
        self.generators = global_state()
        self.description.planned_steps, self.description.resumable = self.schedule.steps, True
        self.description.inexact = self.run.inexact
        if self.schedule.resumes is None:
            if not self.schedule.overwrite:
                folder.require_unused()  # Again, now that no other process can change the answer.
            self.begin()
        else:
            self._restore(folder)
            if self.is_over and (folder.path / CURVE).exists():
                return
        self.best = BestKeeper(folder, is_resumed=self.schedule.resumes is not None)
        if self.agent.history:
            self.best.offer(self.agent, self.description)
        self._checkpoint(folder)
        self.log = stack.enter_context(folder.logging(self.description, self.agent.task, self.agent.history))

    def show_progress(self, stack: ExitStack, shared: "Bars | None") -> None:
        from mdp_lab.reporting.progress import progress_bar

        bar = shared or stack.enter_context(progress_bar())
        name = f"seed {self.agent.seed}" if shared else self.agent.name
        task = bar.add_task(
            name, total=self.schedule.steps, completed=min(self.agent.steps, self.schedule.steps)
        )
        if shared:
            stack.callback(bar.remove_task, task)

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
        if self.agent.config.has_schedule:
            optimisers = self.run.learner.optimisers
            row["lr"] = float(optimisers[min(optimisers)].lr)  # The actor's, if it learns.
        if self._is_due(self.stops.eval_every):
            row |= self._evaluation()
        if self.check and (self._meets_goal(row) or self._is_due(self.stops.check_every)):
            row |= self.check()
        self.agent.history.append(row)
        if self.schedule.folder is not None and self.log is not None:
            self.log.write(row)
            self.best.offer(self.agent, self.description)
            is_late = self.stops.checkpoint_every is None and time.monotonic() >= self.next_checkpoint
            if is_late or self.is_over or self._is_due(self.stops.checkpoint_every):
                self._checkpoint(self.schedule.folder)
        self.show(row)
        self.last_step = progress.steps

    def _evaluation(self) -> Row:
        episodes = self.stops.eval_episodes or EPISODES
        return evaluation(self.agent, self.schedule.eval_env, episodes) if self.stops.eval_every else {}

    def _meets_goal(self, row: Row) -> bool:
        return self.stops.goal is not None and row.get(SCORE, -math.inf) >= self.stops.goal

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
        if not self.is_over:
            inexact = "; ".join(filter(None, [self.run.inexact, *saved.drift(self.description)])) or None
            self.description.resumed.append(Resumption(self.agent.steps, inexact))
            if inexact:
                message = (
                    f"from step {self.agent.steps:,} on, this run is not bit-identical to an unbroken one"
                )
                warnings.warn(f"{message}: {inexact}", InexactResume, stacklevel=5)
