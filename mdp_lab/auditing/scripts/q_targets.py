"""Judge the targets of a script that learns Q: DQN and its kin, DDPG, TD3 or SAC."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.scripts.dossier import Dossier, number
from mdp_lab.auditing.scripts.judgement import (
    Grid,
    Recovered,
    compare_settings,
    judge,
    show,
    snapped,
    with_fault,
)
from mdp_lab.auditing.scripts.next_values import Lookup, Rule, rules
from mdp_lab.auditing.scripts.regression import Fit, allowance, solve
from mdp_lab.auditing.scripts.row_faults import accuse_shift
from mdp_lab.auditing.scripts.updates_seen import Output, Training

LONGEST_WINDOW = 10
TRUTH = Explanation("targets")


class Relation(NamedTuple):
    """What the targets obey on steps far from an episode's end. The weights are of `Regressions.features`."""

    rule: Rule
    n: int
    fit: Fit
    rows: Ints
    offset: int  # From a step to the observation that it bootstraps from: n, if all is well.
    shift: int  # Of the rewards.


class Regressions:
    """The rows on which one critic was regressed."""

    def __init__(self, training: Training, outputs: Sequence[Output], is_normalised: bool) -> None:
        self.training, self.timeline = training, training.timeline
        self.lookup = Lookup(training, outputs, is_normalised)
        self.targets = np.concatenate([output.targets()[0] for output in outputs])
        rows = np.concatenate([output.rows for output in outputs])
        self.steps = np.where(self.timeline.has_step[rows], rows, -1)
        self.times = np.concatenate([np.full(len(output.rows), output.backward.time) for output in outputs])
        self.greedy = np.concatenate([output.call.outputs.argmax(1) for output in outputs])
        self.rewards = self.timeline.rewards

    def judge(self, dossier: Dossier) -> float | None:
        """Return the temperature in the targets, if they could be read."""
        for self.rewards in self.timeline.rewardings:  # noqa: B020
            if relation := next(self._relations(), None):
                break
        else:
            dossier.doubt("The Q targets match no known target of the probe's rewards.")
            return None
        rule, n, weight = relation.rule, relation.n, relation.fit.typical(0)
        gamma = snapped(abs(weight) ** (1 / n))
        soft = [-relation.fit.typical(1 + k) / weight if gamma > 1e-3 else 0.0 for k in range(2)]
        temperature = soft[0] if abs(soft[0]) > 2e-4 else 0.0
        recovered = self._recovered(relation, gamma, temperature)
        row = self.timeline.describe(self.steps[relation.rows[0]])
        entropy = f", less {number(temperature)} x the log probability" * bool(temperature)
        dossier.found.append(f"Q targets: {recovered.grid.estimator}; the next value is {rule.text}{entropy}")
        flaws = {
            f"The next value has weight {weight:.4g}.": not 1e-3 < weight <= 1 + 1e-4,
            f"The reward has weight {relation.fit.typical(4):.4g}.": relation.fit.typical(4) < 1e-6,
            "The target bootstraps from the step's own state, and not from the next.": relation.offset == 0,
            "The rewards of a window are not discounted as its last value is.": n > 1
            and abs(relation.fit.typical(5) / relation.fit.typical(4) - gamma) > 1e-3,
        }
        if flaw := " ".join(text for text, is_so in flaws.items() if is_so):
            gamma = max(self.training.declared.gammas - {1}, default=min(gamma, 1))
            grid = replace(recovered.grid, gamma=gamma, rewards=self.rewards[recovered.grid.steps])
            recovered = replace(recovered, grid=grid)
            once = with_fault("targets", "bootstrap-discounted-once")
            name = once.names[0] if n > 1 and recovered.agreement(once).mean() > 0.5 else "unknown"
            show(dossier, name, recovered, TRUTH, ~recovered.agreement(TRUTH), flaw)
            return None
        if relation.shift:
            accuse_shift(dossier, self.timeline, self.steps[relation.rows], relation.shift)
            return temperature
        self._judge_rule(dossier, relation, row, gamma)
        if temperature < 0:
            dossier.accuse("entropy-subtracted", row, "temperature in the target", -temperature, temperature)
        if temperature and not self.timeline.is_discrete and abs(soft[1] / temperature - 1) > 0.02:
            dossier.accuse(
                "squashing-missing",
                row,
                "weight of the squashing term in the target",
                temperature,
                round(soft[1], 4),
            )
        judge(dossier, recovered, recovered.explain("targets"))
        compare_settings(dossier, recovered, "targets", self.training.declared)
        dossier.covered.append(f"{len(recovered.actual)} Q targets")
        return temperature

    def _taken(self, observations: Ints) -> Floats:
        """The step's action, the one taken at `observations`, and the greedy one at the step's own state."""
        actions = self.timeline.actions
        return np.hstack([actions[self.steps], actions[observations], self.greedy[:, None] + 0 * actions[:1]])

    def _relations(self) -> Iterator[Relation]:
        timeline, steps = self.timeline, self.steps
        shapes = [(n, n, 0) for n in range(1, LONGEST_WINDOW + 1)] + [(1, 0, 0), (1, 1, -1), (1, 1, 1)]
        for n, offset, shift in shapes:
            around = np.array([timeline.later(steps, k) for k in range(-1, n + 1)])
            is_cut = timeline.ended[around] | timeline.abandoned[around]
            is_cut[1:-1] |= timeline.taken_at[around[1:-1]] > self.times
            is_plain = np.isfinite(self.targets) & ~is_cut[0 if n == 1 else 1 :].any(0)
            if is_plain.sum() < 20:
                continue
            wanted = np.where(is_plain, steps + offset, -1)
            read, rewards = self.lookup.reader(wanted), self.rewards[around[1 + shift : 1 + shift + n]]
            keys = [key for key in self.lookup.widths if np.isfinite(read(key)[is_plain, 0]).mean() > 0.95]
            for is_soft in (False, True):
                for rule in rules(keys[:8], timeline.is_discrete):
                    terms = rule.terms(read, self._taken(wanted))
                    if is_soft and len(terms) == 1:
                        continue
                    terms = [*(terms if is_soft else terms[:1]), *np.zeros((2, len(steps)))][:3]
                    features = [*terms, np.ones(len(steps)), *rewards]
                    rows = np.flatnonzero(is_plain & np.isfinite(sum(features)))
                    for groups in (None, self.times[rows]) if len(rows) else ():
                        fit = solve(self.targets[rows], [feature[rows] for feature in features], groups)
                        if fit.is_exact:
                            yield Relation(rule, n, fit, rows, offset, shift)

    def _recovered(self, relation: Relation, gamma: float, temperature: float) -> Recovered:
        """Each row as a column of its own: the step before, its window, and the step after."""
        timeline, n, fit = self.timeline, relation.n, relation.fit
        steps = np.array([timeline.later(self.steps, k) for k in range(-1, n + 1)])
        weights = np.full((len(self.steps), fit.weights.shape[1]), np.nan)
        if np.ptp(fit.weights[:, 4]) == 0:
            weights[:] = fit.weights[0]
        for time, index in zip(*np.unique(self.times[relation.rows], return_index=True), strict=True):
            weights[self.times == time] = fit.weights[index] if fit.spare[index] > 1 else np.nan
        discount = max(abs(fit.typical(0)), 1e-3)
        # A constant is a shift of the rewards, or part of a log density. Terminated steps tell which.
        span = sum(gamma**k for k in range(n))
        shift = weights[:, 3] / span
        if temperature:
            rest = (self.targets - weights[:, 4] * self.rewards[self.steps])[timeline.terminated[self.steps]]
            rest = rest[np.isfinite(rest)]
            shift = np.full_like(shift, rest.mean() if len(rest) > 3 and np.ptp(rest) < 1e-4 else 0)
        is_blurred = np.zeros(len(self.steps), bool)

        def values_at(observations: Ints) -> Floats:
            terms = relation.rule.terms(self.lookup.reader(observations), self._taken(observations))
            value = terms[0] + (weights[:, 3] - shift * span) / discount
            if temperature:
                value += sum(weights[:, 1 + k] * term for k, term in enumerate(terms[1:])) / discount
                is_blurred[np.isfinite(terms[0]) & np.isnan(value)] = True
            return np.asarray(value)

        next_values = np.array([values_at(np.where(row < 0, -1, row + 1)) for row in steps])
        values = np.array([values_at(row) for row in steps])
        grid = Grid(
            timeline, steps, self.rewards[steps] * weights[:, 4] + shift, values, next_values, gamma, n=n
        )
        window = steps[1 : n + 1]
        is_whole = ((timeline.taken_at[window] < self.times) & ~timeline.abandoned[window]).all(0)
        kept = (
            np.isfinite(self.targets + weights[:, 0])
            & is_whole
            & ~is_blurred
            & ~timeline.is_final[self.steps]
        )
        if not self.training.matcher.is_exact:
            is_missed = np.array(
                [any((rows < 0).any() for rows, _ in s.values()) for s in self.lookup.sources]
            )
            is_missed = np.repeat(is_missed, [len(output.rows) for output in self.lookup.outputs])
            kept &= ~(is_missed & np.isnan(next_values[1 : n + 1]).all(0))
        columns = np.flatnonzero(kept)
        places = np.ones_like(columns), columns
        recovered = Recovered("target", grid, places, self.targets[kept], allowance(self.targets[kept]))
        # A buffer may cut a window short, as at the end of a batch of steps. That is still a sound target.
        is_right = recovered.agreement(TRUTH)
        shorter = [replace(recovered, grid=replace(grid, n=m)).agreement(TRUTH) for m in range(1, n)]
        return recovered.only(is_right | ~np.any([np.zeros_like(is_right), *shorter], axis=0))

    def _judge_rule(self, dossier: Dossier, relation: Relation, row: dict[str, object], gamma: float) -> None:
        rule, timeline, rows = relation.rule, self.timeline, relation.rows
        wanted = np.where(self.steps < 0, -1, self.steps + relation.n)
        read, taken = self.lookup.reader(wanted), self._taken(wanted)
        fault, text = rule.fault, rule.text
        tables = [read(key)[rows] for key in rule.keys]
        used = rule.terms(read, taken)[0][rows]
        due = tables[0].max(1) if timeline.is_discrete else np.min([table[:, 0] for table in tables], axis=0)
        worst = int(np.argmax(np.abs(due - used)))
        shown: tuple[str, object, object] = "next value", due[worst], used[worst]
        if not timeline.is_discrete and (source := self._next_action(tables[0][:, 3:], taken[rows], rule)):
            fault, text = "wrong-next-action", f"Q of {source}"
            shown = "next action", "the policy's, at the next state", tables[0][worst, 3:]
        is_latest = timeline.taken_at[timeline.later(self.steps, 2)] > self.times
        is_sarsa = "taken next" in text and is_latest[rows].all()
        if fault and not is_sarsa:
            dossier.accuse(
                fault, timeline.describe(self.steps[rows[worst]]), *shown, f"The next value is {text}."
            )

    def _next_action(self, used: Floats, taken: Floats, rule: Rule) -> str:
        """Where a critic's next actions come from, if not from an actor that was given the next states."""
        for text, actions in zip(("just taken", "taken next"), np.hsplit(taken, 3), strict=False):
            if any(
                np.isclose(used, a, atol=1e-5).all(1).mean() > 0.9
                for a in (actions, self.timeline.normalised(actions))
            ):
                return f"the action that was {text}"
        matcher, lookup = self.training.matcher, self.lookup
        actors = [matcher.rows(call) for call in lookup.windows[-1] if call.actions is None]
        following = lookup.sources[-1].get(rule.keys[0], (lookup.outputs[-1].rows,))[0]
        if not any(set(following.tolist()) <= set(rows.tolist()) for rows in actors):
            is_current = any(np.array_equal(rows, lookup.outputs[-1].rows) for rows in actors)
            return "the policy's action at the state before" if is_current else ""
        return ""
