import pytest

from mdp_lab.auditing import probes


@pytest.fixture
def brief_audits(monkeypatch):
    """Leave out the largest probes, which are most of an audit's time, where a test is not about them."""
    monkeypatch.setattr(probes, "LONG", probes.LONG[:1])
    monkeypatch.setattr(probes, "LARGE", ())
