"""Real code: a peer whose buffer alone looks wrong, and our own."""

import pytest

from benchmarks import audit_subjects, audits
from mdp_lab.auditing import assert_correct, audit, probes

pytestmark = pytest.mark.usefixtures("brief_audits")


def test_our_estimators_and_collectors_are_correct():
    for entry in audits.ours():
        assert_correct(entry.report)


def test_stable_baselines3_is_correct_because_its_collector_bootstraps(monkeypatch):
    torch = pytest.importorskip("torch")
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    monkeypatch.setattr(probes, "WIDE", ())

    def buffer_alone(rewards, values, episode_starts, last_value, dones, gamma, lam):
        spaces = audit_subjects.Replay.observation_space, audit_subjects.Replay.action_space
        buffer = buffers.RolloutBuffer(len(rewards), *spaces, "cpu", lam, gamma, rewards.shape[1])
        buffer.rewards, buffer.values, buffer.episode_starts = rewards, values, episode_starts
        buffer.compute_returns_and_advantage(torch.tensor(last_value), dones)
        return buffer.advantages

    report = audit(buffer_alone, layout="TN")
    assert (report.verdict, report.faults) == ("approximation", ("truncation-as-termination",))
    for entry in audits.stable_baselines3():
        assert_correct(entry.report)
