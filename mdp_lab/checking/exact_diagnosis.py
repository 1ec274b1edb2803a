"""Decide from the exact figures what limits an agent. The first test that finds something is the answer."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdp_lab.checking.diagnosis import (
    FAR,
    MISLED,
    NEAR,
    Diagnosis,
    Options,
    advice,
    at_optimum,
    critic_advice,
    exploration_advice,
    percent,
    still_learning,
    too_random,
)
from mdp_lab.checking.exact_figures import ExactFigures
from mdp_lab.checking.prize import Prize
from mdp_lab.checking.visits import mean, rms, start_value
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.values import Values
from mdp_lab.model.policies import uniform_policy
from mdp_lab.reporting.display import number

RARE = 0.05  # Of the optimal policy's chance of the reward.
SURE = 0.9  # The mean probability of the likeliest action, in a policy that has collapsed.
UNTRIED = 0.02  # And its mean probability of the better actions.
MOSTLY_LEARNED = 0.8  # Of the way from a random policy's J to the optimum.
NOISY = 3  # The variance of a batch over its squared mean, at which its cosine with that mean is 0.5.
LUCKY = 0.1  # Rewards that a random policy meets in a batch, below which a new run may never find them.
HOPELESS = 0.003  # And below which a whole run hardly ever does.
MOST_GROWTH = 16  # Of a batch. Beyond it, a run of the same length would have too few updates.
SEARCH = "Train again with larger batches, and keep it from following noise until it meets the rare reward"
TABLES = "again with tables in place of networks, which is surer but may take some 500,000 steps"
KEEP = "Train this agent for longer, since it has found the reward that matters, and a new run may not."
STUCK = "rare-reward", "collapsed", "stalled"
# What may do without a new run.
GO_ON = {
    "learning": "Train it for longer, or",
    "critic-lag": "Train it for longer, or",
    "too-random": "Act deterministically, or train",
}


def diagnose(report: ExactFigures) -> Diagnosis:
    if report.suspects:
        return _fault(report)
    if report.best is None:
        reason = "The optimal return cannot be computed on this model."
        return Diagnosis(
            "undecided", "The check cannot say what limits this agent.", reason, "Try gamma < 1."
        )
    case = _Case(report, report.best)
    tests = (
        case.optimal,
        case.hidden_state,
        case.stuck,
        case.nearly_there,
        case.critic,
        case.noise,
        case.too_random,
    )
    for test in tests:
        with suppress(Unsolvable, TooLargeError):
            if found := test():
                return case.with_tables(found)
    return case.with_tables(still_learning(f"{case.standing}."))


def _fault(report: ExactFigures) -> Diagnosis:
    suspect = report.suspects[0]
    return Diagnosis(
        "critic-fault",
        f"The critic has a known fault: {suspect.cause}.",
        f"It is {number(suspect.distance)} (RMSE) from the values that this fault leads to, "
        f"and {number(report.lag)} from the right ones.",
        f"To fix it, {suspect.remedy}.",
    )


class _Case:
    def __init__(self, report: ExactFigures, best: Values) -> None:
        self.report, self.best, self.remedies = report, best, report.learning.remedies
        self.goal = best.j if report.blind_j is None else report.blind_j
        self.span = abs(best.j)  # From a random policy to the optimum.
        with suppress(Unsolvable):
            self.span = max(best.j - start_value(report.mdp, uniform_policy(report.mdp)), 0)
        # The optimal J is the scale, unless a constant in the rewards has made it huge or nearly 0.
        self.scale = min(max(abs(best.j), 0.01 * self.span), self.span)
        self.slack = NEAR * self.scale + best.error_bound + report.truth.error_bound
        which = "possible" if self.is_near(self.goal, best.j) else "found for what it sees"
        self.standing = (
            f"Its expected discounted return J is {number(report.j)}, where the best {which} is "
            f"{number(best.j if which == 'possible' else self.goal)}"
        )

    def is_near(self, j: float, goal: float) -> bool:
        return goal - j <= self.slack

    def optimal(self) -> Diagnosis | None:
        return at_optimum(self.report.j, self.best.j) if self.is_near(self.report.j, self.best.j) else None

    def hidden_state(self) -> Diagnosis | None:
        """Nearly all that it lacks is out of the reach of any policy that the search found."""
        j, best = self.report.j, self.best.j
        if self.report.blind_j is None or self.goal - j > 0.2 * (best - j):
            return None
        return Diagnosis(
            "hidden-state",
            "Hidden state limits this agent: states that call for different actions look alike to it.",
            f"Its expected discounted return J is {number(j)}, a search among policies of the observation "
            f"found at most {number(self.goal)}, and one that saw the state would get {number(best)}.",
            "Add what is missing to the observation, or stack recent observations.",
        )

    def stuck(self) -> Diagnosis | None:
        """A policy that has stopped exploring may also miss the reward, and then that is the better name."""
        report = self.report
        if report.j > self.goal - (1 - MOSTLY_LEARNED) * self.span and self._is_greedy_optimal():
            return None
        return self._collapse() or self._rare_reward()

    def nearly_there(self) -> Diagnosis | None:
        has_learned = self.goal - self.report.j <= (1 - MOSTLY_LEARNED) * self.span
        return self.too_random() if has_learned else None

    def too_random(self) -> Diagnosis | None:
        return too_random(self.standing, self.report.greedy_j) if self._is_greedy_optimal() else None

    def critic(self) -> Diagnosis | None:
        report, cosine = self.report, self.report.critic_cosine
        if report.critic is None or report.lag is None:
            return None
        size = rms(report.true_values, report.weights)
        is_misled = cosine is not None and cosine < MISLED
        effect = f", so the mean gradient has cosine {cosine:.2f} with the true one" if is_misled else ""
        if report.is_q and (error := report.advantage_error):
            is_misled |= error.action_bias > FAR * error.truth
        is_misled |= report.is_q and report.learning.weights is None  # Its policy is read off the critic.
        if report.lag > FAR * size or (is_misled and report.lag > max(FAR * report.rmse, 1e-3 * size)):
            where = "what it is trained towards" if report.resting is not None else "the true values"
            evidence = (
                f"It is {number(report.lag)} (RMSE) from {where}, whose size is {number(size)}{effect}."
            )
            finding = "The critic lags: it has not yet learned the values that the policy needs."
            return Diagnosis("critic-lag", finding, evidence, *critic_advice(self.remedies))
        if effect and report.hidden_spread:
            return Diagnosis(
                "hidden-state",
                "Hidden state limits this agent: its critic bootstraps from states that look alike.",
                f"Their true values differ by {number(report.hidden_spread)} (RMS){effect}.",
                *advice("Add to the observation, or raise lambda to 1", self.remedies.bootstrap_less),
            )
        return None

    def noise(self) -> Diagnosis | None:
        error = self.report.gradient_error
        if error is None or error.episodes_needed is None:
            return None
        if (factor := error.episodes_needed / error.episodes) <= NOISY:
            return None
        return Diagnosis(
            "noisy-batches",
            "Noise limits this agent: its batches are too small.",
            f"The gradient of a batch of {error.episodes:,} episode{'s' * (error.episodes != 1)} has cosine "
            f"{error.alignment:.2f} with the true one, and it takes about {error.episodes_needed:,} for the "
            "signal to match the noise.",
            *self._noise_advice(factor),
        )

    def _noise_advice(self, factor: float) -> tuple[str, Options]:
        remedies, larger = self.remedies, f"batches {factor:,.0f} times as large"
        if "mask_actions" in remedies.persist:  # Useless actions add noise, and nothing else.
            return exploration_advice(remedies, is_lured=True)
        if self._search:
            return advice(SEARCH, self._search)
        if factor > MOST_GROWTH:
            return advice(f"Short of {larger}, lower the learning rate as it trains", remedies.settle)
        sentence = f"Lower the learning rate, or use {larger}, and more steps"
        return advice(sentence, remedies.larger_batch(factor))

    def with_tables(self, found: Diagnosis) -> Diagnosis:
        """The advice, replaced on a task that networks do not solve reliably, whatever limits this one."""
        if found.name in ("optimal", "hidden-state") or not (tables := self._tables(found.name)):
            return found
        if found.name not in STUCK and self._is_past_lures():  # Tables settle on a detour, as by a cliff.
            return found if found.name == "too-random" else replace(found, advice=KEEP, options={})
        sentence, options = advice(f"{GO_ON.get(found.name, 'Train')} {TABLES}", tables)
        return replace(found, advice=sentence, options=options)

    def _tables(self, name: str) -> Options:
        """A network carries a penalty, or noise, over to states where it has not yet met the prize."""
        if self.remedies.tabulate is None or self.report.blind_j is not None:
            return {}
        with suppress(Unsolvable, TooLargeError):
            if self.prize.has_decoys:  # A table takes the nearer reward just as a network does.
                return {}
            finds = self.prize.first_finds
            if finds > HOPELESS and (finds < 1 or (name in STUCK and self.prize.has_lures)):
                return self.remedies.tabulate(float(np.abs(self.best.v[self.best.occupancy > 0]).max()))
        return {}

    def _is_past_lures(self) -> bool:
        prize = self.prize
        return prize.has_lures and prize.own_chance > prize.best_chance / 2

    def _exploration_advice(self) -> tuple[str, Options]:
        if self._search:
            return advice(SEARCH, self._search)
        return exploration_advice(self.remedies, self.prize.has_lures)

    @cached_property
    def _search(self) -> Options:
        """Options for a task on which nearly all of a new run's first batches would teach it nothing."""
        if self.remedies.search is None or self.prize.has_lures or self.prize.first_finds >= LUCKY:
            return {}
        return self.remedies.search(self.span)

    @cached_property
    def prize(self) -> Prize:
        return Prize(self.report, self.best)

    def _is_greedy_optimal(self) -> bool:
        """Not by the luck of a tie."""
        report = self.report
        top = np.sort(report.policy, axis=1)[:, ::-1]
        is_decided = top.shape[1] > 1 and mean(top[:, 0] - top[:, 1], report.visits) > 0.1
        return is_decided and report.greedy_j is not None and self.is_near(report.greedy_j, self.goal)

    def _collapse(self) -> Diagnosis | None:
        report = self.report
        sureness = mean(report.policy.max(axis=1), report.visits)
        if report.learning.weights is None or sureness < SURE:
            return None
        gains = report.truth.advantage.max(axis=1, keepdims=True).clip(0)
        tried = (report.policy * (report.truth.advantage >= gains / 2)).sum(axis=1)
        stakes = report.visits * gains[:, 0]
        # On a plateau, no single change of action helps, however far the optimum is.
        is_plateau = stakes.sum() * finite_visits(report.truth).sum() < 1e-3 * (self.goal - report.j)
        if not is_plateau and stakes @ tried > UNTRIED * stakes.sum():
            return None
        is_late = self.goal - report.j <= (1 - MOSTLY_LEARNED) * self.scale
        name, state = ("stalled", "stalled near the optimum") if is_late else ("collapsed", "collapsed early")
        return Diagnosis(
            name,
            f"The policy has {state}: it has stopped trying the actions that would do better.",
            f"{self.standing}, yet it takes its likeliest action {percent(sureness)} of the time.",
            *self._exploration_advice(),
        )

    def _rare_reward(self) -> Diagnosis | None:
        report, prize = self.report, self.prize
        if not prize.rows.any():
            return None
        within = "" if prize.horizon == report.time_limit else f" within {prize.horizon:,} steps"
        own, best, random = prize.own_chance, prize.best_chance, prize.random_chance
        if own >= RARE * best or own * report.batch_episodes >= 1:
            return None
        finding = "This agent almost never meets the reward that matters, so it has little to learn from."
        evidence = (
            f"It {prize.words}{within} in {percent(own)} of its episodes, "
            f"a random policy in {percent(random)}, and the optimal one in {percent(best)}."
        )
        if random > 2 * own or self._search:
            return Diagnosis("rare-reward", finding, evidence, *self._exploration_advice())
        factor = 4 / max(own * report.batch_episodes, 1e-300)
        help_it = "Start some episodes nearer to the reward, or reward progress towards it"
        if factor > 64 or report.learning.weights is None:
            return Diagnosis("rare-reward", finding, evidence, f"{help_it}.")
        sentence = f"{help_it}, or use batches of {math.ceil(4 / own):,} episodes, which meet it a few times"
        return Diagnosis(
            "rare-reward", finding, evidence, *advice(sentence, self.remedies.larger_batch(factor))
        )
