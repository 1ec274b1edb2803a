"""What really happened in the probes."""

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.scripts.record import Emitted, Record, Rewrapped, Spaces


class Timeline:
    """Every observation has a number, in order within each probe, and so has the step that was taken from it.

    Step i leads to observation i + 1. The last entry stands for no observation, so that -1 can be looked up.
    """

    def __init__(self, record: Record) -> None:
        self.spaces = record.all(Spaces)[0]
        events = sorted(record.all(Emitted), key=lambda event: (event.probe, event.time))
        nothing = Emitted(0, -1, np.full_like(events[0].observation, np.nan))
        events = [event for event in events if event.observation.shape == nothing.observation.shape] + [
            nothing
        ]
        following = [*events[1:], nothing]
        self.size = len(events)
        self.times = np.array([event.time for event in events])
        self.probes = np.array([event.probe for event in events])
        self.observations = np.array([event.observation for event in events])
        self.is_first = np.array([event.action is None for event in events])
        self.has_step = np.roll(~self.is_first, -1)
        self.taken_at = np.where(self.has_step, np.roll(self.times, -1), np.iinfo(np.int64).max)
        self.terminated = np.array([event.terminated for event in following])
        self.truncated = np.array([event.truncated for event in following])
        self.ended = self.terminated | self.truncated
        self.is_final = np.roll(self.ended, 1)
        # The script reset the environment here of its own accord, or stopped.
        self.abandoned = self.has_step & ~self.ended & ~np.roll(self.has_step, -1)
        width = 1 if self.is_discrete else self.spaces.action_size
        self.actions = np.full((self.size, width), np.nan)
        for step in np.flatnonzero(self.has_step):
            self.actions[step].flat = following[step].action
        self.rewards = raw = np.array([event.reward for event in following])
        wrapped = record.all(Rewrapped)
        for is_vector in (False, True):  # The order in which wrappers act.
            changed = {k: v for w in wrapped if w.is_vector == is_vector for k, v in w.rewards.items()}
            self.rewards = np.array([changed.get(reward, reward) for reward in self.rewards.tolist()])
        # A script's buffer may keep the rewards from before a wrapper, or only their signs.
        self.rewardings = [self.rewards, *[raw] * bool(wrapped), np.sign(raw)]
        self.is_rewrapped = bool(wrapped)
        numbers = np.arange(self.size)
        self.episodes = np.cumsum(self.is_first)
        self.ages = numbers - np.maximum.accumulate(np.where(self.is_first, numbers, 0))
        self.steps = np.flatnonzero(self.has_step)

    @property
    def is_discrete(self) -> bool:
        return self.spaces.low is None

    def later(self, steps: Ints, by: int) -> Ints:
        """The step `by` after each of these in its probe, across resets, or -1."""
        places = np.searchsorted(self.steps, steps) + by
        found = self.steps[places.clip(0, len(self.steps) - 1)]
        is_there = (places >= 0) & (places < len(self.steps)) & (self.probes[found] == self.probes[steps])
        return np.where(is_there & (steps >= 0), found, -1)

    def normalised(self, actions: Floats) -> Floats:
        """With the bounds at -1 and 1, where there are bounds."""
        low, high = self.spaces.low, self.spaces.high
        if low is None or high is None or not np.isfinite(high - low).all():
            return actions
        return np.asarray((2 * actions - low - high) / np.maximum(high - low, 1e-30))

    def describe(self, step: int) -> dict[str, object]:
        place = f"step {self.ages[step]} of an episode, in environment {self.probes[step]}"
        if not self.has_step[step]:
            return {"at": f"the last observation, after {place}"}
        flags = {"terminated": self.terminated[step], "truncated": self.truncated[step]}
        return {"at": place, "reward": self.rewards[step], **flags}
