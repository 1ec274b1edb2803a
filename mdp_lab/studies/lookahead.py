"""How far to look before trusting the critic: n steps, or lambda's blend of them all."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import GAE, Estimator, MonteCarlo, NStep
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.gradients.tuning import best_lambda
from mdp_lab.exact.moments import moments
from mdp_lab.studies.bootstrapping import misjudged_branches, target
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import three_steps

NS = np.array([1, 2, 3, 4, 8])
LAMBDAS = np.linspace(0, 1, 11)
BY_N: tuple[Estimator, ...] = tuple(NStep(int(n)) for n in NS)
BY_LAMBDA: tuple[Estimator, ...] = tuple(GAE(lam) for lam in LAMBDAS)
FALLING = "the bias itself is compared, state by state"
WORST_CASE = "bias means its worst case"
MANY_STATES = 500  # Past this, each λ of the chart takes about a second, and fewer are drawn.


def target_biases(case: Case, estimators: Sequence[Estimator]) -> Floats:
    return np.abs([target(case, estimator).bias for estimator in estimators])


def bias_falls(case: Case, estimators: Sequence[Estimator]) -> Sides:
    bias = target_biases(case, estimators)
    return bias[1:], bias[:-1]


def bias_within_n_bound(case: Case) -> Sides:
    return target_biases(case, BY_N), largest(case.error) * case.mdp.gamma ** NS[:, None]


def bias_within_lambda_bound(case: Case) -> Sides:
    gamma, lam = case.mdp.gamma, LAMBDAS[:-1:3, None]
    bound = largest(case.error) * gamma * (1 - lam) / (1 - gamma * lam)
    return target_biases(case, BY_LAMBDA[:-1:3]), bound


def variance_rises(case: Case, estimators: Sequence[Estimator], exact: bool = False) -> Sides:
    critic = case.truth.v if exact else case.critic
    variance = np.array([moments(case.mdp, case.policy, e, critic).variance for e in estimators])
    return variance[:-1], variance[1:]


def middle_against_ends(case: Case, error: float = 1) -> Sides:
    case = case.with_error_times(error)
    errors = [case.visits @ target(case, estimator).mse() for estimator in (*BY_N, MonteCarlo())]
    return min(errors[1:-1]), min(errors[0], errors[-1])


def distant_error(estimators: Sequence[Estimator], shown: dict[str, Estimator]) -> Example:
    case = small_case(three_steps(), error=[0, 0, 1])
    story = (
        "At γ = 0.9 the critic is 1 too high two steps ahead, and right elsewhere. A short look stops before "
        "the error and a long one passes it."
    )
    figures = {f"bias at {name}": target(case, estimator).bias[0] for name, estimator in shown.items()}
    return Example(case, story, bias_falls(case, estimators), figures)


def branches(measure: Callable[[Case], Sides], shown: dict[str, Estimator]) -> Example:
    case = misjudged_branches()
    story = "The return is certain, and the critic errs by +1 and -1 on two branches. Longer is never worse."
    figures = {f"variance at {name}": target(case, each).variance[0] for name, each in shown.items()}
    return Example(case, story, measure(case), figures)


def error_by_n(case: Case) -> Chart:
    ns = np.array([1, 2, 4, 8, 16, 32, 64])
    rows = [target(case, NStep(int(n))).summary() for n in ns]
    return Chart(
        key="lookahead-n",
        title="Bias and noise of the n-step target",
        caption="Root mean squares over the states, weighted by visits.",
        x_label="steps before the critic is trusted, n",
        y_label="error of the critic's target",
        x=ns,
        series={"bias": [row["bias"] for row in rows], "standard deviation": [row["std"] for row in rows]},
        log="x",
    )


def error_by_lambda(case: Case) -> Chart:
    points = 6 if case.mdp.n_states > MANY_STATES else 21
    curve = best_lambda(case.mdp, case.policy, case.critic, lams=np.linspace(0, 1, points))
    curves = [curve.for_batch(episodes) for episodes in (1, 32, 1024)]
    return Chart(
        key="lookahead-lambda",
        title="The best λ depends on the batch",
        caption="The critic is frozen. A larger batch averages the noise away and leaves the bias.",
        x_label="λ",
        y_label="alignment with the true gradient",
        x=curve.values,
        series={f"batch of {each.episodes:,}: best λ {each.best:g}": each.alignment for each in curves},
    )


SOME_N: dict[str, Estimator] = {f"n = {n}": NStep(n) for n in (1, 2, 3)}
SOME_LAMBDA: dict[str, Estimator] = {f"λ = {lam:g}": GAE(lam) for lam in (0, 0.5, 1)}
n_variance = partial(variance_rises, estimators=BY_N)
lambda_variance = partial(variance_rises, estimators=BY_LAMBDA)

STUDY = Study(
    name="lookahead",
    title="n and λ",
    summary=(
        "An n-step target y takes n rewards and then the critic, and λ blends all n. Both are said to trade "
        f"bias for variance. The trials use n = {', '.join(map(str, NS))}, and λ in tenths."
    ),
    claims=(
        Claim(
            key="n-bias",
            statement="A larger n gives less bias.",
            formula=r"|\mathbb{E}\,y_{n+1} - V| \leq |\mathbb{E}\,y_n - V| \leq \gamma^n \max|\hat V - V|",
            left="bias",
            relation="≤",
            right="bias at the n before, or the bound",
            trials=(Trial(FALLING, partial(bias_falls, estimators=BY_N)),),
            proviso=Trial(WORST_CASE, bias_within_n_bound),
            example=partial(distant_error, BY_N, SOME_N),
        ),
        Claim(
            key="n-variance",
            statement="A larger n gives more variance.",
            formula=r"\mathrm{Var}[\hat A_n \mid s, a] \leq \mathrm{Var}[\hat A_{n+1} \mid s, a]",
            left="variance",
            relation="≤",
            right="variance at the next n",
            trials=(Trial("the critic is wrong", n_variance),),
            proviso=Trial("the critic is exact", partial(n_variance, exact=True)),
            example=partial(branches, n_variance, SOME_N),
        ),
        Claim(
            key="n-between",
            statement="The best n lies between one step and Monte Carlo.",
            formula=r"\min_{1 < n < \infty} \mathrm{MSE}(y_n) < \min(\mathrm{MSE}(y_1), \mathrm{MSE}(G))",
            left="least error in between",
            relation="<",
            right="least at either end",
            trials=(
                Trial("the critic is wrong", middle_against_ends),
                Trial("its error is three times as large", partial(middle_against_ends, error=3)),
            ),
            example=partial(branches, middle_against_ends, SOME_N),
        ),
        Claim(
            key="lambda-variance",
            statement="A smaller λ gives less variance.",
            formula=(
                r"\mathrm{Var}[\hat A^{\lambda} \mid s, a] \leq \mathrm{Var}[\hat A^{\mu} \mid s, a],"
                r"\ \ \lambda < \mu"
            ),
            left="variance",
            relation="≤",
            right="variance at the next λ",
            trials=(Trial("the critic is wrong", lambda_variance),),
            proviso=Trial("the critic is exact", partial(lambda_variance, exact=True)),
            example=partial(branches, lambda_variance, SOME_LAMBDA),
        ),
        Claim(
            key="lambda-bias",
            statement="A larger λ gives less bias.",
            formula=(
                r"|\mathbb{E}\,y_{\lambda} - V| \leq"
                r" \frac{\gamma\,(1 - \lambda)}{1 - \gamma \lambda} \max|\hat V - V|"
            ),
            left="bias",
            relation="≤",
            right="bias at the λ before, or the bound",
            trials=(Trial(FALLING, partial(bias_falls, estimators=BY_LAMBDA)),),
            proviso=Trial(WORST_CASE, bias_within_lambda_bound),
            example=partial(distant_error, BY_LAMBDA, SOME_LAMBDA),
        ),
    ),
    model_charts=(error_by_n, error_by_lambda),
)
