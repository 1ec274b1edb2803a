import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdp_lab as ml
from mdp_lab.sampling import sampler
from mdp_lab.sampling.sampler import Sampler

MDP = ml.zoo.random_model(4, 3, 4, termination=0.25, seed=1, gamma=0.9).with_initial([0.5, 0, 0.2, 0.3])
POLICY = np.array([[0.2, 0, 0.8], [0.1, 0.6, 0.3], [0, 1, 0], [0.5, 0.25, 0.25]])


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(vars(first).values(), vars(second).values(), strict=True))


@given(st.lists(st.sampled_from([0, 1e-12, 0.1, 1, 1, 3, 50]), min_size=1, max_size=12).filter(any))
def test_an_alias_table_holds_exactly_its_distribution(weights):
    shares = np.array(weights) / sum(weights)
    cut, alias = sampler._aliases(shares, np.array([0, shares.size], dtype=np.int32))
    kept = np.clip(cut, 0, 1)
    held = (kept + np.bincount(alias, 1 - kept, shares.size)) / shares.size
    np.testing.assert_allclose(held, shares, rtol=0, atol=1e-14)
    assert not held[shares == 0].any()


def test_first_steps_are_the_tables_rows_at_their_probabilities():
    n = 200_000
    steps = ml.sample_episodes(MDP, POLICY, n, seed=0, time_limit=1)
    order = np.argsort(MDP.reward)
    row = order[np.searchsorted(MDP.reward[order], steps.rewards)]  # Every row has its own reward.
    listed = MDP.state, MDP.action, MDP.reward, MDP.next_state, MDP.terminated
    assert all(np.array_equal(a[row], b) for a, b in zip(listed, vars(steps).values(), strict=False))
    chance = MDP.initial[MDP.state] * POLICY[MDP.state, MDP.action] * MDP.probability
    gaps = np.abs(np.bincount(row, minlength=chance.size) - n * chance)
    assert (gaps <= 4.5 * np.sqrt(n * chance * (1 - chance))).all()


@pytest.mark.parametrize(("state", "action"), [(None, None), (1, None), (0, 1)])
def test_returns_agree_with_the_exact_values_from_any_start(state, action):
    n, exact = 100_000, ml.return_moments(MDP, POLICY)
    if state is None:
        mean, variance = exact.start_mean, exact.start_variance
    elif action is None:
        mean, variance = exact.mean[state], exact.variance[state]
    else:
        mean, variance = exact.action_mean[state, action], exact.action_variance[state, action]
    episodes = ml.sample_episodes(MDP, POLICY, n, seed=0, state=state, action=action)
    tolerance = 4 * np.sqrt(variance / n)
    assert episodes.lengths.shape == (n,)
    assert abs(episodes.returns(0.9).mean() - mean) < tolerance
    assert abs(episodes.returns(0.5).mean() - mean) > tolerance


def test_episodes_are_whole_and_in_order():
    episodes = ml.sample_episodes(ml.zoo.chain(40), [1] * 40, 3, seed=0)
    assert episodes.observations.tolist() == list(range(39)) * 3
    assert (episodes.starts.tolist(), episodes.lengths.tolist()) == ([0, 39, 78], [39] * 3)
    assert np.flatnonzero(episodes.terminated).tolist() == [38, 77, 116]
    np.testing.assert_allclose(episodes.returns(0.9), 0.9**38)


def test_a_rollout_resets_without_filler_and_keeps_the_real_next_state():
    batch = ml.sample_rollout(ml.zoo.cycle(5), [1] * 5, 7, time_limit=3)
    assert batch.observations.tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert batch.next_observations.tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert batch.truncated.tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert not batch.terminated.any()


def test_each_copy_follows_its_own_path_across_blocks_calls_and_pickles():
    whole = ml.sample_rollout(MDP, POLICY, 3000, 3, seed=5, time_limit=4)
    running = ~(whole.terminated | whole.truncated)[:-1]
    assert (whole.observations[1:] == whole.next_observations[:-1])[running].all()
    assert set(whole.observations[1:][~running]) == {0, 2, 3}
    sampler = Sampler(MDP, 3, seed=np.random.default_rng(5), time_limit=4)
    parts = sampler.rollout(POLICY, 7), pickle.loads(pickle.dumps(sampler)).rollout(POLICY, 2993)
    assert same(whole, ml.Batch(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True))))
    assert not same(whole, ml.sample_rollout(MDP, POLICY, 3000, 3, seed=6, time_limit=4))


def test_a_policy_that_never_ends_is_an_error_that_names_the_state(monkeypatch):
    monkeypatch.setattr(sampler, "PATIENCE", 10_000)
    with pytest.raises(ValueError, match=r"in state s1, .* time_limit"):
        ml.sample_episodes(ml.zoo.death_state(), ["rest"] * 4, 10)
    with pytest.raises(ValueError, match="past the limit"):
        ml.sample_episodes(ml.zoo.cycle(), [1] * 10, 10**6, time_limit=1000)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"policy": POLICY * 0.5}, "state 0 sum to 0.5"),
        ({"policy": POLICY * np.nan}, "probability nan"),
        ({"policy": POLICY + np.array([0.1, -0.1, 0])}, "state 0, action 1 has probability -0.1"),
        ({"policy": POLICY.T}, "shape"),
        ({"steps": 0}, "steps"),
        ({"steps": 10**12}, "past the limit"),
        ({"n_envs": 10**12}, "past the limit"),
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "seed"),
        ({"state": 4}, "no state 4"),
        ({"action": 3}, "no action 3"),
        ({"time_limit": 0}, "time_limit"),
    ],
)
def test_bad_arguments_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        ml.sample_rollout(MDP, **{"policy": POLICY, "steps": 5} | keywords)


@pytest.mark.parametrize("state", [-1, 4])
def test_restored_states_are_checked_before_the_kernel_reads_them(state):
    sampler = Sampler(MDP)
    sampler.states[0] = state
    with pytest.raises(ValueError, match="from 0 to 3"):
        sampler.rollout(POLICY, 1)
