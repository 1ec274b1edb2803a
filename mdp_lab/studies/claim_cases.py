"""What a claim is tried on: a model with a policy, a wrong critic and an older policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import Estimator, td_error
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.gradients.actor_critic import gradient_weights, true_gradient
from mdp_lab.exact.gradients.episode import EpisodeGradient, GradientMoments
from mdp_lab.exact.gradients.reinforce import Signal, baseline_table, signal_terms
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.rounding import require_squarable
from mdp_lab.exact.terms import Setting, weighted
from mdp_lab.exact.values import Values, evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy, uniform_policy
from mdp_lab.zoo.generated import random_model

FAMILY: dict[str, Any] = {"states": 6, "actions": 3, "outcomes": 3, "termination": 0.1, "gamma": 0.9}
RANDOM_MODELS = (
    "{states} states, {actions} actions and {outcomes} outcomes per action, with standard normal rewards and "
    "γ = {gamma}. Each outcome ends the episode with probability {termination}. The policy is a softmax of "
    "standard normal logits, and a wrong critic is V plus standard normal noise."
).format(**FAMILY)
MOST_STATES, MOST_PAIRS = 2000, 20_000
DISTINCT = 1e-9  # Entries closer than this share of the largest differ by rounding.
OWN_ERROR = 0.5  # The default critic's error on a given model, as a share of the size of its TD errors.


@dataclass(frozen=True, eq=False)
class Case:
    """`error` is the critic less V, [S]. `scores=None` is a tabular softmax.

    `mdp` may be a `stack` of `count` models. Figures of a whole model then have an entry for each.
    """

    mdp: MDP
    policy: Floats
    error: Floats
    behaviour: Floats
    scores: Floats | None = None
    seed: int = 0
    count: int = 1
    about: str = ""

    @cached_property
    def truth(self) -> Values:
        return evaluate(self.mdp, self.policy).finite

    @cached_property
    def visits(self) -> Floats:
        """The policy's discounted visits, normalised within each model, [S]."""
        visits = self.by_model(finite_visits(self.truth))
        totals = visits.sum(axis=1, keepdims=True)
        return (visits / np.where(totals > 0, totals, 1)).ravel()

    @property
    def own_states(self) -> Floats:
        """A buffer of the policy's own states: its visits, normalised over the whole stack, [S]."""
        visits = finite_visits(self.truth)
        return visits / float(visits.sum() or 1)

    @cached_property
    def reinforce_variance(self) -> float:
        """Of one episode's gradient, with sampled returns and no baseline."""
        return self.reinforce().variance

    def reinforce(self, baseline: Any = None, signal: Signal = "to_go") -> GradientMoments:
        """`reinforce_gradient`, with the solves that no baseline changes done once."""
        terms = signal_terms(self._episode.setting, signal, baseline_table(self.mdp, baseline))
        return self._episode.moments(terms)

    @cached_property
    def _episode(self) -> EpisodeGradient:
        return EpisodeGradient(as_scores(Setting.of(self.truth), self.scores), discount_visits=True)

    @cached_property
    def size(self) -> float:
        """The scale of the rewards and values of the actions that the policy takes."""
        taken = self.policy > 0
        return (
            max(largest(self.truth.q[taken]), largest(self.mdp.reward[taken.ravel()[self.mdp.pair]])) or 1.0
        )

    @property
    def critic(self) -> Floats:
        return self.truth.v + self.error

    def by_model(self, table: Floats) -> Floats:
        """A table that runs through the states, with a row for each model."""
        return table.reshape(self.count, -1)

    def over_visits(self, table: Floats) -> Floats:
        """The mean of an [S] table, weighted by visits, [count]."""
        return np.asarray(self.by_model(weighted(self.visits, table)).sum(axis=1))

    def j(self, policy: Floats) -> Floats:
        """The expected return of a policy, [count]."""
        weights = self.count * self.mdp.initial
        return np.asarray(self.by_model(weights * evaluate(self.mdp, policy).v).sum(axis=1))

    def differs_by_action(self, table: Floats) -> bool:
        """Whether an [S, A] table differs between the policy's actions, at some state that it visits."""
        taken = (self.policy > 0) & (self.visits[:, None] > 0)
        centred = table - (self.policy * table).sum(axis=1, keepdims=True)
        return largest(centred[taken]) > DISTINCT * largest(table[taken])

    def has_gradient(self) -> bool:
        return self.differs_by_action(self.truth.q)

    def combine(self, weights: Floats) -> Floats:
        """The sum of weights(s, a) times the scores, [D]."""
        return as_scores(Setting.of(self.truth), self.scores).combine(weights)

    def mean_and_truth(
        self, estimator: Estimator, critic: Any = None, **options: Any
    ) -> tuple[Floats, Floats]:
        """The mean gradient and the true one. A variance would cost a solve for each state."""
        weights = gradient_weights(self.mdp, self.policy, estimator, critic, **options)
        truth = true_gradient(self.mdp, self.policy, self.scores)
        return self.count * self.combine(weights), self.count * truth

    def cosine(self, first: Floats, second: Floats) -> Floats:
        """Of the angle between two gradients, [count]. It is 0 if either is."""
        a, b = self.by_model(first), self.by_model(second)
        norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        return np.asarray((a * b).sum(axis=1) / np.where(norms > 0, norms, 1))

    def rng(self) -> np.random.Generator:
        """The same stream on every call, so that no result depends on which studies are run."""
        return np.random.default_rng([self.seed, 1])

    def with_error_times(self, factor: float) -> "Case":
        return replace(self, error=factor * self.error)

    def with_shared_logits(self) -> "Case":
        """The policy has one weight per action, added to that action's logit in every state."""
        return replace(self, scores=np.eye(self.mdp.n_actions) - self.policy[:, None, :])


def stack(cases: Sequence[Case]) -> Case:
    """Models of one shape and discount, side by side as one model, so that one solve serves them all."""
    models, first = [case.mdp for case in cases], cases[0].mdp
    shift = np.repeat(np.arange(len(cases)) * first.n_states, [mdp.n_outcomes for mdp in models])
    columns = [(m.state, m.action, m.next_state, m.probability, m.reward, m.terminated) for m in models]
    state, action, after, chance, reward, ends = map(np.concatenate, zip(*columns, strict=True))
    initial = np.concatenate([mdp.initial for mdp in models]) / len(cases)
    mdp = MDP.from_outcomes(state + shift, action, after + shift, chance, reward, ends, first.gamma, initial)
    policy, error, behaviour = map(
        np.concatenate, zip(*((c.policy, c.error, c.behaviour) for c in cases), strict=True)
    )
    return Case(mdp, policy, error, behaviour, count=len(cases))


def random_cases(count: int, seed: int) -> list[Case]:
    """Draws from `FAMILY`, less the few whose episodes need not end. A longer list extends a shorter one."""
    rng = np.random.default_rng(seed)
    cases: list[Case] = []
    while len(cases) < count:
        case = random_case(rng, **FAMILY)
        try:
            evaluate(case.mdp.with_gamma(1), case.policy)
        except Divergent:
            continue
        cases.append(case)
    return cases


def random_case(rng: np.random.Generator, **family: Any) -> Case:
    mdp = random_model(**family, seed=int(rng.integers(2**62)))
    odds = np.exp(rng.standard_normal((mdp.n_states, mdp.n_actions)))
    policy, error = odds / odds.sum(axis=1, keepdims=True), rng.standard_normal(mdp.n_states)
    return Case(mdp, policy, error, _behaviour(mdp, rng), seed=int(rng.integers(2**62)))


def own_case(mdp: MDP, policy: Any = None, critic: Any = None, seed: int = 0) -> Case:
    """By default the policy is uniform, and the critic is V plus normal noise of the model's own scale."""
    if mdp.n_states > MOST_STATES or mdp.n_states * mdp.n_actions > MOST_PAIRS:
        raise TooLargeError(
            f"a study takes at most {MOST_STATES:,} states and {MOST_PAIRS:,} state-action pairs ({mdp})"
        )
    require_squarable(largest(mdp.reward))
    rng = np.random.default_rng(seed)
    table = uniform_policy(mdp) if policy is None else as_policy(mdp, policy)
    case = Case(mdp, table, rng.standard_normal(mdp.n_states), _behaviour(mdp, rng), seed=seed)
    if critic is not None:
        return replace(case, error=as_critic(mdp, critic, ndim=1) - case.truth.v)
    step = Setting(mdp, table).step(case.truth.v)
    chance = (case.visits[:, None] * table).ravel()[mdp.pair] * mdp.probability
    spread = float(np.sqrt(chance @ td_error(step) ** 2)) or case.size
    return replace(case, error=OWN_ERROR * spread * case.error)


def small_case(
    mdp: MDP, policy: Any = None, *, error: Any = 0.0, behaviour: Any = None, one_logit: bool = False
) -> Case:
    """A counterexample. A policy is one row for all states. `one_logit` is the second action's, shared."""
    table, acting = (
        uniform_policy(mdp) if row is None else np.tile(row, (mdp.n_states, 1)) for row in (policy, behaviour)
    )
    case = Case(mdp, table, np.zeros(mdp.n_states) + error, acting)
    return replace(case, scores=(np.arange(2) - table[:, 1:])[..., None]) if one_logit else case


def _behaviour(mdp: MDP, rng: np.random.Generator) -> Floats:
    """Half uniform, so that it covers every legal action."""
    odds = rng.dirichlet(np.ones(mdp.n_actions), mdp.n_states)
    if mdp.mask is not None:
        odds = odds * mdp.mask / (odds * mdp.mask).sum(axis=1, keepdims=True)
    return (uniform_policy(mdp) + odds) / 2
