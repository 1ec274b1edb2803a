"""Play episodes, save states on the way, and play on from them: a reference where there is no table."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from deep.checking.readout import Mode, Readout
from mdp_lab.arrays import Floats
from mdp_lab.envs.gym_internals import lift_time_limit
from mdp_lab.envs.keepers import reseed
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.rewinding import Mark, Rewinder

TAIL = 1e-3  # A rollout stops once the discount falls below this.
LONGEST = 20_000  # Steps of one episode or rollout.


class NoReference(ValueError):
    """Monte Carlo cannot give this figure."""


@dataclass
class Visit:
    """A step of an episode, and the way back to it."""

    mark: Mark
    observation: Any
    action: Any


@dataclass
class Played:
    """An episode up to its time limit. `visit` is one of its steps, drawn in proportion to gamma^t."""

    reward: float = 0.0
    weight: float = 0.0
    cut: bool = False
    visit: Visit | None = None
    actions: list[Any] = field(default_factory=list)


class Rollouts:
    """Environments of the check's own, stepped together so that the networks see batches."""

    def __init__(self, readout: Readout, envs: Sequence[gym.Env[Any, Any]], rng: np.random.Generator) -> None:
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise ValueError(
                "a check needs its own environments: the function must make a new one at each call"
            )
        self.readout, self.envs, self.rng = readout, envs, rng
        # Values have no time limit, so the check keeps the clock itself.
        self.limit = min(filter(None, map(lift_time_limit, envs)), default=None)
        self.rewinder = Rewinder(envs)
        gamma = readout.gamma
        self.horizon = math.inf if gamma == 1 else 1 if gamma == 0 else math.ceil(math.log(TAIL, gamma))
        # For each batch of returns, the mean discount at which the environment cut them off by itself.
        self.guessed: list[float] = []

    def episodes(self, mode: Mode) -> list[Played]:
        """One in each environment."""
        seeds, observations = self._reset()
        played = [Played() for _ in self.envs]
        running = list(range(len(self.envs)))
        for step in range(min(self.limit or LONGEST, LONGEST)):
            actions, _ = self.readout.act([observations[lane] for lane in running], mode)
            still, discount = [], self.readout.gamma**step
            for lane, action in zip(running, actions, strict=True):
                env, episode = self.envs[lane], played[lane]
                episode.weight += discount
                if mode == "sample" and self.rng.random() * episode.weight <= discount:
                    observation = copy.deepcopy(observations[lane])
                    mark = self.rewinder.mark(lane, seeds[lane], episode.actions, observation)
                    episode.visit = Visit(mark, observation, action)
                episode.actions.append(action)
                observations[lane], reward, terminated, truncated, _ = env.step(action)
                episode.reward += self._checked(reward, step)
                episode.cut = not terminated
                if not (terminated or truncated):
                    still.append(lane)
            if not (running := still):
                break
        return played

    def from_start(self) -> Floats:
        """The discounted return of a new episode in each environment, past any time limit's wrapper."""
        observations = self._reset()[1]
        return self._returns(observations, self.readout.act(observations, "sample")[0], "sample")

    def from_visits(self, visits: Sequence[Visit]) -> Floats:
        """One return from each visit. A Q critic's rollout repeats the visit's action."""
        try:
            if self.rewinder.unreached:
                raise NoReference(self.rewinder.unreached)
            for lane, visit in enumerate(visits):
                self.rewinder.go_back(lane, visit.mark)
                reseed(self.envs[lane], self.rng)
        except Unsaveable as error:
            raise NoReference(str(error)) from None
        observations = [visit.observation for visit in visits]
        actions = [visit.action for visit in visits]
        if not self.readout.is_q:
            actions = self.readout.act(observations, "follow")[0]
        return self._returns(observations, actions, "follow")

    def _reset(self) -> tuple[list[int], list[Any]]:
        seeds = self.rng.integers(2**31, size=len(self.envs)).tolist()
        return seeds, [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=True)]

    def _returns(self, observations: list[Any], actions: Sequence[Any], mode: Mode) -> Floats:
        returns, running, discount = np.zeros(len(self.envs)), list(range(len(self.envs))), 1.0
        self.guessed.append(0.0)
        for step in range(int(min(self.horizon, LONGEST))):
            still, observations, cut = [], [], []
            for lane, action in zip(running, actions, strict=True):
                observation, reward, terminated, truncated, _ = self.envs[lane].step(action)
                returns[lane] += discount * self._checked(reward, step)
                if not terminated:
                    still.append(lane)
                    observations.append(observation)
                    cut.append(bool(truncated))
            if not still:
                return returns
            discount *= self.readout.gamma
            actions, bonus = self.readout.act(observations, mode)
            returns[still] += discount * bonus
            if any(cut):  # Such an environment cannot go on, so only the critic can say what was to come.
                self.guessed[-1] += discount * sum(cut) / len(self.envs)
                estimates = self.readout.estimate(observations, actions)
                returns[still] += 0 if estimates is None else discount * estimates * cut
                still, actions = (
                    [x for x, gone in zip(xs, cut, strict=True) if not gone] for xs in (still, actions)
                )
            running = still
        if self.horizon > LONGEST:
            raise NoReference(
                f"a rollout was still going after {LONGEST:,} steps, at gamma {self.readout.gamma:g}"
            )
        return returns

    def _checked(self, reward: Any, step: int) -> float:
        if not math.isfinite(number := float(reward)):
            raise ValueError(
                f"{self.envs[0].unwrapped} gave the reward {reward} at step {step + 1} of a check"
            )
        return number
