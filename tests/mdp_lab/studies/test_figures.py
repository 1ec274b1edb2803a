"""The numbers in the report, against values worked by hand, closed forms and other parts of the package."""

import itertools
import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.studies import baselines, critic_fits, episode_batches, lag, reparameterisation
from mdp_lab.studies.claim_cases import random_cases, small_case
from mdp_lab.studies.episode_batches import all_batches, two_step_case
from mdp_lab.studies.running import examine
from mdp_lab.studies.study_list import STUDIES

CLAIMS = {claim.key: claim for study in STUDIES.values() for claim in study.claims}


def sine_variances(k):
    """From E cos(2 k a) = exp(-2 k^2), and its second derivative in k."""
    squared_mean, wave = k**2 * math.exp(-(k**2)), math.exp(-2 * k**2)
    return k**2 * (1 + wave) / 2 - squared_mean, (1 - (1 - 4 * k**2) * wave) / 2 - squared_mean


def coin_loop_errors():
    """Two episodes of lengths a and b, where V is 2. TD fits the mean length."""
    a, b = np.ogrid[1:80, 1:80]
    fits = (a + b) / 2, (a * (a + 1) + b * (b + 1)) / 2 / (a + b)
    return [(0.5 ** (a + b) * (fit - 2) ** 2).sum() for fit in fits]


def gates_bias(gates=12, old=0.2):
    """Every gate has the same gradient, so each pair of logits moves apart by 0.05 sqrt(2 / gates)."""
    new = 1 / (1 + (1 - old) / old * math.exp(-0.05 * math.sqrt(2 / gates)))
    signal = (old * (1 - new) ** 2 + (1 - old) * new**2) / (new * (1 - new))
    return math.sqrt(np.mean(((old / new) ** np.arange(gates) * signal - 1) ** 2))


FIGURES = {
    "true-q": [0.5, 0.8125],
    "action-baseline": [0, 0.25, 0],
    "v-baseline": [0.0018, 0.1152, 0, 0.1],
    "monte-carlo": [10 * (1 - 0.9**10), 10],
    "bootstrap-variance": [1, 0.25, 0],
    "bootstrap-bias": [0, 1],
    "wrong-critic": [0],
    "crossing": coin_loop_errors(),
    "fit-then-score": [0.045, 0.09],
    "n-bias": [0, 0.81, 0],
    "n-variance": [1, 0, 0],
    "lambda-variance": [1, 0.25, 0],
    "lambda-bias": [0, 0.81 * 0.25, 0],
    "divergence": [0, "inf"],
    "death-state": [10, 10, 0, 90],
    "gamma-t": [0.0625, -0.125],
    "replay-v": [0.5, 0.9],
    "replay-q": [0, "inf"],
    "replay-actions": [0.25, 0.25, 0.5 * 0.1**2 + 0.5 * 0.9**2, 0.09],
    "replay-states": [0.09 * (-0.8 + 0.1 * 2), 0.09 * (-0.8 + 0.9 * 2) * 1.1 / 1.9],
    "q-learning": [1, 0],
    "no-baseline": [0.125 / 256, 0],
    "lag-bias": [gates_bias()],
    "group-baseline": [1, 7 / 8],
    "group-std": [1, 0.5],
    "group-length": [0.6, 0.5],
    "group-ratios": [0.045 * (0.081 + 0.009) / (0.072**2 + 0.081**2 + 0.009**2), 1],
    "slope-variance": [*sine_variances(0.5), *sine_variances(3)],
}
VERDICTS = {
    "holds": "averaging monte-carlo fit-then-score death-state replay-v constant-cost same-mean "
    "group-baseline",
    "holds if": "true-q action-baseline bootstrap-variance bootstrap-bias wrong-critic n-bias n-variance "
    "lambda-variance lambda-bias divergence gamma-t replay-q q-learning replay-states slope-variance "
    "group-std group-ratios",
    "fails": "v-baseline crossing n-between lag-bias lag-speed replay-actions no-baseline group-length",
    "inconclusive": "reuse v-against-q v-against-a generalisation separate-stable shared-efficient",
}


@cache
def one_case():
    return random_cases(1, seed=7)


@pytest.mark.parametrize("key", FIGURES)
def test_an_example_gives_the_figures_worked_by_hand(key):
    figures = examine(CLAIMS[key], one_case()).to_json()["example"]["figures"]
    assert [*map(float, figures.values())] == pytest.approx([*map(float, FIGURES[key])], abs=1e-9)


def test_the_sine_variances_round_to_the_quoted_ones():
    gentle, rippled = (reparameterisation.sine_variances(k) for k in (0.5, 3))
    assert (gentle.round(3).tolist(), rippled.round(2).tolist()) == ([0.006, 0.305], [4.5, 0.5])


def test_the_whole_report_gives_the_expected_verdicts_and_the_manual_shows_them():
    report = ml.studies.run()
    findings = report.findings
    assert {key: finding.verdict for key, finding in findings.items()} == {
        key: verdict for verdict, keys in VERDICTS.items() for key in keys.split()
    }
    assert [findings[key].tallies[0].held for key in ("v-baseline", "n-bias", "n-variance")] == [
        191,
        200,
        194,
    ]
    assert len(report.lessons) == 5
    for finding in findings.values():
        assert bool(finding.counterexample) == (finding.verdict in ("holds if", "fails"))
        if finding.counterexample:
            assert finding.example.case.mdp.same_as(ml.zoo.make(finding.counterexample))
    manual = (Path(__file__).parents[3] / "docs/studies.md").read_text(encoding="utf-8").splitlines()
    table = report.markdown().splitlines()
    shown = list(itertools.takewhile(bool, manual[manual.index(table[0]) :]))
    assert len(shown) > 2
    assert [row for row in shown if row not in table] == []


def test_the_sine_bandit_gives_the_score_variance_through_the_gradient_engine():
    scores = ml.zoo.sine_actions()[None, :, None]
    found = ml.reinforce_gradient(ml.zoo.sine_bandit(3), [reparameterisation.NORMAL], scores=scores)
    assert (found.mean[0], found.variance) == pytest.approx((3 * math.exp(-4.5), sine_variances(3)[1]))


def test_one_term_of_the_matching_calls_has_its_variance_by_hand():
    # The score is +-1/2, the return is -1 or -2 at random, and Q is -1.5.
    case = small_case(ml.zoo.matching_steps(), one_logit=True)
    assert baselines.q_against_returns_in_one_term(case) == pytest.approx((1.5**2 / 4, 2.5 / 4))


@pytest.mark.parametrize("episodes", [1, 2, 5])
def test_scoring_a_bandits_own_batch_shrinks_the_gradient_like_a_batch_mean(episodes):
    case = baselines.lopsided_bandit()
    own, fresh = critic_fits.own_and_fresh(case, episodes)
    np.testing.assert_allclose(own, ml.batch_mean_gradient(case.mdp, case.policy, episodes).mean, atol=1e-12)
    np.testing.assert_allclose(fresh, [0.09, -0.09])


def test_the_crossing_errors_are_those_of_a_direct_count():
    td = mc = 0
    for starts in itertools.product([0, 1], repeat=2):
        for prizes in itertools.product([1, -1], repeat=2):
            blue = np.mean(prizes)
            seen = [[p for s, p in zip(starts, prizes, strict=True) if s == start] for start in set(starts)]
            td += (blue**2 / 2 + len(seen) * blue**2 / 4) / 16
            mc += (blue**2 / 2 + sum(np.mean(each) ** 2 for each in seen) / 4) / 16
    assert critic_fits.fit_errors(small_case(ml.zoo.blue_magenta())) == pytest.approx((td, mc))


def test_the_listed_batches_have_the_models_mean_return():
    case = two_step_case(one_case()[0])
    listed = all_batches(case, 2)
    paid = listed.chance[listed.owner] * case.mdp.gamma**listed.time * listed.steps.rewards
    assert (listed.chance.sum(), paid.sum() / 2) == pytest.approx((1, case.truth.j))


def test_sampled_batches_agree_with_the_listed_ones(monkeypatch):
    case, draws = two_step_case(one_case()[0]), []
    truth = ml.true_gradient(case.mdp, case.policy)
    along = np.array(critic_fits.own_and_fresh(case)) @ truth / np.linalg.norm(truth)
    expected = [*critic_fits.fit_errors(case), *along]
    monkeypatch.setattr(episode_batches, "MOST_EPISODES", 0)
    monkeypatch.setattr(critic_fits, "sampled_sides", lambda *sides: draws.extend(sides) or (0, 0))
    critic_fits.fit_errors(case), critic_fits.own_and_fresh(case)
    for sample, mean in zip(draws, expected, strict=True):
        assert abs(sample.mean() - mean) < 4 * sample.std() / math.sqrt(len(sample))
    assert abs(draws[2].mean() - along[1]) > 4 * draws[2].std() / math.sqrt(len(draws[2]))


def test_a_sampled_gap_counts_only_if_it_is_clear_of_the_noise():
    noise = np.tile([1.0, -1.0], 50)  # Its mean has a standard error of 0.1.
    assert critic_fits.sampled_sides(noise, np.full(100, 0.5)) == (0, 0.5)
    with pytest.raises(ValueError, match="within 4 standard errors"):
        critic_fits.sampled_sides(noise, np.full(100, 0.3))


def test_climbing_with_no_lag_is_exact_gradient_ascent():
    (case,) = one_case()
    expected = ml.softmax_ascent(
        case.mdp, case.policy, 6, lag.RACE_STEP / np.linalg.norm(ml.true_gradient(case.mdp, case.policy))
    )
    np.testing.assert_allclose(lag.climb(case, 6, 0)[-1], expected, atol=1e-10)
    assert not np.allclose(lag.climb(case, 6, 2)[-1], expected, atol=1e-3)


def test_the_lectures_two_episodes_give_its_four_numbers():
    assert list(critic_fits.blue_and_magenta().values()) == pytest.approx([0, -1, 0, 0], abs=1e-9)
