import gymnasium as gym
import numpy as np
import pytest

import deep
import mdp_lab as ml
from deep.training import start
from mdp_lab.zoo.shorthand import from_rows
from tests.deep.learners.test_value_learner import LIMIT, unsettle, worst_error

TREE = ml.zoo.token_tree(3, length=3, levels=3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"baseline": "others", "scale": "none", "length": "none"},
        {"epochs": 2, "length": "group", "clip_high": 0.3},
        {"epochs": 2, "ratios": "cispo"},
        {"epochs": 2, "ratios": "gspo"},
    ],
)
def test_the_learners_gradient_has_the_exact_mean(options):
    with start("grpo", TREE, hidden=(3,), group=4, groups=200, **options) as run:
        agent, learner, config = run.agent, run.parts["learner"], run.agent.config
        behaviour = agent.probabilities() if config.epochs > 1 else None
        if behaviour is None:
            unsettle(agent)
        batches = [run.parts["collector"].episodes() for _ in range(60)]
        old = [None if behaviour is None else learner.log_probs(batch) for batch in batches]
        unsettle(agent)
        gradients = [-learner.gradients(*pair)["actor"] for pair in zip(batches, old, strict=True)]
        given = {"scores": deep.network_scores(agent), "behaviour": behaviour, "ratios": config.stale_ratios}
        exact, twin = (
            ml.group_moments(TREE, agent.probabilities(), group, **given).mean
            for group in (config.group_estimator, ml.Group(4))
        )
    assert worst_error(gradients, exact) < LIMIT < worst_error(gradients, twin)


def test_it_learns_a_token_tree():
    agent = deep.train("grpo", TREE, steps=20_000, baseline="others", scale="none", length="none")
    assert ml.evaluate(TREE, agent.probabilities()).j > 0.9 * ml.optimal(TREE).j


def test_training_ends_where_the_expected_update_leads():
    mdp = ml.zoo.long_shot()
    options = {"groups": 100, "lr": 0.01}  # So many that a batch's gradient is near its mean.
    ends = [deep.train("grpo", mdp, 80_000, scale=s, **options).probabilities() for s in ("std", "none")]
    assert [ml.evaluate(mdp, policy).j for policy in ends] == pytest.approx([0.5, 1], abs=0.05)


class Noise(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.np_random.random(), True, False, {}


class Unseeded(Noise):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int(np.random.default_rng().integers(2**31)))


def test_a_simulators_group_shares_its_start_and_not_its_luck():
    with start("grpo", Noise, group=3, groups=2) as run:
        batches = [run.parts["collector"].episodes() for _ in range(2)]
    starts = np.reshape([batch.observations for batch in batches], (4, 3))
    assert (starts == starts[:, :1]).all()
    assert (len(np.unique(starts)), len(np.unique([batch.rewards for batch in batches]))) == (4, 12)


def test_a_start_that_ignores_the_seed_is_refused():
    with pytest.raises(ValueError, match="one start"):
        deep.train("grpo", Unseeded, 10)


@pytest.mark.parametrize("options", [{"critic": "learned"}, {"group": 1}, {"ratios": "gspo"}])
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(ValueError, match=r"no effect|size must"):
        deep.train("grpo", TREE, 10, **options)


def test_a_check_reports_the_groups_own_gradient():
    agent = deep.train("grpo", TREE, 500, hidden=(4,), group=4, groups=3)
    exact = ml.group_moments(TREE, agent.probabilities(), ml.GRPO(4), deep.network_scores(agent))
    report = deep.check(agent)
    assert exact.cosine < 0.999
    found = report.gradient_cosine, report.gradient_error.alignment
    assert found == pytest.approx((exact.cosine, exact.alignment(3)), rel=1e-4)
    assert report.to_json()["estimator"] == "GRPO"


def test_the_rounding_of_a_return_is_no_signal():
    rows = [
        (0, 0, 1, 1, 0.1, False),
        (0, 1, 0, 1, 0.3, True),
        (1, 0, 0, 1, 0.2, True),
        (1, 1, 0, 1, 0.2, True),
    ]
    with start("grpo", from_rows(rows, gamma=1, initial=[1, 0]), group=4, groups=20) as run:
        assert not run.parts["learner"].gradients(run.parts["collector"].episodes())["actor"].any()
