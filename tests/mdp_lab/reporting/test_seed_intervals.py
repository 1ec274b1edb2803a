import numpy as np
import pytest
from scipy import stats

from mdp_lab.reporting.intervals import across_seeds

TRIALS = 600


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_the_interval_covers_the_true_mean_as_often_as_it_says(seeds):
    _, low, high = across_seeds(np.random.default_rng(1).normal(7, 2, (seeds, TRIALS)))
    assert np.mean((low <= 7) & (high >= 7)) == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / TRIALS))


def test_many_seeds_give_students_interval():
    values = np.random.default_rng(2).normal(size=200)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert across_seeds(values)[1:] == pytest.approx(tuple(expected), abs=0.2 * stats.sem(values))


def test_seeds_that_agree_give_no_interval_and_nor_does_one_seed():
    mean, low, high = across_seeds([[0, 3, 0.1 + 0.2, 1e-20], [0, 3, 0.3, 2e-20], [0, 3, 0.3, 3e-20]])
    assert mean[:2].tolist() == [0, 3]
    assert np.isnan([low[:3], high[:3]]).all()
    assert low[3] < 1e-20 < 3e-20 < high[3]
    mean, low, high = across_seeds([[1.0, 2.0]])
    assert mean.tolist() == [1, 2]
    assert np.isnan([low, high]).all()
