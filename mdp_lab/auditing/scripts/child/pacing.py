"""Decide which backward passes to read, when to move the weights, and when enough has been seen.

The weights are held still, so that every ratio is 1 and a state has one value. Then they get one random kick,
which parts a network from its old copies, and shows the clip and the entropy bonus.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mdp_lab.auditing.scripts.child.network_taps import Tap
from mdp_lab.auditing.scripts.child.probe_env import Stage
from mdp_lab.auditing.scripts.record import Gradient, is_q, is_value

ROLLOUTS, STEPS = 3, 300  # Before the kick: a rollout that ends on each kind of step, and many episodes.
ROWS_AFTER, STEPS_AFTER = 400, 120
Q_STEPS, Q_ROWS, Q_PASSES = 120, 1200, (12, 400)
TRIAL_PASSES = 4


class Pace:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.learns_q = False
        self.policies: set[str] = set()
        self.kicks = self.steps = 0
        self._fresh = self._rollouts = self._passes = 0
        self._kicked_at: list[int] = []
        self._reuses_rollouts = False
        self._rows: Counter[str] = Counter()  # Read for each network in this rollout.
        self._rows_after: Counter[str] = Counter()  # And since the first kick.
        spaces = stage.known_spaces()
        self._wait = 2 * (spaces.time_limit or 0) + 50 if stage.at_limit and spaces else 0

    def wants(self, taps: Sequence[Tap]) -> bool:
        """Called once for each backward pass, with the outputs that it may reach."""
        if (steps := self.stage.steps) > self.steps:
            if not self._rollouts:
                self.stage.mark_rollout()
            self._fresh, self.steps, self._rollouts = steps - self.steps, steps, self._rollouts + 1
            self._rows.clear()
        if self.learns_q:
            return self.steps >= Q_STEPS + self._wait or self._passes < TRIAL_PASSES
        nets = {tap.call.net for tap in taps}
        if self.kicks or any(self._rows[net] < self._fresh for net in nets):
            return True
        self._reuses_rollouts |= bool(nets & self.policies)
        return False

    def count(self, reached: Sequence[tuple[Tap, Gradient]]) -> None:
        self._passes += 1
        for tap, gradient in reached:
            self.learns_q |= is_q(tap.call, gradient)
            self._rows[tap.call.net] += len(gradient.slope)
            self._rows_after[tap.call.net] += len(gradient.slope) * bool(self.kicks)
            if not is_value(gradient) and np.any(gradient.slope):
                self.policies.add(tap.call.net)

    def take_kick(self) -> bool:
        """Whether the weights are to be kicked now."""
        probes = self.stage.active_probes
        rollouts = ROLLOUTS - (probes >= ROLLOUTS)
        is_read = all(self._rows[net] >= self._fresh for net in self.policies)
        if self.learns_q:
            is_due = not self.kicks
        elif self.kicks:  # One short rollout has too few rows to show a clip.
            is_due = is_read and self._reuses_rollouts and self.steps > self._kicked_at[-1]
        else:  # Rows that are masked or dropped are never read, so a rollout may never be complete.
            is_long = self._rollouts >= rollouts and self.steps >= STEPS + self._wait * probes
            is_due = is_long and (is_read or self._rollouts > rollouts + 1)
        if is_due:
            self.kicks += 1
            self._kicked_at.append(self.steps)
        return is_due

    @property
    def is_enough(self) -> bool:
        if not self.kicks:
            return False
        if self.learns_q:
            has_rows = max(self._rows_after.values(), default=0) >= Q_ROWS + 8 * self._wait
            return self._passes >= Q_PASSES[1] or (self._passes >= Q_PASSES[0] and has_rows)
        rows = min((self._rows_after[net] for net in self.policies), default=0)
        return rows >= ROWS_AFTER or self.steps >= self._kicked_at[0] + max(STEPS_AFTER, self._fresh + 1)
