"""How far to look before trusting the critic: n steps, or lambda's blend of them all."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mdp_lab.estimators.descriptions import GAE, Estimator, MonteCarlo, NStep
from mdp_lab.exact.gradients.tuning import best_lambda
from mdp_lab.studies.bootstrapping import BY_VISITS, misjudged_branches, target, typical_bias
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import three_steps

NS = np.array([1, 2, 3, 4, 8])
LAMBDAS = np.array([0, 0.5, 0.8, 0.9, 0.95, 1])
BY_N: tuple[Estimator, ...] = tuple(NStep(int(n)) for n in NS)
BY_LAMBDA: tuple[Estimator, ...] = tuple(GAE(lam) for lam in LAMBDAS)
MIDDLE, AVERAGED = NStep(4), 16
IN_USE = 0.8  # The least λ that is commonly chosen.
MANY_STATES = 500  # Past this, each λ of the chart takes about a second, and fewer are drawn.


def bias_falls(case: Case, estimators: Sequence[Estimator]) -> Sides:
    bias = np.column_stack([typical_bias(case, target(case, estimator)) for estimator in estimators])
    return bias[:, 1:], bias[:, :-1]


def variance_rises(case: Case, estimators: Sequence[Estimator], error: float = 1) -> Sides:
    judged = case.with_error_times(error)
    variance = np.column_stack([case.over_visits(target(judged, each).variance) for each in estimators])
    return variance[:, :-1], variance[:, 1:]


def best_of_both(case: Case) -> Sides:
    short, middle, whole = (target(case, estimator) for estimator in (BY_N[0], MIDDLE, MonteCarlo()))
    return (
        np.column_stack([typical_bias(case, middle), case.over_visits(middle.variance)]),
        np.column_stack([typical_bias(case, short), case.over_visits(whole.variance)]),
    )


def middle_against_ends(case: Case, targets: int) -> Sides:
    errors = np.array([case.over_visits(target(case, each).mse(targets)) for each in (*BY_N, MonteCarlo())])
    return errors[1:-1].min(axis=0), np.minimum(errors[0], errors[-1])


def distant_error(estimators: Sequence[Estimator], shown: dict[str, Estimator]) -> Example:
    case = small_case(three_steps(), error=[0, 0, 1])
    story = (
        "At a single state the bias can rise. The critic is 1 too high two steps ahead, and right elsewhere. "
        "A short look stops before the error and a long one passes it. γ is 0.9."
    )
    figures = {f"bias at {name}": target(case, estimator).bias[0] for name, estimator in shown.items()}
    bias = np.abs([target(case, estimator).bias for estimator in estimators])
    return Example(case, story, (bias[1:], bias[:-1]), figures)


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
trial = partial(Trial, stacked=True)
# The root mean square never rises, since γP shrinks the norm that the discounted visits define.
N_BIAS, LAMBDA_BIAS = (
    trial("the bias is a root mean square over the policy's visits", partial(bias_falls, estimators=each))
    for each in (BY_N, BY_LAMBDA)
)
n_variance = partial(variance_rises, estimators=BY_N)
lambda_variance = partial(variance_rises, estimators=BY_LAMBDA)

STUDY = Study(
    name="lookahead",
    title="n and λ",
    summary=(
        "An n-step target y takes n rewards and then the critic, and λ blends all n. Both are said to trade "
        f"bias for variance. The trials use n = {', '.join(map(str, NS))} and "
        f"λ = {', '.join(f'{lam:g}' for lam in LAMBDAS)}. A claim must hold between each value and the next."
    ),
    claims=(
        Claim(
            key="n-bias",
            statement="A larger n gives the critic's target less bias.",
            formula=r"|\mathbb{E}\,y_{n+1} - V| \leq |\mathbb{E}\,y_n - V|",
            left="bias",
            relation="≤",
            right="bias at the n before",
            trials=(N_BIAS,),
            proviso=N_BIAS,
            example=partial(distant_error, BY_N, SOME_N),
        ),
        Claim(
            key="n-variance",
            statement="A larger n gives the critic's target more variance.",
            formula=r"\mathrm{Var}[y_n \mid s] \leq \mathrm{Var}[y_{n+1} \mid s]",
            left="variance",
            relation="≤",
            right="variance at the next n",
            trials=(trial(BY_VISITS, n_variance),),
            proviso=trial("the critic is exact", partial(n_variance, error=0)),
            example=partial(branches, n_variance, SOME_N),
        ),
        Claim(
            key="n-between",
            statement="A middle n is best: less bias than one step, and less variance than Monte Carlo.",
            formula=r"|\mathrm{bias}(y_n)| < |\mathrm{bias}(y_1)|,\ \ \mathrm{Var}\,y_n < \mathrm{Var}\,G",
            left="error at a middle n",
            relation="<",
            right="error at the end that it should beat",
            trials=(
                trial(f"n is {MIDDLE.n}, {BY_VISITS}", best_of_both),
                trial(
                    f"some middle n must have the least squared error, in a mean of {AVERAGED} targets",
                    partial(middle_against_ends, targets=AVERAGED),
                ),
                trial(
                    "some middle n must have the least squared error, in a single target",
                    partial(middle_against_ends, targets=1),
                ),
            ),
            example=partial(branches, best_of_both, SOME_N),
        ),
        Claim(
            key="lambda-variance",
            statement="A smaller λ gives less variance.",
            formula=(
                r"\mathrm{Var}[y_{\lambda} \mid s] \leq \mathrm{Var}[y_{\mu} \mid s],"
                r"\ \ \lambda < \mu"
            ),
            left="variance",
            relation="≤",
            right="variance at the next λ",
            trials=(
                trial(
                    f"λ is in its usual range of {IN_USE} to 1, {BY_VISITS}",
                    partial(variance_rises, estimators=[GAE(lam) for lam in LAMBDAS if lam >= IN_USE]),
                ),
                trial("λ runs all the way down to 0, with a wrong critic", lambda_variance),
            ),
            proviso=trial("the critic is exact", partial(lambda_variance, error=0)),
            example=partial(branches, lambda_variance, SOME_LAMBDA),
        ),
        Claim(
            key="lambda-bias",
            statement="A larger λ gives less bias.",
            formula=r"|\mathbb{E}\,y_{\mu} - V| \leq |\mathbb{E}\,y_{\lambda} - V|,\ \ \lambda < \mu",
            left="bias",
            relation="≤",
            right="bias at the λ before",
            trials=(LAMBDA_BIAS,),
            proviso=LAMBDA_BIAS,
            example=partial(distant_error, BY_LAMBDA, SOME_LAMBDA),
        ),
    ),
    model_charts=(error_by_n, error_by_lambda),
)
