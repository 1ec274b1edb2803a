"""Read what a V critic is regressed on, and find the estimator that gives it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.scripts.judgement import Grid, Recovered, snapped
from mdp_lab.auditing.scripts.regression import LEAST_SPARE, Fit, allowance, solve
from mdp_lab.auditing.scripts.rollouts_seen import Rollouts
from mdp_lab.auditing.scripts.updates_seen import Output

LONGEST_WINDOW = 11
TRUTH = Explanation("targets")


class Account(NamedTuple):
    """`flaw` says what is amiss with a relation that the numbers obey exactly, and that is no estimator."""

    recovered: Recovered
    explanation: Explanation
    flaw: str = ""
    is_normalised: bool = False

    @property
    def share(self) -> float:
        return float(self.recovered.agreement(self.explanation).mean())


def targets_on(rollouts: Rollouts, outputs: Sequence[Output]) -> Floats:
    """The first target that each step of the grid was given, or NaN."""
    table = np.full(rollouts.grid.steps.shape, np.nan)
    for output in reversed(outputs):
        (times, columns), targets = rollouts.places(output), output.targets()[0]
        kept = (times >= 0) & np.isfinite(targets)
        table[times[kept], columns[kept]] = targets[kept]
    return table


def account_for(rollouts: Rollouts, grid: Grid, table: Floats, is_fresh: Bools) -> Account | None:
    """Steps far from an episode's end give the settings. Then all in the columns `is_fresh` are judged."""
    accounts = []
    for found, flaw in _settings(rollouts, grid, table):
        places = np.nonzero(np.isfinite(table) & is_fresh & np.isfinite(found.rewards))
        recovered = Recovered(
            "target", found, (places[0], places[1]), table[places], allowance(table[places])
        )
        windows = range(2, LONGEST_WINDOW + 1) if found.lam == 1 and not found.n else ()
        for candidate in (recovered, *(replace(recovered, grid=replace(found, n=n)) for n in windows)):
            accounts.append(Account(candidate, TRUTH, flaw))
        if accounts[0].share == 1:
            break
    if not accounts or not len(accounts[0].recovered.actual):
        return None
    best = max(accounts, key=lambda account: account.share)
    return best if best.flaw else best._replace(explanation=best.recovered.explain("targets"))


def _settings(rollouts: Rollouts, grid: Grid, table: Floats) -> Iterator[tuple[Grid, str]]:
    """G = r + gamma (1 - lam) V' + gamma lam G' holds for GAE, and G = r + ... + gamma^n V for n steps."""

    def ahead(values: Floats, by: int) -> Floats:
        return np.vstack([values[by:], np.full((min(by, len(values)), values.shape[1]), np.nan)])

    is_cut = np.where(grid.case().ended, np.nan, 0.0)
    own, ones = np.nan_to_num(grid.values), np.ones_like(table)
    recursion = [grid.rewards, ones, own, grid.next_values + is_cut, ahead(table, 1)]
    for clean in (ahead(is_cut, 1) + np.roll(is_cut, 1, 0), 0):  # First, away from flags that are a step off.
        if fit := _relation(rollouts, table + clean, recursion):
            baseline, onward, decay = (fit.typical(index) for index in (2, 3, 4))
            gamma = snapped(onward + decay)
            lam = snapped(decay / gamma) if gamma else 0.0
            rest = table - onward * recursion[3] - decay * recursion[4]
            yield _with_rewards(rollouts, grid, fit, rest, grid.rewards, 1, gamma, lam, None, baseline)
            break
    for n in range(1, 6):
        rewards = [ahead(grid.rewards + is_cut, k) for k in range(n)]
        beyond = ahead(grid.next_values, n - 1)
        if (fit := _relation(rollouts, table, [rewards[0], ones, own, beyond, *rewards[1:]])) and fit.typical(
            3
        ) > 1e-3:
            gamma = snapped(fit.typical(3) ** (1 / n))
            total = sum(gamma**k * reward for k, reward in enumerate(rewards)) + 0 * table
            rest, span = table - gamma**n * beyond, sum(gamma**k for k in range(n))
            yield _with_rewards(rollouts, grid, fit, rest, total, span, gamma, 1.0, n, fit.typical(2))


def _relation(rollouts: Rollouts, actual: Floats, features: list[Floats]) -> Fit | None:
    """One that most rows obey: throughout, or rollout by rollout if the rewards' scale is a running one."""
    known = np.isfinite(actual + sum(features))
    clocks: Ints = np.broadcast_to(rollouts.clocks, known.shape)[known]
    for groups in (None, clocks) if known.any() else ():
        fit = solve(actual[known], [feature[known] for feature in features], groups, robust=True)
        if fit.total_spare >= max(LEAST_SPARE, 0.4 * known.sum()):
            return fit
    return None


def _with_rewards(
    rollouts: Rollouts,
    grid: Grid,
    fit: Fit,
    rest: Floats,
    rewards: Floats,
    span: float,
    gamma: float,
    lam: float,
    n: int | None,
    baseline: float,
) -> tuple[Grid, str]:
    """`rest` is what `rewards` must account for. A script may scale its rewards, and shift them."""
    scale, shift = np.full(len(rollouts.clocks), fit.typical(0)), fit.typical(1) / span
    if np.ptp(fit.weights[fit.spare > 0, 0]) > 1e-5:
        for clock in np.unique(rollouts.clocks):
            ratios = (rest / rewards)[:, rollouts.clocks == clock]
            ratios = np.sort(ratios[np.isfinite(ratios)])
            scale[rollouts.clocks == clock] = ratios[len(ratios) // 2] if len(ratios) > 2 else np.nan
        shift = 0
    flaws = {
        f"The reward has weight {fit.typical(0):.4g}.": fit.typical(0) < 1e-6,
        f"A step's target holds {baseline:.4g} times its own value.": abs(baseline) > 1e-3,
        f"Later steps are discounted by {gamma:.4g}.": not 0 <= gamma <= 1,
        f"The targets decay as with a lambda of {lam:.4g}.": not 0 <= lam <= 1,
    }
    if flaw := " ".join(text for text, is_so in flaws.items() if is_so):
        return replace(grid, gamma=min(abs(gamma), 1), lam=min(abs(lam), 1), n=n), flaw
    return replace(grid, rewards=grid.rewards * scale + shift, gamma=gamma, lam=lam, n=n), ""
