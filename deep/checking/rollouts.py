"""Play a policy in many environments at once: the samples behind a check that has no table."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from deep.checking.lane_masks import MaskedLane
from deep.checking.readout import Mode, NoReference, Readout
from deep.envs.fresh_starts import FreshStarts
from deep.envs.masking import Masking
from deep.envs.tasks import Env
from mdp_lab.envs.gym_internals import lift_time_limit
from mdp_lab.envs.rewinding import Rewinder

TAIL = 1e-3  # A rollout stops once the discount falls below this.
LONGEST = 20_000  # Steps of one episode or rollout.
LANE_STEPS = 512  # What each environment plays for one purpose, unless its episodes are very short.
PATIENCE = 8  # How many times as much it plays if the figure rests on a few rare episodes.

Result = TypeVar("Result")
# One environment's work. It yields an observation and a mode, and is sent an action and its bonus.
Script: TypeAlias = Generator[tuple[Any, Mode], tuple[Any, float], Result]
Watcher: TypeAlias = Callable[[int, Any, Any], None]  # Sees (step, observation, action) before each step.


@dataclass
class Trace:
    """The steps that were played. Unless it `terminated`, the future after them is missing."""

    rewards: list[float] = field(default_factory=list)
    bonuses: list[float] = field(default_factory=list)
    terminated: bool = False
    guess: float | None = None  # The critic's word for that future, if the environment truncated by itself.


class Rollouts:
    """Environments of the check's own, called lanes. They step together, so that the networks see batches.

    Copies may differ, so episodes in one lane need not be independent. Intervals count whole lanes.
    """

    def __init__(
        self, readout: Readout, envs: Sequence[Env], rng: np.random.Generator, masking: Masking, lifts: bool
    ) -> None:
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise ValueError(
                "a check needs its own environments: the function must make a new one at each call"
            )
        self.masked = [MaskedLane(env, masking) for env in envs] if masking else []
        self.envs: Sequence[Env] = self.masked or envs
        self.readout, self.rng, self.steps = readout, rng, 0
        # Values have no time limit, so the check keeps the clock itself.
        self.limit = min(filter(None, map(lift_time_limit, envs)), default=None) if lifts else None
        self.rewinder = Rewinder(self.envs)
        self.starts = FreshStarts(self.envs, rng.spawn(1)[0])
        self.episode_steps = min(self.limit or LONGEST, LONGEST)
        gamma = readout.gamma
        self.fades = math.inf if gamma == 1 else 1 if gamma == 0 else math.ceil(math.log(TAIL, gamma))
        self.horizon = int(min(self.fades, LONGEST))

    def seed(self) -> int:
        return int(self.rng.integers(2**31))

    def play(
        self,
        env: Env,
        observation: Any,
        mode: Mode,
        steps: int,
        first_action: Any = None,
        watch: Watcher | None = None,
    ) -> Script[Trace]:
        """Go on from `observation` for at most `steps`."""
        trace = Trace()
        action, bonus = (yield observation, mode) if first_action is None else (first_action, 0.0)
        for step in range(steps):
            if watch is not None:
                watch(step, observation, action)
            observation, reward, terminated, truncated, _ = env.step(action)
            if not math.isfinite(number := float(reward)):
                raise ValueError(f"{env.unwrapped} gave the reward {reward} at step {step + 1} of a check")
            trace.rewards.append(number)
            trace.bonuses.append(bonus)
            if terminated:
                trace.terminated = True
                break
            action, bonus = yield observation, mode
            if truncated:
                estimate = self.readout.estimate([observation], [action])
                trace.guess = bonus + (0.0 if estimate is None else float(estimate[0]))
                break
        self.steps += len(trace.rewards)
        return trace

    def targets(self, trace: Trace) -> list[float]:
        """The return from each step, as the critic counts it: bonuses start with the step after."""
        gamma, most = self.readout.gamma, self.readout.reward_limit
        returns, future = [], trace.guess or 0.0
        for reward, bonus in zip(reversed(trace.rewards), reversed(trace.bonuses), strict=True):
            returns.append(min(max(reward, -most), most) + gamma * future)
            future = returns[-1] + bonus
        return returns[::-1]

    def is_faded(self, trace: Trace) -> bool:
        """Whether it was stopped with a negligible future left. Raises `NoReference` if more was left."""
        is_stopped = not trace.terminated and trace.guess is None
        if is_stopped and self.fades > LONGEST:
            gamma = self.readout.gamma
            raise NoReference(f"a rollout was still going after {LONGEST:,} steps, at gamma {gamma:g}")
        return is_stopped

    def together(self, scripts: Sequence[Script[Result]]) -> list[Result]:
        """Run one script in each lane."""
        results: dict[int, Result] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(scripts)))
        while answers:
            asked: dict[Mode, dict[int, Any]] = {}
            for lane, answer in answers.items():
                try:
                    observation, mode = scripts[lane].send(answer)
                    asked.setdefault(mode, {})[lane] = observation
                except StopIteration as stop:
                    results[lane] = stop.value
            answers = {}
            for mode, observations in asked.items():
                legal = np.array([self.masked[lane].legal for lane in observations]) if self.masked else None
                actions, bonuses = self.readout.act(list(observations.values()), mode, legal)
                answers.update(zip(observations, zip(actions, bonuses.tolist(), strict=True), strict=True))
        return [results[lane] for lane in range(len(scripts))]

    def repeat(
        self,
        script: Callable[[Env], Script[Result]],
        times: int,
        effort: float,
        is_settled: Callable[[list[list[Result]]], bool] = lambda _: True,
    ) -> list[list[Result]]:
        """Results [lane][n]: `times` in each lane, or LANE_STEPS' worth, times `effort`; more until settled.

        It never stops early because the results agree, as they also do before a rare reward has been seen.
        """

        def several(env: Env, count: int) -> Script[list[Result]]:
            found = []
            for _ in range(count):
                found.append((yield from script(env)))
            return found

        results: list[list[Result]] = [[] for _ in self.envs]
        before, count = self.steps, 1
        while True:
            played = self.together([several(env, count) for env in self.envs])
            results = [old + new for old, new in zip(results, played, strict=True)]
            done = len(results[0])
            spent = max(done / times, (self.steps - before) / (LANE_STEPS * len(self.envs))) / effort
            if spent < 0.9:
                count = min(math.ceil(done / spent) - done, 16 * done)
            elif spent > 0.7 * PATIENCE or is_settled(results):
                return results
            else:
                count = done
