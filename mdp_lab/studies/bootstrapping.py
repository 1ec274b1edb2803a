"""Monte Carlo against bootstrapping: the bias and variance of each, and when a critic's error matters."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.gradients.actor_critic import gradient_moments
from mdp_lab.exact.moments import Moments, target_moments
from mdp_lab.exact.returns import return_moments
from mdp_lab.exact.values import evaluate
from mdp_lab.sampling.sampler import sample_episodes
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import equal_branches, treadmill, two_arms

AVERAGED, MEANS, HORIZON = 16, 128, 200
CUT = 10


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


def cut_returns(case: Case) -> Sides:
    return evaluate(case.mdp, case.policy, CUT).v, case.truth.v


def cut_treadmill() -> Example:
    case = small_case(treadmill())
    figures = {f"return of {CUT} steps": evaluate(case.mdp, case.policy, CUT).j, "value": case.truth.j}
    return Example(case, "A reward of 1 for ever, at γ = 0.9, is cut short.", cut_returns(case), figures)


def variances(case: Case) -> Sides:
    return target(case, TD()).variance, target(case, MonteCarlo()).variance


def biases(case: Case) -> Sides:
    """Both may be 0, so they are cleared of the rounding error of the values."""
    mc, td = (round(largest(target(case, e).bias) / case.size, 10) * case.size for e in (MonteCarlo(), TD()))
    return mc, td


def exact_critic() -> Example:
    case = small_case(treadmill())
    figures = {
        "bias with an exact critic": largest(target(case, TD()).bias),
        "bias if it is 1 too high": largest(target(replace(case, error=np.ones(1)), TD()).bias),
    }
    story = (
        "A target's bias is γ times the critic's mean error at the next state, so an exact critic has none."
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


def gradient_with_critic(case: Case, lam: float) -> Sides:
    return case.mean_and_truth(GAE(lam), case.critic)


def wrong_at_the_start() -> Example:
    case = small_case(two_arms(), error=5)
    story = (
        "The critic is 5 too high, but only at a state that no step leads to. There it acts as a baseline, "
        "even at λ = 0."
    )
    figures = {"bias at λ = 0": gradient_moments(case.mdp, case.policy, TD(), case.critic).bias}
    return Example(case, story, gradient_with_critic(case, 0), figures)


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
                    f"means of {AVERAGED} sampled episodes, against the exact variance of one",
                    averaged_against_single,
                ),
            ),
        ),
        Claim(
            key="monte-carlo",
            statement="The Monte Carlo return is an unbiased estimate of V.",
            formula=r"\mathbb{E}[G \mid s] = V(s)",
            left="mean return",
            relation="=",
            right="V",
            trials=(Trial(f"episodes are cut after {CUT} steps", cut_returns),),
            proviso=Trial("episodes are complete", complete_returns),
            example=cut_treadmill,
        ),
        Claim(
            key="bootstrap-variance",
            statement="A bootstrapped target has less variance than the Monte Carlo return.",
            formula=r"\mathrm{Var}[r + \gamma \hat V(s') \mid s] \leq \mathrm{Var}[G \mid s]",
            left="TD's variance",
            relation="≤",
            right="Monte Carlo's",
            trials=(Trial("the critic is wrong", variances),),
            proviso=Trial("the critic is exact", lambda case: variances(case.with_error_times(0))),
            example=noisy_critic,
        ),
        Claim(
            key="bootstrap-bias",
            statement="A bootstrapped target has more bias than the Monte Carlo return.",
            formula=r"\max_s\,|\mathbb{E}\,G - V| < \max_s\,|\mathbb{E}[r + \gamma \hat V(s')] - V|",
            left="Monte Carlo's largest bias",
            relation="<",
            right="TD's",
            trials=(Trial("the critic is exact", lambda case: biases(case.with_error_times(0))),),
            proviso=Trial("the critic errs at later states", biases),
            example=exact_critic,
        ),
        Claim(
            key="wrong-critic",
            statement="A wrong critic biases the policy gradient.",
            formula=r"\mathbb{E}\,\sum_t\, \gamma^t \psi_t \hat A_t^{\lambda} \neq \nabla J",
            left="mean gradient",
            relation="≠",
            right="true gradient",
            trials=(Trial("λ is 1", partial(gradient_with_critic, lam=1)),),
            proviso=Trial("λ is below 1 and it errs at later states", partial(gradient_with_critic, lam=0.5)),
            example=wrong_at_the_start,
        ),
    ),
    model_charts=(variance_by_error,),
)
