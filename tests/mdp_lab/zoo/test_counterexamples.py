import pytest

from mdp_lab import zoo


@pytest.mark.parametrize("k", ["many", None, float("nan")])
def test_the_sine_bandit_checks_its_frequency(k):
    with pytest.raises(ValueError, match=r"^sine-bandit: k"):
        zoo.make("sine-bandit", k=k)
