"""Each diagnosis, on tables that are made to have it."""

import re

import numpy as np
import pytest

import mdp_lab as ml

LAKE, BIG_LAKE = ml.from_gym("FrozenLake-v1"), ml.from_gym("FrozenLake8x8-v1")
TAXI, CLIFF = ml.from_gym("Taxi"), ml.from_gym("CliffWalking")
CORRIDOR = ml.zoo.short_corridor()


def softened(mdp, policy, share):
    return (1 - share) * policy + share * ml.uniform_policy(mdp)


def always(mdp, row):
    return np.tile(row, (mdp.n_states, 1))


def with_one_mistake(mdp, share):
    """The optimal policy with one action changed, so that J is nearest to that share of the optimum."""
    best, sure = ml.optimal(mdp), np.eye(mdp.n_actions)
    changed = [
        np.where(state[:, None], action, best.policy) for state in np.eye(mdp.n_states) for action in sure
    ]
    return min(changed, key=lambda policy: abs(ml.evaluate(mdp, policy).j / best.j - share))


def diagnosis(mdp, policy, critic=lambda v: v, **options):
    return ml.check(mdp, policy, critic(ml.evaluate(mdp, policy).v), **options).diagnosis


HALF_WAY = softened(LAKE, ml.optimal(LAKE).policy, 0.5)
CASES = {
    "optimal": lambda: diagnosis(LAKE, softened(LAKE, ml.optimal(LAKE).policy, 0.002), episodes=1),
    "optimal with a poor critic": lambda: diagnosis(TAXI, ml.optimal(TAXI).policy, np.zeros_like),
    "too-random": lambda: diagnosis(LAKE, softened(LAKE, ml.optimal(LAKE).policy, 0.02), episodes=1),
    "rare-reward": lambda: diagnosis(BIG_LAKE, ml.uniform_policy(BIG_LAKE)),
    "rare-reward that it avoids": lambda: diagnosis(TAXI, always(TAXI, [0.2499] * 4 + [0.0002] * 2)),
    "rare-reward of an end to costs": lambda: diagnosis(CLIFF, always(CLIFF, [0.6, 0.1, 0.1, 0.2])),
    "collapsed": lambda: diagnosis(LAKE, softened(LAKE, always(LAKE, [0, 1, 0, 0]), 0.004)),
    "collapsed on a plateau": lambda: diagnosis(LAKE, always(LAKE, [0, 0, 0, 1])),
    "stalled near the optimum": lambda: diagnosis(LAKE, with_one_mistake(LAKE, 0.92)),
    "critic-lag": lambda: diagnosis(LAKE, HALF_WAY, np.zeros_like),
    "critic-fault": lambda: diagnosis(
        LAKE, HALF_WAY, lambda _: ml.evaluate(LAKE.with_gamma(0.9), HALF_WAY).v
    ),
    "noisy-batches": lambda: diagnosis(LAKE, HALF_WAY, episodes=2),
    "hidden-state": lambda: diagnosis(CORRIDOR, always(CORRIDOR, [2**0.5 - 1, 2 - 2**0.5])),
    "learning": lambda: diagnosis(LAKE, ml.uniform_policy(LAKE), episodes=10_000),
}


@pytest.mark.parametrize("case", CASES)
def test_each_limit_is_told_apart_in_three_sentences(case):
    found = CASES[case]()
    assert found.name == case.split()[0]
    assert len(re.findall(r"\.(\s|$)", str(found))) == 3


def test_a_report_opens_with_its_diagnosis():
    report = ml.check(LAKE, HALF_WAY)
    assert str(report).startswith(f"{report.diagnosis}\n\n")
    assert report.to_json()["diagnosis"]["name"] == report.diagnosis.name


def test_the_advised_batch_is_the_one_whose_noise_matches_its_signal():
    v = ml.evaluate(LAKE, HALF_WAY).v
    needed = ml.check(LAKE, HALF_WAY, v, episodes=2).gradient_error.episodes_needed
    assert f"about {needed:,} " in diagnosis(LAKE, HALF_WAY, episodes=2).evidence
    enough = ml.check(LAKE, HALF_WAY, v, episodes=needed)
    assert enough.gradient_error.noise == pytest.approx(1, abs=0.02)
    assert enough.diagnosis.name != "noisy-batches"


def test_hidden_state_is_blamed_only_once_the_agent_has_what_it_can_get():
    report = ml.check(CORRIDOR, always(CORRIDOR, [0.95, 0.05]), episodes=1000)
    assert report.blind_j == pytest.approx(-11.657, abs=2e-3)
    assert report.diagnosis.name != "hidden-state"


def test_hidden_state_that_does_not_matter_is_not_blamed():
    clocked = ml.with_clock(LAKE.with_gamma(0.9).with_observations(range(16)), 60)
    policy = np.tile(ml.optimal(LAKE.with_gamma(0.9)).policy, (60, 1))
    assert ml.check(clocked, policy).diagnosis.name == "optimal"


def test_a_reward_that_is_met_often_but_late_is_not_rare():
    """As in MiniGrid, the goal pays less as time goes by."""
    time = np.repeat(np.arange(50), 2)
    stops = np.tile([False, True], 50)
    model = ml.MDP.from_outcomes(
        time, 1 * stops, np.minimum(time + 1, 49), 1, stops * (1 - time / 60), stops | (time == 49), 0.99, 0
    )
    late = np.where(np.arange(50)[:, None] < 10, [0.9999, 0.0001], [0.5, 0.5])
    assert diagnosis(model, late).name != "rare-reward"
