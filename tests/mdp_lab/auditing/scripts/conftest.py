import pytest

from mdp_lab.auditing.scripts import launching
from tests.support.warm_start import WarmStart


@pytest.fixture
def warm(monkeypatch):
    monkeypatch.setattr(launching, "start", WarmStart)
