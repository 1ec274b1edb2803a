"""What the true Q and a baseline do to the policy gradient."""

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.gradients.episode import EpisodeGradient
from mdp_lab.exact.gradients.off_policy import replay_gradient
from mdp_lab.exact.gradients.reinforce import best_baseline, reinforce_gradient, signal_terms
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.terms import Setting
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import matching_steps, pay_later, two_arms


def lopsided_bandit() -> Case:
    return small_case(two_arms(), [0.9, 0.1], behaviour=[0.5, 0.5])


def q_against_returns(case: Case) -> Sides:
    return case.reinforce(signal="q").variance, case.reinforce_variance


def q_against_returns_in_one_term(case: Case) -> Sides:
    setting = Setting(case.mdp, case.policy)
    # Later steps inherit no weight.
    first_step = EpisodeGradient(as_scores(setting, case.scores), True, 1.0, 0.0)
    with_q, sampled = (signal_terms(setting, signal, 0 * case.policy) for signal in ("q", "to_go"))
    return first_step.moments(with_q).variance, first_step.moments(sampled).variance


def matching_calls() -> Example:
    case = small_case(matching_steps(), one_logit=True)
    story = (
        "One fair logit makes two calls, which cost 1 if they match and 2 if not. When the calls differ, the "
        "two sampled terms cancel. Q spoils that."
    )
    figures = {
        "variance with returns": case.reinforce_variance,
        "variance with Q": case.reinforce(signal="q").variance,
    }
    return Example(case, story, q_against_returns(case), figures)


def by_action(case: Case) -> Floats:
    """An arbitrary baseline of about the size of Q, [S, A]."""
    return np.asarray(case.behaviour * abs(case.truth.q).max(axis=1, keepdims=True))


def action_baseline(case: Case) -> Sides:
    signal = case.truth.q - by_action(case)
    found = replay_gradient(case.mdp, case.policy, case.behaviour, signal, states=case.own_states)
    return case.count * found.mean, case.count * found.truth


def cancelling_baseline() -> Example:
    case, baseline = small_case(pay_later(), one_logit=True), np.array([[0, 1], [2, 0]])
    found, alone = case.reinforce(baseline), baseline * [[1], [0]]
    figures = {
        "bias with the baseline at both steps": found.bias,
        "bias with it at the first step alone": case.reinforce(alone).bias,
        "the same, with its mean added back": reinforce_gradient(
            case.mdp, case.policy, alone, add_back=True, scores=case.scores
        ).bias,
    }
    story = (
        "One fair logit decides at both steps. The baseline is 1 for one action now and 2 for the other "
        "later, so at γ = 0.5 the biases cancel. Adding back its mean gradient always removes the bias."
    )
    return Example(case, story, (found.mean, found.truth), figures)


def v_against_none(case: Case) -> Sides:
    return case.reinforce(case.truth.v).variance, case.reinforce_variance


def noisy_baseline() -> Example:
    case = lopsided_bandit()
    best = best_baseline(case.mdp, case.policy)
    figures = {
        "variance with no baseline": case.reinforce_variance,
        "variance with V": case.reinforce(case.truth.v).variance,
        "variance with the best baseline": case.reinforce(best).variance,
        "the best baseline": best[0],
    }
    story = (
        "A softmax takes the arm that pays 1 nine times in ten. The rare arm has the large score, so the "
        "best baseline lies near its reward, far from V."
    )
    return Example(case, story, v_against_none(case), figures)


def variance_by_baseline() -> Chart:
    baselines = np.linspace(0, 1, 21)
    cases = {f"good arm {p:.0%}": small_case(two_arms(), [p, 1 - p]) for p in (0.9, 0.5, 0.1)}
    return Chart(
        key="baseline-bandit",
        title="V is not always the best baseline",
        caption="The two-arms bandit, under three policies. V is the chance of the good arm.",
        x_label="baseline",
        y_label="variance of the gradient",
        x=baselines,
        series={label: [case.reinforce(b).variance for b in baselines] for label, case in cases.items()},
    )


def variance_by_signal(case: Case) -> Chart:
    signals = {
        "return": case.reinforce(),
        "return - V": case.reinforce(case.truth.v),
        "return -\nbest baseline": case.reinforce(best_baseline(case.mdp, case.policy)),
        "Q": case.reinforce(signal="q"),
        "Q - V": case.reinforce(case.truth.v, signal="q"),
    }
    return Chart(
        key="baseline-signals",
        title="Five unbiased gradients",
        caption="All five have the same mean.",
        x_label="what multiplies the score",
        y_label="variance of an episode's gradient",
        x=list(signals),
        series={"variance": [found.variance for found in signals.values()]},
        kind="bars",
    )


BY_ACTION = Trial(
    "the policy is a table, and the baseline differs between the actions taken",
    action_baseline,
    stacked=True,
    applies=lambda case: case.differs_by_action(by_action(case)),
)

STUDY = Study(
    name="baselines",
    title="Baselines",
    summary=(
        "The policy gradient multiplies each score ψ by a signal. The sampled return G, the true Q, and "
        "either one minus a function of the state all give the same mean. They differ in variance."
    ),
    claims=(
        Claim(
            key="true-q",
            statement="The true Q in place of the sampled return lowers the gradient's variance.",
            formula=(
                r"\mathrm{Var}\,\sum_t\, \gamma^t \psi_t Q_t"
                r" \leq \mathrm{Var}\,\sum_t\, \gamma^t \psi_t G_t"
            ),
            left="variance with Q",
            relation="≤",
            right="variance with returns",
            trials=(Trial("the gradient is that of a whole episode", q_against_returns, most_models=FEW),),
            proviso=Trial("one step's term is taken alone", q_against_returns_in_one_term, most_models=FEW),
            about="variance",
            example=matching_calls,
        ),
        Claim(
            key="action-baseline",
            statement="Subtracting a baseline that depends on the action biases the gradient.",
            formula=r"\mathbb{E}\,\sum_t\, \gamma^t \psi_t\,(G_t - b(s_t, a_t)) \neq \nabla J",
            left="mean gradient",
            relation="≠",
            right="true gradient",
            trials=(BY_ACTION,),
            proviso=BY_ACTION,
            example=cancelling_baseline,
        ),
        Claim(
            key="v-baseline",
            statement="Subtracting V lowers the gradient's variance.",
            formula=(
                r"\mathrm{Var}\,\sum_t\, \gamma^t \psi_t\,(G_t - V_t)"
                r" \leq \mathrm{Var}\,\sum_t\, \gamma^t \psi_t G_t"
            ),
            left="variance with V",
            relation="≤",
            right="variance with no baseline",
            trials=(Trial("V is exact, and is subtracted from the sampled return", v_against_none),),
            example=noisy_baseline,
            about="variance",
            scatter=True,
        ),
    ),
    charts=(variance_by_baseline,),
    model_charts=(variance_by_signal,),
)
