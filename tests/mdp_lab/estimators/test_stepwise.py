import itertools

import numpy as np
import pytest

import mdp_lab as ml
from tests.support.paths import assert_close, model, small_case


def estimator(**methods):
    sound = {"rest": lambda self, step: (ml.td_error(step), step.gamma / 2)}
    return type("Mine", (ml.Estimator,), sound | methods)()


def with_reward(change):
    return estimator(rest=lambda self, step: (ml.td_error(step._replace(reward=change(step.reward))), 0.5))


CALLS = itertools.count()
LEAKY = {
    "standardised": with_reward(lambda r: (r - r.mean()) / (r.std() + 1e-8)),
    "scaled by the largest": with_reward(lambda r: r / np.abs(r).max()),
    "clipped at a quantile": with_reward(lambda r: np.minimum(r, np.quantile(r, 0.99))),
    "with a neighbour": with_reward(lambda r: r + np.roll(r, 1, axis=0)),
    "by position": with_reward(lambda r: (r.T * 0.9 ** np.arange(len(r))).T),
    "by the batch's size": with_reward(lambda r: r / r.size),
    "by slope": with_reward(lambda r: np.gradient(r, axis=0)),
    "in the trace": estimator(rest=lambda self, step: (step.reward, 0.5 / (1 + step.reward.std()))),
    "in the first step": estimator(first=lambda self, step: (step.reward - step.reward.mean(), 0.5)),
    "in the target": estimator(target=lambda self, step: (step.reward - step.reward.mean(), 0.5)),
    "in the weight": estimator(first_weight=lambda self, step: step.ratio / np.mean(step.ratio)),
}
UNSTEADY = {
    "random": with_reward(lambda r: r + np.random.default_rng().normal(size=r.shape)),
    "counting": with_reward(lambda r: r * next(CALLS)),
}
MDP, POLICY, _, CRITIC, *_ = small_case(0, "ring")
REWARDS = np.random.default_rng(0).normal(size=(6, 2))
FLAGS = np.zeros((6, 2), bool)
USES = [
    lambda e: ml.moments(MDP, POLICY, e, CRITIC),
    lambda e: ml.target_moments(MDP, POLICY, e, CRITIC),
    lambda e: ml.gradient_moments(MDP, POLICY, e, CRITIC),
    lambda e: ml.gradient_weights(MDP, POLICY, e, CRITIC, rollout=3),
    lambda e: ml.fixed_point(MDP, POLICY, e),
    lambda e: ml.compare_estimators(MDP, POLICY, CRITIC, e, gradients=False),
    lambda e: ml.fit_values(ml.sample_episodes(MDP, POLICY, 20, seed=0), 3, e, 0.9),
    lambda e: ml.estimate(e, REWARDS, REWARDS, REWARDS, FLAGS, FLAGS),
    lambda e: ml.estimate(e, *[REWARDS.astype(np.float32)] * 3, FLAGS, FLAGS),
]


@pytest.mark.parametrize("name", LEAKY | UNSTEADY)
def test_it_is_refused_wherever_an_estimator_is_accepted(name):
    for use in USES:
        with pytest.raises(ValueError, match="step by step" if name in LEAKY else "second call"):
            use((LEAKY | UNSTEADY)[name])


def test_it_is_refused_even_where_the_table_hides_it():
    with pytest.raises(ValueError, match="step by step"):
        ml.moments(model(0, 0, 0, 1, 1, gamma=0.9), [0], LEAKY["scaled by the largest"])


def test_a_quantile_is_refused_where_the_table_has_ties_at_both_ends():
    lake, clipped = ml.from_gym("FrozenLake-v1"), with_reward(lambda r: r.clip(*np.quantile(r, [0.01, 0.99])))
    with pytest.raises(ValueError, match="step by step"):
        ml.gradient_moments(lake, ml.uniform_policy(lake), clipped)


def test_an_agent_refuses_it():
    import deep

    with pytest.raises(ValueError, match="step by step"):
        deep.train("a2c", MDP, steps=200, advantage=LEAKY["standardised"])


def test_sound_estimators_pass():
    for use in USES:
        use(estimator())
    curved = estimator(rest=lambda self, step: (np.tanh(ml.td_error(step)), np.exp(-np.abs(step.value))))
    for use in USES[:4] + USES[-2:]:
        use(curved)
    assert_close(USES[2](estimator()).mean, USES[2](ml.GAE(0.5)).mean)
