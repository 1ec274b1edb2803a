"""What the discount does: it keeps values finite, acts like a death state, and belongs in the gradient."""

import math
from functools import partial

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import MonteCarlo
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.returns import ReturnMoments, return_moments
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.transforms import with_death_state
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import CLOSE, FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.classic import baird
from mdp_lab.zoo.counterexamples import pay_later, treadmill


def undiscounted_size(mdp: MDP, policy: Floats) -> float:
    try:
        return largest(evaluate(mdp.with_gamma(1), policy).v)
    except Divergent:
        return math.inf


def made_endless(case: Case, always_pays: bool = False) -> Sides:
    mdp = case.mdp
    reward = 1 + abs(mdp.reward) if always_pays else mdp.reward
    endless = MDP.from_outcomes(mdp.state, mdp.action, mdp.next_state, mdp.probability, reward)
    return undiscounted_size(endless, case.policy), math.inf


def unpaid() -> Example:
    case, paid = small_case(baird()), small_case(treadmill())
    figures = {
        "undiscounted value": undiscounted_size(case.mdp, case.policy),
        "that of the treadmill": undiscounted_size(paid.mdp, paid.policy),
    }
    story = "This task never ends, but pays nothing. The treadmill pays 1 for ever, and needs a discount."
    return Example(case, story, made_endless(case), figures)


def both_returns(mdp: MDP, policy: Floats) -> tuple[ReturnMoments, ReturnMoments]:
    """With a death state, and with the discount."""
    return return_moments(with_death_state(mdp), np.vstack([policy, policy[0]])), return_moments(mdp, policy)


def death_means(case: Case) -> Sides:
    dying, discounted = both_returns(case.mdp, case.policy)
    return dying.mean[:-1], discounted.mean


def mortal_treadmill() -> Example:
    case = small_case(treadmill())
    dying, discounted = both_returns(case.mdp, case.policy)
    figures = {
        "value with the discount": discounted.mean[0],
        "value with a death state": dying.mean[0],
        "variance with the discount": discounted.variance[0],
        "variance with a death state": dying.variance[0],
    }
    story = "A reward of 1 for ever, at γ = 0.9. Only the means agree: a lifetime is random."
    return Example(case, story, None, figures)


def without_gamma_t(case: Case) -> tuple[Floats, Floats]:
    return case.mean_and_truth(MonteCarlo(), np.zeros(case.mdp.n_states), discount_visits=False)


def direction(case: Case, least: float = CLOSE) -> Sides:
    return least, case.cosine(*without_gamma_t(case))


def wrong_way() -> Example:
    case = small_case(pay_later(), one_logit=True)
    usual, truth = without_gamma_t(case)
    story = (
        "One fair logit decides at both steps, and γ = 0.5. Taking pays 1 at the first step and -1.5 at the "
        "second. The usual sum counts the second in full, and points downhill."
    )
    return Example(case, story, direction(case), {"true gradient": truth[0], "without the weight": usual[0]})


def gradient_by_gamma() -> Chart:
    gammas = np.linspace(0, 1, 21)
    usual, truth = np.array([without_gamma_t(small_case(pay_later(g), one_logit=True)) for g in gammas]).T[0]
    return Chart(
        key="discounting-gradient",
        title="The usual gradient can point downhill",
        caption="The pay-later model. The two agree only at γ = 1.",
        x_label="discount, γ",
        y_label="gradient in the shared logit",
        x=gammas,
        series={"gradient of J": truth, r"without $\gamma^t$": usual},
    )


def spread_by_gamma(case: Case) -> Chart:
    gammas = np.array([0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99])
    pairs = [both_returns(case.mdp.with_gamma(gamma), case.policy) for gamma in gammas]
    dying, discounted = np.sqrt([[each.start_variance for each in pair] for pair in pairs]).T
    return Chart(
        key="discounting-spread",
        title="The same mean, another spread",
        caption="The return of an episode from the start.",
        x_label="discount, γ",
        y_label="standard deviation of the return",
        x=gammas,
        series={"with the discount": discounted, "with a death state": dying},
    )


STUDY = Study(
    name="discounting",
    title="Discounting and the death state",
    summary=(
        "A discount γ can be read as a chance of 1 - γ of dying after each step. Then step t is reached less "
        "often, and its term of the gradient needs a weight that nearly all code leaves out."
    ),
    claims=(
        Claim(
            key="divergence",
            statement="With no discount, values can be infinite in a task that never ends.",
            formula=r"\left|\mathbb{E}\,\sum_{t=0}^{\infty} r_t\right| = \infty",
            left="largest undiscounted value",
            relation="=",
            right="claimed",
            trials=(Trial("the model is changed so that it never ends", made_endless, most_models=FEW),),
            proviso=Trial(
                "every step pays at least 1", partial(made_endless, always_pays=True), most_models=FEW
            ),
            example=unpaid,
            says_can=True,
        ),
        Claim(
            key="death-state",
            statement="Discounting gives the same values as a chance of 1 - γ of dying at each step.",
            formula=r"\mathbb{E}\,\sum_t\, \gamma^t r_t = \mathbb{E}\,\sum_{t \leq T}\, r_t,"
            r"\ \ P(T \geq t) = \gamma^t",
            left="with a death state",
            relation="=",
            right="with the discount",
            trials=(Trial("every state is compared", death_means, stacked=True),),
            example=mortal_treadmill,
        ),
        Claim(
            key="gamma-t",
            statement="Discounting the returns, but not the steps, approximates the gradient of J.",
            formula=r"\mathbb{E}\,\sum_t\, \psi_t G_t \approx \mathbb{E}\,\sum_t\, \gamma^t \psi_t G_t",
            left="least cosine that counts",
            relation="≤",
            right="cosine with the true gradient",
            trials=(
                Trial(
                    f"the cosine with the true gradient must be at least {CLOSE}",
                    direction,
                    stacked=True,
                    applies=Case.has_gradient,
                ),
            ),
            proviso=Trial(
                "the policy is a table, and pointing uphill is enough",
                partial(direction, least=0),
                stacked=True,
            ),
            about="direction",
            example=wrong_way,
        ),
    ),
    charts=(gradient_by_gamma,),
    model_charts=(spread_by_gamma,),
)
