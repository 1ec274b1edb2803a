"""Compare a policy and its critic with the truth."""

from dataclasses import replace
from typing import Any

from mdp_lab.checking.callables import critic_table, policy_table
from mdp_lab.checking.critic import Target, soft_target
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.policy_weights import GivenScores, PolicyWeights, softmax_weights
from mdp_lab.estimators.descriptions import GAE, Estimator, MonteCarlo
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.terms import Setting
from mdp_lab.exact.values import evaluate_with_visits
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.policies import as_critic
from mdp_lab.validation import non_negative, shown, whole_number

USUAL_LAM = 0.95
USUAL_EPISODES = 32


def check(
    mdp: MDP,
    policy: Any,
    critic: Any = None,
    *,
    estimator: Estimator | None = None,
    episodes: int = USUAL_EPISODES,
    scores: Any = None,
    time_limit: int | None = None,
    temperature: float = 0.0,
    target: Target | None = None,
) -> ExactReport:
    """How good `policy` is, how wrong `critic` is, and what that does to the gradient.

    Each is a table, or a function of one observation (by default the state's index): `policy(x)` gives
    probabilities or an action, and may take the legal actions as a second argument.
    `critic(x)` gives V or a row of Q. With no critic, the gradient is REINFORCE's. It is that of a tabular
    softmax unless `scores` [S, A, D] is given, and uses `estimator` (GAE at 0.95) on batches of `episodes`.
    `time_limit` (the model's) changes no value, but says which faults are possible. With a `temperature` the
    critic is soft: it counts that much reward for each nat of entropy, and so do the advantages and the
    gradient. `target` is what the critic should equal, where that is not the policy's own V or Q.

    >>> mdp = MDP.from_outcomes([0], [0], [0], 1.0, reward=1.0, gamma=0.99, time_limit=10)
    >>> report = check(mdp, [0], [9.17])
    >>> round(report.rmse, 2), report.faults
    (90.83, ('truncation-as-termination',))
    """
    require_mdp(mdp)
    limit = mdp.time_limit if time_limit is None else whole_number(time_limit, "time_limit")
    table = None if critic is None else critic_table(mdp, critic)
    if target is not None:
        values = as_critic(mdp, target.values, "target", ndim=None if table is None else table.ndim)
        target = replace(target, values=values)
    estimator = given_or_usual(estimator, has_critic=table is not None)
    episodes, truth = whole_number(episodes, "episodes"), evaluate_with_visits(mdp, policy_table(mdp, policy))
    if temperature := non_negative(temperature, "temperature"):
        if target is not None:
            raise ValueError("temperature and target both say what the critic should equal: give one")
        target = soft_target(mdp, truth.policy, temperature, is_q=table is not None and table.ndim == 2)
    if scores is None:
        weights: PolicyWeights = softmax_weights(Setting.of(truth))
    else:
        weights = GivenScores(as_scores(Setting.of(truth), scores))
    learning = Learning(estimator, estimator, episodes, weights=weights)
    label = target.label if target else "Q" if table is not None and table.ndim == 2 else "V"
    return ExactReport(
        truth, table, learning, target, name=mdp.name, gamma=mdp.gamma, should_equal=label, time_limit=limit
    )


def given_or_usual(estimator: Estimator | None, has_critic: bool) -> Estimator:
    if not isinstance(estimator, Estimator | None) or (estimator and estimator.q_critic):
        raise ValueError(f"estimator must estimate advantages, as GAE(0.95) does, not {shown(estimator)}")
    return estimator or (GAE(USUAL_LAM) if has_critic else MonteCarlo())
