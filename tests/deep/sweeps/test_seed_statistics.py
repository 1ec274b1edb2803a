from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import deep
from deep.sweeps.job import Record
from deep.sweeps.seed_statistics import interquartile_mean, paired_difference

TRIALS = 100


@pytest.fixture(scope="module")
def results():
    """One setting at which four seeds in ten fail, and one that is 0.1 better on every seed."""
    real = deep.sweep(agents="a2c", envs="chain", seeds=1, steps=1, options={"lr": [0.01, 0.1]}, jobs=0)
    records = {}
    for index, setting in enumerate(real.settings):
        for seed in range(10):
            final = {"j": (0.0 if seed < 4 else 0.7) + 0.1 * index}
            records[setting.run_name(seed)] = Record(final=final, curve={0: {"j": 0.0}, 1: final})
    return replace(real, seeds=range(10), records=records)


def test_failed_seeds_show_in_the_summary_the_table_and_the_picture(results):
    first = results.summary[0]
    assert [first[name] for name in ("mean", "iqm", "min", "max")] == pytest.approx([0.42, 2.8 / 6, 0, 0.7])
    assert "0 0 0 0 0.7 0.7 0.7 0.7 0.7 0.7" in str(results)
    assert len(results.seed_curves) == 2 * 10 * 2
    ends = [line.get_ydata()[-1] for line in results.plot().axes[-1].lines]
    assert (len(ends), ends.count(0)) == (22, 4)


def test_a_difference_pairs_the_seeds(results):
    (row,) = results.differences
    assert (row["lr"], row["baseline"], row["seeds"]) == (0.1, "a2c lr=0.01", 10)
    margin = 0.8 * (1 - 0.025 ** (1 / 10))  # Clopper and Pearson's chance of a seed that disagrees.
    assert [row["mean"], row["low"], row["high"]] == pytest.approx(
        [0.1, 0.1 - margin, 0.1 + margin], abs=0.01
    )
    opposite = [-row[name] for name in ("mean", "high", "low")]
    assert results.difference({"lr": 0.01}, {"lr": 0.1}) == pytest.approx(opposite)
    with pytest.raises(ValueError, match="fits 2 settings"):
        results.difference({"agent": "a2c"}, {"lr": 0.1})


def test_seeds_that_all_score_nothing_do_not_show_that_settings_are_equal():
    assert paired_difference({0: 0, 1: 0}, {0: 0, 1: 0}) == (0, -np.inf, np.inf)


@pytest.mark.parametrize("score", [0.0, 500.0])
def test_seeds_that_all_agree_give_no_interval_anywhere(results, score):
    alike = {name: Record(final={"j": score}, curve={1: {"j": score}}) for name in results.records}
    found = replace(results, records=alike)
    first, point = found.summary[0], found.curves[0]
    assert (first["mean"], first["iqm"], point["mean"]) == (score,) * 3
    assert {first[end] for end in ("low", "high", "iqm_low", "iqm_high")} | {point["low"]} == {None}
    assert f"[{score:g}, {score:g}]" not in str(found)
    assert "no interval" in str(found)
    assert "no interval" not in str(results)


def test_a_schedule_is_picked_as_the_grid_spelt_it():
    rates = [0.01, "linear:1e-1:0"]
    found = deep.sweep(agents="grpo", envs="chain", seeds=2, steps=1, options={"lr": rates}, jobs=0)
    j = np.reshape([row["j"] for row in found.rows], (2, 2)).mean(1)
    assert found.difference({"lr": rates[1]}, {"lr": rates[0]}).mean == pytest.approx(j[1] - j[0])
    assert j[1] != j[0]


def test_a_difference_is_near_the_paired_t_interval_over_the_common_seeds():
    one, other = np.random.default_rng(0).normal(size=(2, 12))
    found = paired_difference(dict(enumerate(one)) | {99: 1e6}, dict(enumerate(other)))
    low, high = stats.ttest_rel(one, other).confidence_interval()
    assert found[1:] == pytest.approx((low, high), abs=0.05 * (high - low))


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize(("failing", "truth"), [(0, 10), (0.5, 5)])
def test_the_interquartile_mean_is_covered(seeds, failing, truth):
    rng, covered = np.random.default_rng(seeds), 0
    for _ in range(TRIALS):
        values = 10 * (rng.random(seeds) >= failing) + rng.normal(size=seeds)
        mean, low, high = interquartile_mean(values)
        assert mean == pytest.approx(stats.trim_mean(values, 0.25))
        covered += low <= truth <= high
    possible = 1 - 2 * failing**seeds  # Seeds that all fail, or all succeed, cannot show the other mode.
    assert covered >= stats.binom.ppf(0.001, TRIALS, min(0.95, possible))
