import numpy as np
import pytest

import mdp_lab as ml
from tests.support.paths import (
    SHAPES,
    assert_close,
    cut_estimates,
    enumerate_paths,
    episode_gradients,
    score_forms,
    small_case,
)


def enumerated(paths, rollout, table, kappa, weight, *arguments):
    """The mean and the variance over every path and every place at which it may start."""
    estimates = (cut_estimates(paths, rollout, left, *arguments) for left in range(1, rollout + 1))
    samples = np.vstack([episode_gradients(paths, weight * each, table, kappa) for each in estimates])
    return paths._replace(probability=np.tile(paths.probability, rollout) / rollout).moments(samples)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("estimator", "rollout"),
    [
        (ml.GAE(0.8), 1),
        (ml.GAE(0.8), 2),
        (ml.MonteCarlo(), 4),
        (ml.TD(), 3),
        (ml.NStep(2), 5),
        (ml.NStep(4), 5),
        (ml.GAE(0.9, 4), 7),
        (ml.NStep(6), 3),
    ],
)
def test_cut_gradients_match_enumeration(shape, estimator, rollout):
    case = small_case(2, shape, gamma=1 if rollout == 4 else 0.9)
    mdp, policy, _, critic, *_ = case
    paths = enumerate_paths(mdp, policy)
    for (scores, table), discounted in zip(score_forms(case), [True, False, True], strict=True):
        mean, variance = enumerated(
            paths, rollout, table, mdp.gamma**discounted, 1, estimator, critic, policy, None
        )
        exact = ml.gradient_moments(mdp, policy, estimator, critic, scores, discounted, rollout=rollout)
        assert_close([*exact.mean, exact.variance], [*mean, variance])
        weights = ml.gradient_weights(mdp, policy, estimator, critic, discounted, rollout=rollout)
        assert_close(np.einsum("sa,sad->d", weights, table), mean)


@pytest.mark.parametrize("estimator", [ml.VTrace(0.9, 1.1, 0.8), ml.Retrace(0.8), ml.NStep(3)])
def test_cut_gradients_match_enumeration_off_policy(estimator):
    case = small_case(1, "ring")
    mdp, policy, behaviour = case[:3]
    critic, paths = case.q_critic if estimator.q_critic else case.critic, enumerate_paths(mdp, behaviour)
    ratio = np.minimum(paths.ratio(policy, behaviour), getattr(estimator, "rho_max", np.inf))
    table = score_forms(case)[0][1]
    for correction, weight in {"action": ratio, "trajectory": np.cumprod(ratio, axis=1)}.items():
        mean, variance = enumerated(paths, 4, table, mdp.gamma, weight, estimator, critic, policy, behaviour)
        options = {"behaviour": behaviour, "correction": correction, "rollout": 4}
        exact = ml.gradient_moments(mdp, policy, estimator, critic, **options)
        assert_close([*exact.mean, exact.variance], [*mean, variance])


def test_a_comparisons_gradients_and_best_lambda_feel_the_cut():
    mdp, policy, _, critic, *_ = small_case(2, "ring")
    cut, whole = (ml.compare_estimators(mdp, policy, critic, ml.GAE(0.9), rollout=n) for n in (2, None))
    table = score_forms(small_case(2, "ring"))[0][1]
    _, variance = enumerated(
        enumerate_paths(mdp, policy), 2, table, 0.9, 1, ml.GAE(0.9), critic, policy, None
    )
    assert_close([cut.gradients[0].variance, cut.curves["lambda"].variance[18]], variance)
    assert abs(whole.gradients[0].variance - variance) > 0.01
    assert cut.curves["n"].best <= 2
    assert cut.curves["lambda"].bias[-1] > 1e-3 > whole.curves["lambda"].bias[-1]
