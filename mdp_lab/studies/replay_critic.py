"""What a critic learns from a buffer that an older policy filled."""

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import backup, best, largest
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.fixed_points import replay_fixed_point
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.values import evaluate
from mdp_lab.model.policies import masked
from mdp_lab.sampling.batch import Batch
from mdp_lab.sampling.prediction import td_lambda
from mdp_lab.sampling.sampler import sample_rollout
from mdp_lab.studies.baselines import lopsided_bandit
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.classic import baird, baird_features
from mdp_lab.zoo.counterexamples import bait

SETTLED, MOST_SWEEPS = 1e-12, 50_000


def replayed_v(case: Case) -> tuple[Floats, Floats]:
    """Where the critic ends up, and the older policy's V, at the states that the buffer holds."""
    found = replay_fixed_point(case.mdp, case.policy, case.behaviour)
    seen = found.weights > 0
    return seen * found.values, seen * evaluate(case.mdp, case.behaviour).v


def old_value() -> Example:
    case = lopsided_bandit()
    learned, older = replayed_v(case)
    story = "The buffer pulled each arm equally often. The policy now takes the good one nine times in ten."
    return Example(case, story, (learned, older), {"the critic learns": learned[0], "true V": case.truth.j})


def table_q(case: Case) -> Sides:
    found = replay_fixed_point(case.mdp, case.policy, case.behaviour, q_critic=True)
    seen = found.weights > 0
    return seen * found.values, seen * case.truth.q


def linear_q(case: Case, features: Floats) -> tuple[Floats, Floats]:
    """Where a linear Q critic ends up, on the behaviour's data and on the policy's; inf if it diverges."""
    points = [
        replay_fixed_point(case.mdp, case.policy, acting, True, features)
        for acting in (case.behaviour, case.policy)
    ]
    replayed, fresh = (np.where(point.stable, point.values, np.inf) for point in points)
    return replayed, fresh


def bairds_case() -> Case:
    return small_case(baird(), [0.0, 1.0], behaviour=[6 / 7, 1 / 7])


def bairds_star() -> Example:
    case = bairds_case()
    replayed, fresh = linear_q(case, np.kron(baird_features()[:, None], np.eye(2)))
    story = (
        "Baird's example (1995), with his features for each action. Nothing is paid, so weights of 0 are "
        "exact, yet the updates on the behaviour's data move away from them."
    )
    figures = {"limit on the policy's data": largest(fresh), "limit on the behaviour's": largest(replayed)}
    return Example(case, story, (replayed, fresh), figures)


def q_learning(case: Case) -> tuple[Floats, Floats]:
    """Watkins's mean update, with each action moved as often as the behaviour takes it."""
    mdp, q = case.mdp, np.zeros(case.policy.shape)
    rate = case.behaviour / case.behaviour.max(axis=1, keepdims=True)
    for _ in range(MOST_SWEEPS):
        error = backup(mdp, best(masked(mdp, q))) - q
        if largest(error) <= SETTLED * largest(q):
            return q, optimal(mdp).finite.q
        q += rate * error
    raise TooLargeError(f"Q-learning has not settled after {MOST_SWEEPS:,} sweeps")


def free_wait() -> Example:
    case = small_case(bait())
    learned, best_q = q_learning(case)
    story = (
        "Waiting is free, biting pays 1 and then -2, and γ = 1. Waiting copies the early value of biting, "
        "and then keeps it for ever by bootstrapping from itself."
    )
    return Example(
        case, story, (learned, best_q), {"learned Q of waiting": learned[0, 0], "optimal": best_q[0, 0]}
    )


def error_by_age(case: Case) -> Chart:
    shares = np.linspace(0, 1, 11)
    mixes = [(1 - share) * case.policy + share * case.behaviour for share in shares]
    return Chart(
        key="replay-critics",
        title="A V critic follows the buffer",
        caption="Where a table converges, given endless data. Errors are weighted by the data.",
        x_label="share of actions from the older policy",
        y_label="RMSE against the true values",
        x=shares,
        series={
            f"{name} critic": [
                replay_fixed_point(case.mdp, case.policy, mix, name == "Q").rmse for mix in mixes
            ]
            for name in "VQ"
        },
    )


def bairds_divergence() -> Chart:
    case, lengths = bairds_case(), np.arange(1, 21) * 100

    def sizes(acting: Floats) -> list[float]:
        run = sample_rollout(case.mdp, acting, int(lengths[-1]), seed=0)
        ratios = case.policy[run.observations, run.actions] / acting[run.observations, run.actions]
        start, found = baird_features() @ [1, 1, 1, 1, 1, 1, 10, 1], []
        for n in lengths:
            steps = Batch(**{name: column[:n] for name, column in vars(run).items()})
            values = td_lambda(
                steps, baird_features(), case.mdp.gamma, 0, 0.01, ratios=ratios[:n], start=start
            )
            found.append(largest(values))
        return found

    return Chart(
        key="replay-baird",
        title="With features, old data can diverge",
        caption="Sampled: linear TD for V on Baird's example, with importance ratios. The true V is 0.",
        x_label="steps",
        y_label="largest error of the critic",
        x=lengths,
        series={"the behaviour's data": sizes(case.behaviour), "the policy's data": sizes(case.policy)},
        log="y",
    )


TABLE = Trial("the critic is a table and every action is tried", table_q, stacked=True)

STUDY = Study(
    name="replay-critic",
    title="Replay: the critic",
    summary=(
        "A buffer holds the actions of an older policy μ. A V critic averages over them, and a Q critic "
        "takes the action as an input. Each trial finds where the critic converges, given endless data."
    ),
    claims=(
        Claim(
            key="replay-v",
            statement="Under replay, a V critic aims at the values of the policy that filled the buffer.",
            formula=r"\hat V \to V^{\mu}",
            left="the critic's limit",
            relation="=",
            right="the older policy's V",
            trials=(Trial("the critic is a table", replayed_v, stacked=True),),
            example=old_value,
        ),
        Claim(
            key="replay-q",
            statement="A Q critic learns the current policy's values, whoever chose the stored actions.",
            formula=r"\hat Q \to Q^{\pi}",
            left="the critic's limit",
            relation="=",
            right="the policy's Q",
            trials=(TABLE,),
            proviso=TABLE,
            example=bairds_star,
        ),
        Claim(
            key="q-learning",
            statement="With discrete actions no actor is needed: Q-learning reaches the optimal Q.",
            formula=r"\hat Q \leftarrow r + \gamma \max_{a'} \hat Q(s', a') \ \Rightarrow \ \hat Q \to Q^*",
            left="Q-learning's limit",
            relation="=",
            right="optimal Q",
            trials=(
                Trial("a table takes mean updates, and every action is tried", q_learning, stacked=True),
            ),
            proviso=Trial(
                "it is a table, every action is tried and γ is below 1",
                q_learning,
                stacked=True,
                applies=lambda case: case.mdp.gamma < 1,
                most_models=FEW,
            ),
            example=free_wait,
        ),
        Claim(
            key="reuse",
            statement="Reusing transitions saves steps of the environment.",
            formula=r"\bar J_{\mathrm{used\ once}} < \bar J_{\mathrm{replayed}}",
            left="mean score, used once",
            relation="<",
            right="mean score, replayed",
        ),
    ),
    charts=(bairds_divergence,),
    model_charts=(error_by_age,),
)
