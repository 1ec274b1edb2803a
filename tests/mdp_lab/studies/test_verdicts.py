"""A verdict follows the numbers."""

import math
from dataclasses import replace

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.studies import baselines, bootstrapping, discounting, episode_batches
from mdp_lab.studies.claim_cases import own_case, random_cases, stack
from mdp_lab.studies.claims import Trial
from mdp_lab.studies.evidence import Experiment, Outcome, Tally
from mdp_lab.studies.judging import Finding
from mdp_lab.studies.lessons import lessons
from mdp_lab.studies.running import examine
from mdp_lab.studies.study_list import STUDIES

CLAIMS = {claim.key: claim for study in STUDIES.values() for claim in study.claims}
CASES = random_cases(3, seed=1)


def moved(tally, by):
    """The tally with one number of one model changed."""
    first, *rest = tally.outcomes
    return replace(tally, outcomes=(replace(first, left=first.right + by), *rest))


@pytest.mark.parametrize(
    ("left", "right", "true_of"),
    [
        (1, 2, "<≤≠"),
        (2, 1, "≠"),
        (0.1 + 0.2, 0.3, "≤="),
        (1e-17, 0, "≤="),
        (1 + 1e-6, 1, "≠"),
        (math.inf, math.inf, "≤="),
        (1, math.inf, "<≤≠"),
        ([1, 2, 3], [2, 2, 4], "≤≠"),
        ([1, 2.001, 3], [9, 2, 9], "≠"),
    ],
)
def test_each_relation(left, right, true_of):
    assert "".join(r for r in "<≤=≠" if Outcome.of((left, right), r).holds) == true_of


def test_a_side_that_is_not_a_number_is_no_evidence():
    with pytest.raises(ValueError, match="not a number"):
        Outcome.of(([0, math.nan], 1), "≠")


def test_one_changed_number_changes_both_answers():
    finding = examine(CLAIMS["death-state"], CASES)
    changed = replace(finding, tallies=(moved(finding.tallies[0], 1e-4),))
    assert (finding.usually, finding.can_fail) == ("yes", "none found")
    assert (changed.usually, changed.can_fail) == ("sometimes", "yes")


@pytest.mark.parametrize(("held", "answer"), [(8, "yes"), (7, "sometimes"), (2, "sometimes"), (1, "no")])
def test_the_usual_answer_follows_the_share_of_models(held, answer):
    tally = Tally("", tuple(Outcome(k, "<", held) for k in range(10)))
    assert Finding(CLAIMS["v-baseline"], (tally,)).usually == answer


def test_a_condition_that_breaks_once_saves_nothing():
    finding = examine(CLAIMS["bootstrap-variance"], CASES)
    assert finding.condition
    assert not replace(finding, proviso=moved(finding.proviso, 1e-4)).condition


def test_the_counterexample_alone_decides_whether_it_can_fail():
    finding = examine(CLAIMS["true-q"], CASES)
    assert (finding.usually, finding.can_fail) == ("yes", "yes")
    fixed = replace(finding, example=replace(finding.example, sides=(0.4, 0.5)))
    assert (fixed.can_fail, fixed.counterexample) == ("none found", "")


@pytest.mark.parametrize(
    ("key", "measure", "breaker"),
    [
        ("bootstrap-bias", bootstrapping.biases, "equal-branches"),
        ("wrong-critic", bootstrapping.td_gradient, "forest"),
        ("lag-bias", CLAIMS["lag-bias"].trials[0].measure, "gates"),
        ("q-learning", CLAIMS["q-learning"].trials[0].measure, "bait"),
        ("group-std", CLAIMS["group-std"].trials[0].measure, "long-shot"),
    ],
)
def test_a_hard_model_exposes_a_weak_condition_that_the_random_models_pass(key, measure, breaker):
    finding = examine(replace(CLAIMS[key], proviso=Trial("too weak", measure)), CASES)
    assert (finding.proviso.rate, finding.condition) == (1, "")
    assert breaker in finding.proviso.broken_by


@pytest.mark.parametrize(
    "key", [key for key, c in CLAIMS.items() if c.proviso and c.hard() and key != "group-ratios"]
)
def test_each_condition_is_tried_on_a_model_with_a_cycle(key):
    """But for a sequence's ratio, which a loop gives infinitely many values."""
    assert {"forest", "cycle", "bait", "retry loop"} & set(examine(CLAIMS[key], CASES[:1]).proviso.hard)


@pytest.mark.parametrize(
    "key", [key for key, c in CLAIMS.items() if any(t and t.stacked for t in (*c.trials, c.proviso))]
)
def test_a_stack_gives_each_model_the_sides_that_it_has_alone(key):
    claim = CLAIMS[key]
    for trial in filter(lambda trial: trial and trial.stacked, (*claim.trials, claim.proviso)):
        together = np.broadcast_arrays(*trial.measure(stack(CASES)))
        alone = [np.reshape(np.broadcast_arrays(*trial.measure(case)), (2, -1)) for case in CASES]
        np.testing.assert_allclose(np.reshape(together, (2, -1)), np.hstack(alone), rtol=1e-6, atol=1e-8)


def test_the_lessons_follow_the_findings():
    true_q, v = (examine(CLAIMS[key], CASES) for key in ("true-q", "v-baseline"))

    def worst(*findings):
        ((claim, remark),) = lessons(findings)[2].points
        return claim.key, remark

    milder = replace(v, example=replace(v.example, sides=(1.1, 1)))
    assert worst(true_q, v)[0] == "v-baseline"
    assert "64 times" in worst(true_q, v)[1]
    assert worst(true_q, milder)[0] == "true-q"
    unusual = replace(v, tallies=(moved(v.tallies[0], 1),))
    assert lessons([true_q, unusual])[0].headline.startswith("1 of the 2")


def test_a_fault_in_the_engine_changes_a_verdict(monkeypatch):
    def unpaid_death(mdp):
        m = ml.with_death_state(mdp)
        reward = np.where(m.next_state == mdp.n_states, 0, m.reward)
        return ml.MDP.from_outcomes(m.state, m.action, m.next_state, m.probability, reward, m.terminated, 1)

    monkeypatch.setattr(discounting, "with_death_state", unpaid_death)
    assert examine(CLAIMS["death-state"], CASES).verdict == "fails"


@pytest.mark.parametrize(("shift", "verdict"), [(1, "holds"), (0.05, "inconclusive"), (-1, "fails")])
def test_an_experiment_decides_only_when_its_interval_excludes_zero(shift, verdict):
    left = np.arange(10.0) * 100  # Seeds differ far more than arms do, so only pairing can see the shift.
    right = left + shift + np.tile([0.5, -0.5], 5)
    assert Finding(CLAIMS["reuse"], experiment=Experiment("", tuple(left), tuple(right))).verdict == verdict


def test_the_users_model_is_reported_and_moves_no_verdict():
    lopsided, fair = (own_case(ml.zoo.two_arms(), [row]) for row in ([0.9, 0.1], [0.5, 0.5]))
    assert examine(CLAIMS["v-baseline"], CASES, lopsided).on_own_model == "fails"
    finding = examine(CLAIMS["v-baseline"], CASES, fair)
    assert (finding.on_own_model, finding.verdict) == ("holds", "fails")


def test_a_sum_that_diverges_on_the_users_model_is_not_measured():
    finding = examine(CLAIMS["gamma-t"], CASES, own_case(ml.zoo.forest()))
    assert finding.on_own_model == "not measured"
    assert "never ends" in finding.to_json()["trials"][0]["own"]["not_measured"]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_unit_of_reward_changes_nothing(scale, monkeypatch):
    monkeypatch.setattr(episode_batches, "MOST_SAMPLED", 512)

    def results(unit):
        own = own_case(ml.zoo.gridworld(slip=0.2, goal_reward=unit, hole_reward=-unit, gamma=0.8))
        return {
            key: examine(replace(c, example=None, hard=tuple), [], own).on_own_model
            for key, c in CLAIMS.items()
        }

    assert results(scale) == results(1)


def test_a_longer_list_of_random_models_extends_a_shorter_one():
    longer = random_cases(4, seed=1)
    assert baselines.v_against_none(longer[2]) == baselines.v_against_none(CASES[2])
    assert not longer[0].mdp.same_as(random_cases(1, seed=2)[0].mdp)


def test_groups_refuse_a_model_that_would_take_minutes():
    finding = examine(CLAIMS["group-baseline"], [], own_case(ml.zoo.gambler(masked=True)))
    assert finding.on_own_model == "not measured"
