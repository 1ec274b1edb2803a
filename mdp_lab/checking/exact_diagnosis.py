"""Decide from the exact figures what limits an agent. The first test that finds something is the answer."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from mdp_lab.arrays import Bools, Floats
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
from mdp_lab.checking.visits import chance_of_meeting, mean, rms, start_value
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.terms import to_rows
from mdp_lab.exact.values import Values
from mdp_lab.model.outcomes import final_states
from mdp_lab.model.policies import uniform_policy
from mdp_lab.reporting.display import number

RARE = 0.05  # Of the optimal policy's chance of the reward.
FADED = 1e-3  # With no time limit, an episode counts until the discount is this small.
SURE = 0.9  # The mean probability of the likeliest action, in a policy that has collapsed.
UNTRIED = 0.02  # And its mean probability of the better actions.
MOSTLY_LEARNED = 0.8  # Of the way from a random policy's J to the optimum.
NOISY = 3  # The variance of a batch over its squared mean, at which its cosine with that mean is 0.5.
LUCKY = 0.1  # Rewards that a random policy meets in a batch, below which a new run may never find them.
MOST_GROWTH = 16  # Of a batch. Beyond it, a run of the same length would have too few updates.
SEARCH = "Train again with larger batches, and keep it from following noise until it meets the rare reward"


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
        case.settled,
        case.critic,
        case.noise,
        case.too_random,
    )
    for test in tests:
        with suppress(Unsolvable, TooLargeError):
            if found := test():
                return found
    return still_learning(f"{case.standing}.")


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
        scale = min(max(abs(best.j), 0.01 * self.span), self.span)
        self.slack = NEAR * scale + best.error_bound + report.truth.error_bound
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

    def settled(self) -> Diagnosis | None:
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

    def _exploration_advice(self) -> tuple[str, Options]:
        if self._search:
            return advice(SEARCH, self._search)
        return exploration_advice(self.remedies, self._is_lured)

    @cached_property
    def _search(self) -> Options:
        """Options for a task on which nearly all of a new run's first batches would teach it nothing."""
        if self.remedies.search is None or self._is_lured or not self._prize[0].any():
            return {}
        needs_luck = self._chances[-1] * self.report.batch_episodes < LUCKY
        return self.remedies.search(self.span) if needs_luck else {}

    @cached_property
    def _horizon(self) -> int | None:
        limit, mdp = self.report.time_limit, self.report.mdp
        if limit is None and 0 < mdp.gamma < 1 and not mdp.has_clock:
            return math.ceil(math.log(FADED, mdp.gamma))
        return limit

    @cached_property
    def _chances(self) -> list[float]:
        """Of meeting the prize in an episode: the agent's, the optimal policy's and a random one's."""
        mdp = self.report.mdp
        policies = self.report.policy, self.best.policy, uniform_policy(mdp)
        return [chance_of_meeting(mdp, policy, self._prize[0], self._horizon) for policy in policies]

    @cached_property
    def _prize(self) -> tuple[Bools, str]:
        return _find_prize(self.report.truth, self.best)

    @property
    def _is_lured(self) -> bool:
        """Whether steps other than the prize differ in what they pay."""
        mdp = self.report.mdp
        others = mdp.reward[~self._prize[0] & mdp.is_legal_row & ~final_states(mdp)[mdp.state]]
        return bool(others.size and np.ptp(others))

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
        return Diagnosis(
            "collapsed",
            "The policy has collapsed early: it has stopped trying the actions that would do better.",
            f"{self.standing}, yet it takes its likeliest action {percent(sureness)} of the time.",
            *self._exploration_advice(),
        )

    def _rare_reward(self) -> Diagnosis | None:
        report = self.report
        rows, what = self._prize
        if not rows.any():
            return None
        within = "" if self._horizon == report.time_limit else f" within {self._horizon:,} steps"
        own, best, random = self._chances
        if own >= RARE * best or own * report.batch_episodes >= 1:
            return None
        finding = "This agent almost never meets the reward that matters, so it has little to learn from."
        evidence = (
            f"It {what}{within} in {percent(own)} of its episodes, a random policy in {percent(random)}, "
            f"and the optimal one in {percent(best)}."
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


def _find_prize(own: Values, best: Values) -> tuple[Bools, str]:
    """The rows that pay the kind of reward that the optimum earns above the agent's usual step, in words too.

    Where no step pays more than that one, the prize is to stop paying for steps.
    """
    mdp = own.mdp
    usual = float(np.quantile(mdp.reward, 0.5, weights=_row_visits(own), method="inverted_cdf"))
    extra = _row_visits(best) * (mdp.reward - usual).clip(0)
    if not extra.any():
        return mdp.terminated & (mdp.reward >= usual) & (usual < 0), "reaches the end"
    typical = float(np.quantile(mdp.reward, 0.1, weights=extra, method="inverted_cdf"))
    paid = mdp.reward[rows := mdp.reward >= usual / 2 + typical / 2]  # Half of it is enough to learn from.
    return rows, f"gets a reward of {number(float(paid.min()))}{' or more' * bool(np.ptp(paid))}"


def _row_visits(values: Values) -> Floats:
    visits = np.where(np.isinf(values.occupancy), 1e9, finite_visits(values))
    return to_rows(values.mdp, visits[:, None] * values.policy) * values.mdp.probability
