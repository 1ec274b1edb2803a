"""Judge a script that follows a policy gradient: REINFORCE, A2C or PPO."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.scripts import row_faults
from mdp_lab.auditing.scripts.advantage_fit import FORMS, Match, find_faults, find_match, proposals, searched
from mdp_lab.auditing.scripts.dossier import Dossier
from mdp_lab.auditing.scripts.judgement import Grid, Recovered, show, with_fault
from mdp_lab.auditing.scripts.misfits import is_flat, judge_flat, judge_misfit
from mdp_lab.auditing.scripts.on_policy_verdicts import judge_actor, judge_critic, judge_scaled_targets
from mdp_lab.auditing.scripts.policy_scores import Head, Scores, bonus_by_hand, heads, read_scores
from mdp_lab.auditing.scripts.ratios import read_moved
from mdp_lab.auditing.scripts.record import is_value
from mdp_lab.auditing.scripts.rollouts_seen import Rollouts
from mdp_lab.auditing.scripts.updates_seen import Output, Training
from mdp_lab.auditing.scripts.value_targets import Account, account_for, targets_on

PLAIN = Explanation("advantages")
WITHOUT_BOOTSTRAP = with_fault("advantages", "truncation-as-termination")


def judge_policy_gradient(dossier: Dossier, training: Training) -> None:
    timeline = training.timeline
    policies, critics = _roles(dossier, training)
    if len({output.call.net for output in critics}) > 1 or (
        timeline.is_discrete and len({o.call.net for o in policies}) > 1
    ):
        dossier.doubt(
            "The script trains several critics, or several networks that give logits.",
            "Turn off all but one of each.",
        )
        return
    if not (policies or critics):
        dossier.doubt(
            "No network gives logits or Gaussian means for the actions, and none is regressed on a value."
        )
        return
    if critics and np.concatenate([output.call.outputs for output in critics]).std() < 1e-4:
        dossier.doubt(
            "The critic gives every state one value, which hides its use.", "Start it from random weights."
        )
        return
    sound = _check_gradients(dossier, training, policies, critics)
    critic = critics[0].call.net if critics else None
    attempts: list[tuple[Dossier, Ints]] = []
    for trimmed in (False, True):
        rollouts = Rollouts(
            training, sorted([*policies, *critics], key=lambda o: o.backward.time), critic, trimmed
        )
        if not len(rollouts.clocks):
            dossier.doubt("The rows that are trained on are not steps that the probes took.")
            return
        if attempts and np.array_equal(rollouts.grid.steps, attempts[0][1]):
            break
        attempts.append(
            (_Reading(training, rollouts, policies, critics if sound else []).run(), rollouts.grid.steps)
        )
        if attempts[-1][0].is_clean:
            break
    best = min((attempt for attempt, _ in attempts), key=lambda a: (not a.is_clean, "unknown" in a.findings))
    if rollouts.is_unsteady and "unknown" in best.findings:
        del best.findings["unknown"]
        best.doubt(
            "The critic gives one observation several values.", "Turn off dropout, and normalisers inside it."
        )
    if dossier.findings:  # What follows from a fault that has a name needs no second report.
        best.findings.pop("unknown", None)
    dossier.extend(best)
    if not policies:
        dossier.doubt("No policy was recognised: it must give logits, or the means of a Gaussian.")
    if timeline.is_rewrapped:
        dossier.found.append("rewards: as the script's wrappers change them")


def _roles(dossier: Dossier, training: Training) -> tuple[list[Output], list[Output]]:
    """The policy's outputs, and the critic's."""
    timeline, moved = training.timeline, [output for output in training.outputs if output.is_moved]
    valued = {output.call.net for output in moved if is_value(output.gradient)}
    if not timeline.is_discrete:  # The mean of one action may pass for a value, in a small batch.
        unlike = {
            o.call.net for o in moved if o.gradient.curvature is not None and o.gradient.curvature.min() < 0
        }
        valued -= unlike
    layers = [o for o in moved if o.call.kind == "layer" and o.call.net not in valued]
    size = timeline.spaces.action_size
    layers = [o for o in layers if o.call.outputs.shape[1] in (size, 2 * size) and o.call.actions is None]
    taken = row_faults.delivered(dossier, training, layers, "policy")
    passes = {output.backward.number for output in taken}
    policies = [o for o in moved if o.call.kind == "gaussian" and o.backward.number in passes]
    fitting = [output for output in taken if output.call.outputs.shape[1] == size]
    policies = policies or [o for o in fitting if timeline.is_discrete or o.call.net == fitting[0].call.net]
    regressed = [o for o in training.outputs if o.call.net in valued and o.gradient.curvature is not None]
    return policies, row_faults.delivered(dossier, training, [o for o in regressed if o.is_moved], "critic")


def _check_gradients(
    dossier: Dossier, training: Training, policies: list[Output], critics: list[Output]
) -> bool:
    """Whether the critic's targets can be read."""
    timeline, acting = training.timeline, {output.call.net for output in policies}
    trained = [
        o.rows[abs(o.gradient.slope[:, 0]) > 1e-4 * abs(o.gradient.slope).max()]
        for o in critics
        if not o.gradient.couples_rows
    ]
    for output in policies:  # On a masked row, the entropy's small gradient may remain.
        sizes = np.abs(output.gradient.slope).max(1)
        trained.append(output.rows[sizes > 0.3 * sizes.max()])
    row_faults.check_rows(dossier, timeline, np.unique(np.concatenate([np.zeros(0, int), *trained])))
    scored = [(o.rows, o.gradient.scored) for o in policies if o.gradient.scored is not None]
    if scored:
        rows, firsts = np.unique(np.concatenate([rows for rows, _ in scored]), return_index=True)
        actions = np.concatenate([actions for _, actions in scored])[firsts]
        row_faults.check_actions(
            dossier, timeline, rows, actions, is_guess=policies[0].call.kind != "gaussian"
        )
        for extreme in (actions.max(0), actions.min(0)):
            if (ties := (actions == extreme) & (rows >= 0)[:, None]).sum(0).max() >= 4:
                row = int(np.argmax(ties[:, ties.sum(0).argmax()]))
                shown = timeline.describe(rows[row])
                dossier.accuse("clipped-action", shown, "action in the loss", "as it was drawn", actions[row])
    for output in critics:
        if output.gradient.coupled_nets & acting:
            shown = row_faults.first_row(timeline, output)
            dossier.accuse(
                "advantage-not-detached", shown, "gradient from the policy's loss to the critic", 0, "not 0"
            )
            return False
    return row_faults.check_regression(dossier, timeline, [o for o in critics if is_value(o.gradient)])


class _Reading:
    """One way of laying out the rollouts, followed through to a verdict."""

    def __init__(
        self, training: Training, rollouts: Rollouts, policies: list[Output], critics: list[Output]
    ) -> None:
        self.training, self.rollouts, self.policies, self.critics = training, rollouts, policies, critics
        self.dossier = Dossier()
        last = max(output.backward.steps for output in training.outputs if not output.backward.kicks)
        self.is_fresh = rollouts.clocks <= last
        self.table = targets_on(
            rollouts, [o for o in critics if not o.backward.kicks or o.backward.steps > last]
        )

    @property
    def _is_by_hand(self) -> bool:
        """Whether the policy is a Gaussian whose density has to be guessed."""
        return not self.training.timeline.is_discrete and self.policies[0].call.kind != "gaussian"

    def run(self) -> Dossier:
        account = self._account()
        if self.critics and not account and self._has_shifted_rewards():
            return self.dossier
        is_sure = account is not None and not account.flaw and account.share > 0.5
        grid = account.recovered.grid if account and is_sure else self.rollouts.grid
        starts = [PLAIN, WITHOUT_BOOTSTRAP]
        if account and is_sure:
            starts.insert(0, Explanation("advantages", account.explanation.edits))
        match = self._actor(grid, list(dict.fromkeys(starts)), is_sure) if self.policies else None
        fresh = np.where(self.is_fresh, self.table, np.nan)
        if match and not is_sure and judge_scaled_targets(self.dossier, self.rollouts, fresh, match):
            return self.dossier
        if account:
            judge_critic(self.dossier, self.training, self.rollouts, account, self.critics)
        elif self.critics:
            self._unread_critic(match)
        return self.dossier

    def _account(self) -> Account | None:
        grid = self.rollouts.grid
        for rewards in self.training.timeline.rewardings if self.critics else ():
            if account := account_for(
                self.rollouts, replace(grid, rewards=rewards[grid.steps]), self.table, self.is_fresh
            ):
                return account
        return self._normalised_account() if self.critics else None

    def _has_shifted_rewards(self) -> bool:
        grid, timeline = self.rollouts.grid, self.training.timeline
        for shift in (-1, 1):
            rewards = timeline.rewards[timeline.later(grid.steps, shift)]
            if account := account_for(
                self.rollouts, replace(grid, rewards=rewards), self.table, self.is_fresh
            ):
                row_faults.accuse_shift(self.dossier, timeline, account.recovered.steps, shift)
                return True
        return False

    def _normalised_account(self) -> Account | None:
        """Some scripts standardise the returns before the critic sees them."""
        times, columns = np.nonzero(np.isfinite(self.table) & self.is_fresh)
        targets: Floats = self.table[times, columns]
        clocks, ones, steps = (
            self.rollouts.clocks[columns],
            np.ones(len(times), int),
            self.rollouts.grid.steps,
        )
        scores = Scores(
            targets,
            0.0 * ones,
            0.0 * ones,
            steps[times, columns],
            times,
            columns,
            clocks,
            clocks,
            ones,
            0 * ones,
        )
        grids = proposals(self.rollouts.grid, self.training.declared, knows_gamma=False)
        starts = [replace(start, kind="targets") for start in (PLAIN, WITHOUT_BOOTSTRAP)]
        match = len(times) and (
            find_match(scores, grids, starts) or find_faults(scores, grids[:1], starts[::-1])
        )
        if not match or not match.fit.is_exact or match.form.frees_baseline or match.form.weighting:
            return None
        return Account(match.recovered("target"), match.explanation, is_normalised=not match.form.is_constant)

    def _actor(self, grid: Grid, starts: Sequence[Explanation], is_sure: bool) -> Match | None:
        """Judge the advantages, and return the estimator if one gives them all."""
        grids = proposals(grid, self.training.declared, is_sure)
        readings = [self._scores(grid, head) for head in heads(self.training.timeline, self.policies)]
        readings = [(before, scores) for before, scores in readings if len(before.along)]
        if not readings:
            self.dossier.doubt("No row of the policy's loss could be read.")
            return None
        before, scores = readings[0]
        is_level = is_flat(before)  # Then a free offset would fit anything.
        forms = [form for form in FORMS if form.is_constant or not is_level]
        matches = [
            (match, scores)
            for before, scores in readings
            if (match := find_match(before, grids, starts, forms))
        ]
        if is_level and not matches:
            judge_flat(self.dossier, before, grid)
            return None
        if not matches:
            more = [found for start in starts[:2] for found in searched(before, grids[0], start, is_sure)]
            match = find_match(before, more, starts) or find_faults(before, grids, starts)
            if match is None or (self._is_by_hand and not match.fit.is_exact):
                shifts = (-1, 1) if self.training.timeline.is_discrete else ()
                shifted = {shift: self._scores(grid, Head(shift))[0] for shift in shifts}
                judge_misfit(
                    self.dossier, before, grids[0], shifted, may_accuse=is_sure and not self._is_by_hand
                )
                return None
            matches = [(match, scores)]
        judge_actor(self.dossier, self.training, self.rollouts, matches[0][0], bool(self.critics))
        if matches[0][0].fit.is_exact:
            bonus = None
            if self._is_by_hand:
                bonus = bonus_by_hand(self.policies, is_sum=matches[0][0].form.over == "sum")
            moved = [read_moved(match, scores, bonus) for match, scores in matches]
            self.dossier.extend(min(moved, key=lambda dossier: len(dossier.undecided)))
        return matches[0][0] if matches[0][0].fit.is_exact else None

    def _scores(self, grid: Grid, head: Head) -> tuple[Scores, Scores]:
        """Those from before the kick, and all."""
        scores = read_scores(self.rollouts, self.policies, head)
        scores = scores.only(np.isfinite(grid.rewards[scores.places]))
        return scores.only(scores.kicks == 0), scores

    def _unread_critic(self, actor: Match | None) -> None:
        times, columns = np.nonzero(np.isfinite(self.table) & self.is_fresh)
        if not len(times):
            self.dossier.doubt(
                "None of the critic's targets could be read.", "Its loss must be a squared error, or Huber's."
            )
        elif actor and actor.grid.lam < 1 and not actor.form.frees_baseline:
            recovered = Recovered("target", actor.grid, (times, columns), self.table[times, columns], 1e-3)
            truth = Explanation("targets")
            show(self.dossier, "wrong-targets", recovered, truth, ~recovered.agreement(truth))
        else:
            self.dossier.doubt("The critic's targets match no known estimator of the probe's rewards.")
