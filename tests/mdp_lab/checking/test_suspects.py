"""Critics are trained here by plain sweeps with a planted fault, and the check must name that fault alone."""

from dataclasses import replace

import numpy as np
import pytest

import mdp_lab as ml

LIMIT = 6


@pytest.fixture(scope="module")
def world():
    mdp = ml.zoo.random_model(states=8, actions=2, outcomes=3, termination=0.12, seed=1, gamma=0.9)
    rewards = 3 * np.abs(mdp.reward) * (mdp.state % 3)
    mdp = replace(mdp, reward=rewards, time_limit=LIMIT).with_initial(0)
    return mdp, np.random.default_rng(0).dirichlet([2, 2], 8)


def swept(mdp, policy, fault=None, sweeps=400, start=0.0):
    """Q after expected one-step updates, each state weighted as episodes with a time limit meet it."""
    chance = policy[mdp.state, mdp.action] * mdp.probability * ~mdp.terminated
    at_step = [mdp.initial]
    for _ in range(mdp.time_limit - 1):
        at_step.append(np.bincount(mdp.next_state, at_step[-1][mdp.state] * chance, mdp.n_states))
    last = (at_step[-1] / np.maximum(sum(at_step), 1e-300))[mdp.state]
    gamma = {"wrong-gamma": 0.9 * 0.95}.get(fault, mdp.gamma)
    reward = mdp.reward.clip(-1, 1) if fault == "clipped-rewards" else mdp.reward
    q = np.full(policy.shape, start)
    for _ in range(sweeps):
        v = q.max(1) if fault == "optimal-values" else (policy * q).sum(1)
        after, reset = v[mdp.next_state], mdp.initial @ v
        at_end = {"termination-ignored": after, "termination-bootstraps-from-reset": reset}.get(fault, 0)
        at_limit = {
            "truncation-as-termination": 0,
            "truncation-bootstraps-from-reset": reset,
            "truncation-bootstraps-from-current": v[mdp.state],
        }.get(fault, after)
        targets = reward + gamma * np.where(mdp.terminated, at_end, (1 - last) * after + last * at_limit)
        q = np.bincount(mdp.pair, mdp.probability * targets).reshape(q.shape)
    return q


@pytest.mark.parametrize("q_critic", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        None,
        "truncation-as-termination",
        "truncation-bootstraps-from-reset",
        "truncation-bootstraps-from-current",
        "termination-ignored",
        "termination-bootstraps-from-reset",
        "wrong-gamma",
        "clipped-rewards",
        "optimal-values",
    ],
)
def test_each_fault_is_named(world, fault, q_critic):
    mdp, policy = world
    q = swept(mdp, policy, fault)
    v = q.max(1) if fault == "optimal-values" else (policy * q).sum(1)
    report = ml.check(mdp, policy, (q if q_critic else v).astype(np.float32))
    assert report.faults == ((fault,) if fault else ())


@pytest.mark.parametrize(("limit", "critic"), [(10, 9.17), (200, 66.89), (10, 9.0)])
def test_the_treadmill(limit, critic):
    treadmill = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1, gamma=0.99, time_limit=limit)
    report = ml.check(treadmill, [0], [critic])
    assert report.faults == ("truncation-as-termination",)
    assert f"treated as termination ({limit} steps, one-step targets)" in str(report)


@pytest.mark.parametrize("critic", [0, 0.3, 1.5, 30, 47, 80, 97, 100, 103, 150])
def test_one_value_is_not_explained_away(critic):
    treadmill = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1, gamma=0.99, time_limit=10)
    assert ml.check(treadmill, [0], [critic]).faults == ()


def test_monte_carlo_targets_have_a_fixed_point_of_their_own():
    treadmill = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1, gamma=0.99, time_limit=10)
    mean_return = np.mean([sum(0.99**t for t in range(left)) for left in range(1, 11)])
    (suspect,) = ml.check(treadmill, [0], [mean_return]).suspects
    assert "Monte Carlo targets" in suspect.cause


def test_the_wrong_gamma_is_recovered_through_noise(world):
    mdp, policy = world
    v = ml.evaluate(mdp.with_gamma(0.7), policy).v
    (suspect,) = ml.check(mdp, policy, v * np.random.default_rng(0).normal(1, 0.005, 8)).suspects
    assert float(suspect.cause.split()[3].rstrip(",")) == pytest.approx(0.7, abs=0.005)


def test_taxi_planned_without_its_terminal_flags():
    taxi = ml.from_gym("Taxi")
    policy = ml.optimal(taxi).policy
    endless = ml.evaluate(replace(taxi, terminated=np.zeros_like(taxi.terminated)), policy).v
    assert ml.check(replace(taxi, time_limit=None), policy, endless).faults == ("termination-ignored",)


@pytest.mark.parametrize(("blunders", "faults"), [(0.06, ()), (0.9, ("clipped-rewards",))])
def test_a_flat_critic_on_taxi_is_accused_only_far_from_the_mean_value(blunders, faults):
    """It drives about, and on one errand in twelve may drop off for -10. Clipped, every step pays -1."""
    taxi, rng = ml.from_gym("Taxi"), np.random.default_rng(0)
    policy = np.tile([0.25, 0.25, 0.25, 0.25, 0, 0], (500, 1))
    careless = np.arange(500) % 20 == 1  # The passenger waits at one stop.
    policy[careless] = (1 - blunders) * policy[careless] + [0, 0, 0, 0, 0, blunders]
    assert ml.check(taxi, policy, -100 + 0.05 * rng.normal(size=500)).faults == faults


def test_holes_that_training_never_corrects():
    lake = replace(ml.from_gym("FrozenLake-v1"), time_limit=None)
    policy = 0.8 * ml.optimal(lake).policy + 0.05
    v, holes = np.zeros(16), {5: 0.4, 7: -0.2, 11: 0.1, 12: 0.3, 15: 0.2}
    for _ in range(1500):
        v[list(holes)] = list(holes.values())
        chance = policy[lake.state, lake.action] * lake.probability
        v = np.bincount(lake.state, chance * (lake.reward + 0.99 * v[lake.next_state]))
    v[list(holes)] = list(holes.values())
    assert ml.check(lake, policy, v).faults == ("termination-ignored",)


@pytest.mark.parametrize("model", ["lake", "random"])
def test_correct_critics_are_never_accused(world, model):
    """Noisy, scaled, shifted, untrained and half-trained ones."""
    lake = replace(ml.from_gym("FrozenLake-v1"), time_limit=30)
    mdp, policy = world if model == "random" else (lake, 0.6 * ml.optimal(lake).policy + 0.1)
    v, rng = ml.evaluate(mdp, policy).v, np.random.default_rng(0)
    size = np.abs(v).mean()
    critics = [v + rng.normal(0, noise * size, len(v)) for noise in (1e-6, 1e-3, 0.01, 0.05, 0.2, 1)]
    critics += [scale * v + shift * size for scale in (0, 0.5, 0.9, 1) for shift in (0, -0.2, 1)]
    critics += [(policy * swept(mdp, policy, sweeps=sweeps)).sum(1) for sweeps in (3, 10, 20, 50)]
    assert [ml.check(mdp, policy, critic).faults for critic in critics] == [()] * len(critics)


@pytest.mark.parametrize(
    ("seed", "states", "termination", "gamma", "shift", "sweeps"),
    [(134, 5, 0, 0.97, 0, 5), (139, 3, 0.1, 0.97, 1.5, 10)],
)
def test_a_young_critic_is_not_taken_for_one_that_stops_at_the_time_limit(
    seed, states, termination, gamma, shift, sweeps
):
    """Both are sums of the first few rewards. These two pass very close to the fault's fixed point."""
    mdp = ml.zoo.random_model(states, 2, 2, termination, seed, gamma)
    mdp = replace(mdp, reward=mdp.reward + shift, time_limit=12)
    policy = np.random.default_rng(seed).dirichlet([2, 2], states)
    for fault, count in (None, sweeps), ("truncation-as-termination", 900):
        critic = (policy * swept(mdp, policy, fault, count)).sum(1)
        assert ml.check(mdp, policy, critic).faults == ((fault,) if fault else ())
