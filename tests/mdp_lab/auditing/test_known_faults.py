import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.edits import EDITS
from mdp_lab.auditing.explanations import Explanation
from tests.support.gae_variants import KNOWN, by_definition, right, with_faults

pytestmark = pytest.mark.usefixtures("brief_audits")

TERMINATED, TRUNCATED = [2.25, -3, 3.25, 5], [3.75, 3, 3.25, 5]
WORKED = {
    None: (TERMINATED, TRUNCATED),
    "flags-early": ([1, 1.8125, 3.25, 5],) * 2,
    "flags-late": ([2.875, -0.5, -6, 5],) * 2,
    "last-step-bootstraps-from-itself": ([2.25, -3, 1.25, -3], [3.75, 3, 1.25, -3]),
    "last-step-dropped": ([2.25, -3, 2, 0], [3.75, 3, 2, 0]),
    "bootstrap-counted-twice": ([2.25, -3, 5.25, 13], [3.75, 3, 5.25, 13]),
    "mask-covers-baseline": ([3.25, 1, 3.25, 5], TRUNCATED),
    "truncation-as-termination": (TERMINATED, TERMINATED),
    "truncation-ignored": (TERMINATED, [3.453125, 1.8125, 3.25, 5]),
    "trace-crosses-truncation": (TERMINATED, [3.953125, 3.8125, 3.25, 5]),
    "truncation-bootstraps-from-current": (TERMINATED, [2.75, -1, 3.25, 5]),
    "truncation-bootstraps-from-reset": (TERMINATED, [3.25, 1, 3.25, 5]),
}


@pytest.mark.parametrize("name", WORKED)
def test_the_catalogue_gives_the_worked_values(name):
    numbers = np.array([[3, 1, 2, 5], [2, 4, 8, 16], [4, 12, 16, 32]], float)[..., None]
    second, never = np.array([[False], [True], [False], [False]]), np.zeros((4, 1), bool)
    edits = tuple(edit for edit in EDITS if edit.name == name)[:1]
    for flags, expected in zip([(second, never), (never, second)], WORKED[name], strict=True):
        case = Case(*numbers, *flags, np.ones((4, 1)))
        assert Explanation("advantages", edits).predict(case).ravel().tolist() == expected


def test_the_reference_is_the_mixture_of_n_step_returns():
    rng = np.random.default_rng(0)
    for gamma, lam in (0.9, 0.7), (1, 1), (0.5, 0), (0, 0.5):
        case = random_case(rng, rng.choice(4, (40, 1), p=[0.85, 0.05, 0.05, 0.05]), gamma=gamma, lam=lam)
        arrays = (
            x[:, 0] for x in (case.rewards, case.values, case.next_values, case.terminated, case.truncated)
        )
        expected = by_definition(*arrays, gamma, lam)
        case = case.but(ratios=np.ones((40, 1)))
        assert Explanation("advantages").predict(case)[:, 0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", KNOWN)
def test_each_fault_is_named_alone_with_an_input_that_shows_it(name):
    fn = with_faults(name)
    report = ml.audit(fn)
    assert report.faults == (name,)
    assert report.verdict == ("approximation" if name == "truncation-bootstraps-from-current" else "fault")
    assert not report.ok
    example = report.findings[0].example
    inputs = example.inputs.values()
    assert len(example.expected) <= 2
    assert example.expected == pytest.approx(by_definition(*inputs))
    assert example.actual == pytest.approx(fn(*inputs))
    assert example.actual != pytest.approx(example.expected)


@pytest.mark.parametrize(
    "names",
    [
        ("truncation-as-termination", "last-step-dropped"),
        ("mask-covers-baseline", "trace-crosses-truncation"),
        ("flags-late", "bootstrap-counted-twice"),
        ("mask-covers-baseline", "termination-bootstraps"),
        ("truncation-ignored", "termination-ignored"),
        ("truncation-bootstraps-from-reset", "mask-covers-baseline", "last-step-bootstraps-from-itself"),
    ],
)
def test_several_faults_at_once_are_all_named(names):
    assert sorted(ml.audit(with_faults(*names)).faults) == sorted(names)


@pytest.mark.parametrize("past_the_end", [lambda v: v[:1], lambda v: v[-1:], lambda v: 0 * v[-1:]])
def test_the_reset_state_is_named_whatever_the_last_step_reads(past_the_end):
    def fn(r, v, nv, term, trunc, *settings):
        return right(
            r, v, np.where(trunc, np.concatenate([v[1:], past_the_end(v)]), nv), term, trunc, *settings
        )

    assert ml.audit(fn).faults == ("truncation-bootstraps-from-reset",)


def test_swapped_flags():
    def fn(r, v, nv, term, trunc, *settings):
        return right(r, v, nv, trunc, term, *settings)

    assert ml.audit(fn).faults == ("flags-swapped",)


def test_a_known_fault_is_named_beside_an_unknown_one():
    lost = with_faults("truncation-as-termination")
    report = ml.audit(lambda r, *rest: lost(np.clip(r, -5, 5), *rest))
    assert report.faults == ("truncation-as-termination", "unknown")


def cast_at_the_end(rewards, *rest):
    return right(rewards, *rest).astype(rewards.dtype)


def stored_as_rewards(rewards, values, next_values, terminated, truncated, gamma, lam):
    out = np.zeros_like(rewards, shape=(len(rewards) + 1, *rewards.shape[1:]))
    for t in reversed(range(len(rewards))):
        delta = rewards[t] + gamma * next_values[t] * ~terminated[t] - values[t]
        out[t] = delta + gamma * lam * out[t + 1] * ~(terminated[t] | truncated[t])
    return out[:-1]


@pytest.mark.parametrize("fn", [cast_at_the_end, stored_as_rewards])
def test_an_output_of_the_rewards_type(fn):
    report = ml.audit(fn)
    assert report.ok
    assert "integer-output" in report.cautions


@pytest.mark.parametrize(
    "normalise",
    [
        lambda a: (a - a.mean()) / (a.std() + 1e-8),
        lambda a: (a - a.mean(0)) / (a.std(0) + 1e-5),
        lambda a: a - a.mean(),
    ],
)
def test_normalised_output_is_an_approximation(normalise):
    report = ml.audit(lambda *inputs: normalise(right(*inputs)))
    assert (report.verdict, report.faults) == ("approximation", ("normalised",))


def test_normalising_hides_neither_a_fault_nor_a_nan():
    def fn(*inputs):
        advantages = with_faults("truncation-ignored")(*inputs)
        return (advantages - advantages.mean()) / advantages.std()

    assert set(ml.audit(fn).faults) == {"normalised", "truncation-ignored", "not-finite"}


def test_changed_inputs():
    def fn(rewards, values, next_values, terminated, *rest):
        next_values[terminated] = 0
        return right(rewards, values, next_values, terminated, *rest)

    report = ml.audit(fn)
    assert (report.verdict, report.faults) == ("fault", ("changes-inputs",))
    assert "It changed: next_values." in str(report)


def test_state_kept_between_calls():
    carried = [0.0]

    def fn(*inputs):
        advantages = right(*inputs)
        advantages[-1] += 0.01 * carried[0]
        carried[0] = np.tanh(advantages.flat[0])
        return advantages

    assert ml.audit(fn).faults == ("keeps-state",)


def test_a_nan_leak_is_a_caution_until_nan_padding_is_declared():
    def multiplies(rewards, values, next_values, terminated, truncated, *rest):
        return right(
            rewards, values, next_values * ~terminated, 0 * terminated > 0, terminated | truncated, *rest
        )

    report = ml.audit(multiplies)
    assert (report.verdict, report.cautions) == ("correct", ("nan-leak",))
    assert ml.audit(multiplies, nan_padding=True).faults == ("nan-leak",)
    assert ml.audit(right, nan_padding=True).ok


def test_targets_and_advantages_are_judged_apart():
    def pair(advantages, targets):
        return lambda r, v, *rest: (advantages(r, v, *rest), targets(r, v, *rest) + v)

    def with_lam_one(*inputs):
        return right(*inputs[:-1], 1.0)

    ignores = with_faults("truncation-ignored")
    assert ml.audit(pair(right, ignores)).faults == ("wrong-targets",)
    assert ml.audit(pair(ignores, right)).faults == ("truncation-ignored",)
    assert ml.audit(pair(ignores, ignores)).faults == ("truncation-ignored",)
    assert ml.audit(lambda r, *rest: (right(r, *rest), right(r, *rest) + r)).faults == ("wrong-targets",)
    report = ml.audit(pair(right, with_lam_one))
    assert (report.verdict, report.faults) == ("approximation", ("monte-carlo-targets",))
    assert ml.audit(pair(right, with_lam_one), returns="advantages reward_to_go").ok
