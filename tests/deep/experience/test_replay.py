import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

from deep.actions.action_spaces import Actions
from deep.envs.spaces import Observations
from deep.experience import replay_buffer
from deep.experience.replay_buffer import ReplayBuffer
from mdp_lab.sampling.batch import Batch


def ring(capacity, rewards=(), ends=None, chunk=1):
    """Step t goes from state t to t + 1. An end is "terminated", "truncated" or "both"."""
    buffer = ReplayBuffer(capacity, Observations(Discrete(100)), Actions.of(Discrete(2)))
    t, ends = np.arange(len(rewards)), np.array(ends or [""] * len(rewards))
    flags = (np.isin(ends, [kind, "both"]) for kind in ("terminated", "truncated"))
    columns = t, t % 2, np.array(rewards, float), t + 1, *flags
    for start in range(0, len(t), chunk):
        buffer.add(Batch(*(column[start : start + chunk] for column in columns)))
    return buffer


def test_three_steps_bootstrap_with_gamma_cubed():
    found = ring(10, [1, 2, 4, 100]).transitions(np.array([0]), gamma=0.5, n=3)
    assert found.rewards + found.discounts * 8 == 4
    assert found.next_observations == 3


def test_a_return_stops_at_the_write_head():
    buffer = ring(4, [1, 2, 3, 4, 5, 6])
    found = buffer.transitions(np.flatnonzero(buffer.ring.rewards == 5), gamma=0.5, n=3)
    assert (found.rewards, found.discounts, found.next_observations) == (8, 0.25, 6)


@given(
    st.lists(st.sampled_from(["", "", "", "terminated", "truncated", "both"]), min_size=1, max_size=30),
    st.integers(1, 12),
    st.integers(1, 15),
    st.integers(1, 30),
)
def test_n_step_returns_equal_sums_over_the_latest_steps(ends, capacity, n, chunk):
    rewards = np.random.default_rng(0).normal(size=len(ends))
    buffer = ring(capacity, rewards, ends, chunk)
    found = buffer.transitions(np.arange(len(buffer)), 0.9, n)
    assert sorted(found.observations) == list(range(len(ends)))[-capacity:]
    for first, action, reward, after, discount in zip(*found[:5], strict=True):
        span = list(range(first, len(ends)))[:n]
        last = next((t for t in span if ends[t]), span[-1])
        assert reward == pytest.approx(sum(0.9 ** (t - first) * rewards[t] for t in range(first, last + 1)))
        assert discount == pytest.approx(
            0 if ends[last] in ("terminated", "both") else 0.9 ** (after - first)
        )
        assert (action, after) == (first % 2, last + 1)


@pytest.mark.parametrize(("next_start", "total"), [(2, 7), (0, 3)])
def test_no_return_spans_an_episode_that_a_resume_abandoned(next_start, total):
    buffer = ring(10, [1, 2])
    buffer.resume_at(next_start)
    buffer.add(ring(1, [4]).steps(np.array([0])))
    found = buffer.transitions(np.array([0]), gamma=1, n=3)
    assert (found.rewards, found.discounts) == (total, 1)


def test_the_summary_counts_only_what_is_still_held():
    counts = ring(3, [0] * 5).summary()["counts"]
    assert np.argwhere(counts).tolist() == [[2, 0], [3, 1], [4, 0]]
    assert not ring(3).summary()["counts"].any()


def test_a_saved_buffer_of_another_size_changes_nothing():
    buffer = ring(4, [1, 2])
    with pytest.raises(ValueError, match=r"observations have shape \(6,\), not \(4,\)"):
        buffer.load_state_dict(ring(6, [9] * 6).state_dict())
    assert buffer.ring.rewards.tolist() == [1, 2, 0, 0]


def test_a_containers_limit_counts_as_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_buffer, "CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    spaces = Observations(Box(0, 1, (1000,))), Actions.of(Discrete(2))
    limit.write_text("max\n")
    assert ReplayBuffer(2000, *spaces).capacity == 2000
    limit.write_text("8018000\n")
    with pytest.raises(
        ValueError, match=r"buffer=2,000 needs .* 8,018 bytes a step.* 500 steps would fill half"
    ):
        ReplayBuffer(2000, *spaces)
