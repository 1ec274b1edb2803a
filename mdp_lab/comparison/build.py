"""Work out every row of a comparison."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.callables import policy_table
from mdp_lab.comparison import cross_check, entries
from mdp_lab.comparison.question import Question, both_critics
from mdp_lab.comparison.result import AdvantageRow, Comparison, FixedPointRow, GradientRow, LambdaRow
from mdp_lab.estimators.descriptions import GAE, Estimator, Retrace, check_estimator
from mdp_lab.exact.bellman import length
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.fixed_points import FixedPoint, fixed_point
from mdp_lab.exact.gradients.actor_critic import GradientMoments, true_gradient
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.gradients.shared_work import sharing_solves
from mdp_lab.exact.gradients.tuning import LAMBDAS, best_lambda, best_n
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import Moments, estimator_label, finite_visits, moments, target_moments
from mdp_lab.exact.rounding import ROUNDING, resolved
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.sampling.sampler import MAX_STEPS
from mdp_lab.validation import whole_number

Result = TypeVar("Result")

# States times the states of the largest class. At each, the work takes some seconds.
QUICK_GRADIENTS = 2**22
QUICK_CURVES = 2**20
CUTS_PER_ENTRY = 1024  # Products in the steps of a rollout that count as one of those.


@sharing_solves()
def compare_estimators(
    mdp: MDP,
    policy: Any,
    critic: Any = None,
    estimators: Estimator | Iterable[Estimator] | None = None,
    *,
    behaviour: Any = None,
    episodes: int = 32,
    rollout: int | None = None,
    discount_visits: bool = True,
    gradients: bool = True,
    patient: bool = False,
    features: Any = None,
    time_limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Comparison:
    """The exact error of each estimator, of its gradient over `episodes`, and of REINFORCE's variants.

    `critic` is [S] or [S, A], and None is the exact one. It and the policies may be functions, as in `check`.
    `behaviour` adds the off-policy estimators and gradients. It, `features` and `time_limit` (by default the
    model's) each add a fixed point. `sample` sets figures from that many episodes beside the exact ones. A
    row that diverges or is too large is left out, with its reason. So are gradients that would take minutes,
    unless `patient`.
    """
    require_mdp(mdp)
    policy, behaviour = (policy_table(mdp, one) if callable(one) else one for one in (policy, behaviour))
    setting = Setting(mdp, policy, behaviour)
    rollout = None if rollout is None else whole_number(rollout, "rollout")
    sample = None if sample is None else whole_number(sample, "sample", least=2, most=MAX_STEPS // 20)
    rng, episodes = np.random.default_rng(whole_number(seed, "seed", 0)), whole_number(episodes, "episodes")
    question = Question(setting, *both_critics(setting, critic), episodes, rollout, discount_visits)
    if estimators is None:
        estimators = entries.ON_POLICY if setting.on_policy else entries.ON_POLICY + entries.OFF_POLICY
    estimators = list(estimators) if isinstance(estimators, Iterable) else [estimators]
    for estimator in estimators:
        check_estimator(estimator)
    work = _Work(question)
    fixed_points = list(work.fixed_points(features, mdp.time_limit if time_limit is None else time_limit))
    estimates = [
        (e, found) for e in estimators if (found := work.attempt(estimator_label(e), work.moments, e))
    ]
    curves, found_gradients = {}, []
    if gradients and work.attempt("gradients", work.has_gradient, math.inf if patient else QUICK_GRADIENTS):
        listed = [*entries.estimator_entries(question, estimators), *entries.reinforce_entries(question)]
        listed += [] if setting.on_policy else entries.off_policy_entries(question)
        found_gradients = [(e, g) for e in listed if (g := work.attempt(f"gradient of {e.name}", e.exact))]
        for name, tune in ("lambda", best_lambda), ("n", best_n):
            call = partial(tune, mdp, setting.policy, question.v, episodes, **question.gradient_options)
            fits = work.attempt(f"best {name}", work.has_gradient, math.inf if patient else QUICK_CURVES)
            if fits and (curve := work.attempt(f"best {name}", call)):
                curves[name] = curve
    rows: cross_check.Rows = []
    if sample:
        measures = [cross_check.estimate_measure(question, e, found[0]) for e, found in estimates]
        measures += cross_check.gradient_measures(question, found_gradients)
        rows = work.attempt("sampling", cross_check.sample, question, measures, sample, rng) or []
    exact = moments(mdp, setting.policy, GAE(0))
    return Comparison(
        question=question,
        advantages=[work.advantage_row(*found) for _, found in estimates],
        gradients=[work.gradient_row(entry.name, g) for entry, g in found_gradients],
        fixed_points=fixed_points,
        by_lambda=[row for lam in LAMBDAS if (row := work.attempt(f"lambda {lam:g}", work.lambda_row, lam))],
        curves=curves,
        true_advantage=work.rms(exact, exact.truth),
        true_gradient=length(true_gradient(mdp, setting.policy)),
        sample=sample,
        sampled_advantages=[work.clean_sampled(row) for row in rows[: len(estimates)] if row],
        sampled_gradients=[work.clean_sampled(row) for row in rows[len(estimates) :] if row],
        left_out=work.left_out,
    )


class _Work:
    def __init__(self, question: Question) -> None:
        self.question, self.mdp, self.policy = question, question.setting.mdp, question.setting.policy
        truth = question.setting.truth
        # Of the numbers behind each pair's figures. An entry that is only their rounding is shown as 0.
        self.size = np.abs(question.q) + np.abs(truth.q) + (np.abs(question.v) + np.abs(truth.v))[:, None]
        self.left_out: dict[str, list[str]] = {}

    def attempt(self, name: str, call: Callable[..., Result], *arguments: Any) -> Result | None:
        try:
            return call(*arguments)
        except (TooLargeError, Unsolvable) as error:
            self.left_out.setdefault(str(error), []).append(name)
            return None

    def has_gradient(self, most: float) -> bool:
        if self.policy.max(axis=1).min() == 1:
            raise Unsolvable("a deterministic policy is a saturated softmax, whose gradient is 0")
        scores = as_scores(self.question.setting, None)
        scores.require_room()
        columns = scores.width // self.mdp.n_actions
        cuts = (self.question.rollout or 0) * self.mdp.n_outcomes * scores.width // CUTS_PER_ENTRY
        if max(columns * self.mdp.n_states, cuts) > most:
            raise TooLargeError(
                f"each gradient's variance needs {columns:,} solves on {self.mdp.n_states:,} states, "
                "which is slow; pass --patient, or patient=True, to wait for them"
            )
        return True

    def entries_of(self, table: Floats) -> Floats:
        return resolved(table, self.size if table.ndim == 2 else (self.policy * self.size).sum(axis=1))

    def rms(self, found: Moments, table: Floats) -> float:
        return found.rms(self.entries_of(table))

    def clean_sampled(self, row: cross_check.SampledRow) -> cross_check.SampledRow:
        least = float(self.size[self.size > 0].min()) if self.size.any() else 0.0
        mean = cross_check.Sampled(*resolved(np.array(row.mean), least).tolist())
        variance = cross_check.Sampled(*resolved(np.array(row.variance), ROUNDING * least**2).tolist())
        return cross_check.SampledRow(row.name, mean, variance)

    def moments(self, estimator: Estimator) -> tuple[Moments, Moments]:
        question = self.question
        arguments = self.mdp, self.policy, estimator, question.critic(estimator), question.behaviour
        return moments(*arguments, rollout=question.rollout), target_moments(
            *arguments, rollout=question.rollout
        )

    def advantage_row(self, estimate: Moments, target: Moments) -> AdvantageRow:
        bias, _, std = self._sizes(target)
        return AdvantageRow(estimate.label, *self._sizes(estimate), bias, std)

    def lambda_row(self, lam: float) -> LambdaRow:
        found = moments(self.mdp, self.policy, GAE(lam), self.question.v, rollout=self.question.rollout)
        return LambdaRow(lam, *self._sizes(found))

    def gradient_row(self, name: str, g: GradientMoments) -> GradientRow:
        episodes, visits = self.question.episodes, finite_visits(self.question.setting.truth)
        bias = length(resolved(g.mean - g.truth, (visits[:, None] * self.policy * self.size).ravel()))
        return GradientRow(name, bias, g.cosine, g.variance, g.mse(episodes), g.alignment(episodes))

    def fixed_points(self, features: Any, time_limit: int | None) -> Iterator[FixedPointRow]:
        behaviour = self.question.behaviour
        cases: dict[str, dict[str, Any]] = {}
        if time_limit is not None:
            name = f"V, if the {time_limit}-step limit is mistaken for termination"
            cases[name] = {"time_limit": time_limit, "bootstrap": False}
        if features is not None:
            cases["V, linear"] = {"features": features}
        if behaviour is not None:
            cases["V, under replay"] = {"behaviour": behaviour}
            cases["Q, under replay"] = {"behaviour": behaviour, "estimator": Retrace(0)}
        for name, options in cases.items():
            if point := self.attempt(name, partial(fixed_point, self.mdp, self.policy, **options)):
                errors = self.entries_of(point.values - point.truth)
                yield FixedPointRow(name, self._j(point), length(np.sqrt(point.weights) * errors))

    def _j(self, point: FixedPoint) -> float:
        return float(self.mdp.initial @ both_critics(self.question.setting, point.values)[0])

    def _sizes(self, found: Moments) -> tuple[float, float, float]:
        bias, action_bias = self.rms(found, found.bias), self.rms(found, found.action_bias)
        return bias, action_bias, self.rms(found, np.sqrt(found.variance))
