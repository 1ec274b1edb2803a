"""Monte Carlo against bootstrapping: the bias and variance of each, and when a critic's error matters."""

from dataclasses import replace

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo
from mdp_lab.exact.bellman import average, largest
from mdp_lab.exact.gradients.actor_critic import gradient_moments
from mdp_lab.exact.moments import Moments, target_moments
from mdp_lab.exact.returns import return_moments
from mdp_lab.exact.terms import ahead
from mdp_lab.exact.values import evaluate
from mdp_lab.sampling.sampler import sample_episodes
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import DISTINCT, Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.classic import forest
from mdp_lab.zoo.counterexamples import equal_branches, treadmill

AVERAGED, MEANS, HORIZON = 16, 64, 30
CUT = 10
BY_VISITS = "the critic is wrong, and states are weighted by visits"


def target(case: Case, estimator: Estimator) -> Moments:
    return target_moments(case.mdp, case.policy, estimator, case.critic)


def misjudged_branches() -> Case:
    return small_case(equal_branches(), error=[0, 1, -1])


def averaged_against_single(case: Case) -> Sides:
    """The left side is sampled, since the exact one is the right side over N by definition."""
    episodes = sample_episodes(case.mdp, case.policy, AVERAGED * MEANS, seed=case.rng(), time_limit=HORIZON)
    means = episodes.returns(case.mdp.gamma).reshape(MEANS, AVERAGED).mean(axis=1)
    return means.var(ddof=1), return_moments(case.mdp, case.policy, HORIZON).start_variance


def complete_returns(case: Case) -> Sides:
    return target(case, MonteCarlo()).mean, case.truth.v


def cut_treadmill() -> Example:
    case = small_case(treadmill())
    figures = {f"return of {CUT} steps": evaluate(case.mdp, case.policy, CUT).j, "value": case.truth.j}
    return Example(
        case,
        "A return that is cut short is biased. Here the reward is 1 for ever, at γ = 0.9.",
        None,
        figures,
    )


def variances(case: Case) -> Sides:
    return case.over_visits(target(case, TD()).variance), case.over_visits(
        target(case, MonteCarlo()).variance
    )


def typical_bias(case: Case, found: Moments) -> Floats:
    """The root mean square over visits. It may be 0, so it is cleared of the rounding error of the values."""
    return np.round(np.sqrt(case.over_visits(found.bias**2)) / case.size, 10) * case.size


def biases(case: Case) -> Sides:
    return typical_bias(case, target(case, MonteCarlo())), typical_bias(case, target(case, TD()))


def next_error(case: Case) -> Floats:
    """The critic's mean discounted error at the next state, [S, A]."""
    return ahead(case.mdp, case.mdp.gamma, case.error)


def errors_remain(case: Case) -> bool:
    return largest(case.visits * average(case.policy, next_error(case))) > DISTINCT * case.size


def errors_differ(case: Case) -> bool:
    return case.differs_by_action(next_error(case))


def cancelling_errors() -> Example:
    case = misjudged_branches()
    figures = {
        "bias with errors of +1 and -1": target(case, TD()).bias[0],
        "bias with errors of +1 and +1": target(replace(case, error=abs(case.error)), TD()).bias[0],
    }
    story = (
        "A target's bias is γ times the critic's mean error at the next state. Here the two errors cancel."
    )
    return Example(case, story, biases(case), figures)


def noisy_critic() -> Example:
    case = misjudged_branches()
    story = (
        "Both branches return the same, so Monte Carlo has no variance. The critic is 1 too high on one and "
        "1 too low on the other, and bootstrapping turns that into noise."
    )
    figures = {f"variance at λ = {lam:g}": target(case, GAE(lam)).variance[0] for lam in (0, 0.5, 1)}
    return Example(case, story, variances(case), figures)


def td_gradient(case: Case) -> Sides:
    return case.mean_and_truth(TD(), case.critic)


def level_error() -> Example:
    case = small_case(forest(), error=1)
    story = (
        "The critic is 1 too high everywhere. That shifts every action's advantage alike, as a baseline does."
    )
    figures = {"bias at λ = 0": gradient_moments(case.mdp, case.policy, TD(), case.critic).bias}
    return Example(case, story, td_gradient(case), figures)


def variance_by_error(case: Case) -> Chart:
    sizes = np.linspace(0, 8, 17)
    cases = [case.with_error_times(size) for size in sizes]
    td, mc = ([target(each, e).summary() for each in cases] for e in (TD(), MonteCarlo()))
    return Chart(
        key="bootstrapping-error",
        title="A critic's error is bias and noise",
        caption="Root mean squares over the states, weighted by visits. Monte Carlo has no bias.",
        x_label="the critic's error, in multiples of the given one",
        y_label="error of the critic's target",
        x=sizes,
        series={
            "TD: standard deviation": [row["std"] for row in td],
            "TD: bias": [row["bias"] for row in td],
            "Monte Carlo: standard deviation": [row["std"] for row in mc],
        },
    )


STUDY = Study(
    name="bootstrapping",
    title="Monte Carlo against bootstrapping",
    summary=(
        "Monte Carlo waits for the whole return G. Bootstrapping takes one reward and trusts the critic for "
        "the rest, which swaps the luck of the later steps for the critic's error."
    ),
    claims=(
        Claim(
            key="averaging",
            statement="The mean of several returns varies less than one return.",
            formula=r"\mathrm{Var}\,\frac{1}{N} \sum_i\, G_i \leq \mathrm{Var}\,G",
            left=f"sampled variance of a mean of {AVERAGED}",
            relation="≤",
            right="variance of one",
            trials=(
                Trial(
                    f"{AVERAGED} independent episodes of up to {HORIZON} steps are averaged (sampled)",
                    averaged_against_single,
                    most_models=FEW,
                ),
            ),
        ),
        Claim(
            key="monte-carlo",
            statement="The return of a complete episode is an unbiased estimate of V.",
            formula=r"\mathbb{E}[G \mid s] = V(s)",
            left="mean return",
            relation="=",
            right="V",
            trials=(Trial("every state is compared", complete_returns, stacked=True),),
            example=cut_treadmill,
        ),
        Claim(
            key="bootstrap-variance",
            statement="A bootstrapped target has less variance than the Monte Carlo return.",
            formula=r"\mathrm{Var}[r + \gamma \hat V(s') \mid s] \leq \mathrm{Var}[G \mid s]",
            left="variance with bootstrapping",
            relation="≤",
            right="variance with Monte Carlo",
            trials=(Trial(BY_VISITS, variances, stacked=True),),
            proviso=Trial(
                "the critic is exact", lambda case: variances(case.with_error_times(0)), stacked=True
            ),
            about="variance",
            example=noisy_critic,
        ),
        Claim(
            key="bootstrap-bias",
            statement="With a wrong critic, a bootstrapped target has more bias than the Monte Carlo return.",
            formula=r"|\mathbb{E}\,G - V| < |\mathbb{E}[r + \gamma \hat V(s')] - V|",
            left="bias with Monte Carlo",
            relation="<",
            right="bias with bootstrapping",
            trials=(Trial(BY_VISITS, biases, stacked=True),),
            proviso=Trial(
                "the errors at the next state do not average to 0",
                biases,
                stacked=True,
                applies=errors_remain,
            ),
            example=cancelling_errors,
        ),
        Claim(
            key="wrong-critic",
            statement="A wrong critic can bias the policy gradient.",
            formula=r"\mathbb{E}\,\sum_t\, \gamma^t \psi_t \hat A_t^{\lambda} \neq \nabla J",
            left="mean gradient",
            relation="≠",
            right="true gradient",
            trials=(Trial("the advantage is the TD error", td_gradient, stacked=True),),
            proviso=Trial(
                "λ is 0, the policy is a table, and the mean error at the next state differs between actions",
                td_gradient,
                stacked=True,
                applies=errors_differ,
            ),
            example=level_error,
            says_can=True,
        ),
    ),
    model_charts=(variance_by_error,),
)
