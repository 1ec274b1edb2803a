"""Faults that are in no catalogue, and inputs that make a function break down."""

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.explanations import Explanation, fewest_faults
from tests.support.gae_variants import right


def when(condition, error=0.01):
    """Right, but for an error wherever `condition` of the named inputs holds."""

    def fn(r, v, nv, term, trunc, gamma, lam):
        holds = condition(r=r, v=v, nv=nv, term=term, trunc=trunc, gamma=gamma, lam=lam)
        return right(r, v, nv, term, trunc, gamma, lam) * (1 + error * holds)

    return fn


def in_chunks(*inputs, size=1000):
    *arrays, gamma, lam = inputs
    starts = range(0, len(arrays[0]), size)
    return np.concatenate([right(*(a[t : t + size] for a in arrays), gamma, lam) for t in starts])


def cached_by_shape():
    decays = {}
    return lambda r, v, nv, term, trunc, gamma, lam: right(
        r, v, nv, term, trunc, gamma, decays.setdefault(r.shape, lam)
    )


def flattened(*inputs):
    *arrays, gamma, lam = inputs
    return right(*(a.T.ravel() for a in arrays), gamma, lam).reshape(arrays[0].T.shape).T


WRONG = {
    "chunks": in_chunks,
    "wide": when(lambda r, **_: r.ndim == 2 and r.shape[1] > 256),
    "square": when(lambda r, **_: r.ndim == 2 and r.shape[0] == r.shape[1] > 1),
    "one step": when(lambda r, **_: len(r) == 1),
    "one-dimensional": when(lambda r, **_: r.ndim == 1),
    "columns run on": flattened,
    "two ends in a row": when(lambda term, trunc, **_: (term[1:] & trunc[:-1]).any()),
    "no end at all": when(lambda r, term, trunc, **_: len(r) > 4 and not (term | trunc).any()),
    "all end": when(lambda r, term, **_: r.size > 8 and term.all()),
    "lam or a default": lambda *inputs: right(*inputs[:-1], inputs[-1] or 0.95),
    "gamma kept below 1": lambda *inputs: right(*inputs[:-2], min(inputs[-2], 0.9999), inputs[-1]),
    "both at 1": when(lambda gamma, lam, **_: gamma == lam == 1),
    "swapped settings": lambda *inputs: right(*inputs[:-2], inputs[-1], inputs[-2]),
    "float32": when(lambda v, **_: v.dtype == np.float32, 1e-3),
    "half precision inside": lambda *inputs: right(*inputs).astype(np.float16).astype(float).clip(-6e4, 6e4),
    "clipped far out": lambda *inputs: right(*inputs).clip(-1e6, 1e6),
    "clipped rewards": lambda r, *rest: right(r.clip(-1, 1), *rest),
    "whole numbers": lambda *inputs: right(*inputs).round(),
    "rounded": lambda *inputs: right(*inputs).round(6),
    "tiny offset": lambda *inputs: right(*inputs) + 1e-9,
    "tiny factor": lambda *inputs: right(*inputs) * (1 + 1e-8),
    "zero taken for a flag": lambda r, v, nv, term, *rest: right(r, v, nv, term | (nv == 0), *rest),
}
STRANGE = {
    "targets": lambda r, v, *rest: right(r, v, *rest) + v,
    "zeros": lambda r, *rest: np.zeros(r.shape),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_code_is_a_fault_named_unknown(name):
    report = ml.audit(WRONG[name])
    assert (report.verdict, report.faults) == ("fault", ("unknown",))
    example = report.findings[0].example
    assert example.expected == pytest.approx(right(*example.inputs.values()), rel=1e-5, abs=1e-12)
    assert np.array_equal(example.actual, WRONG[name](*example.inputs.values()))
    assert not np.array_equal(example.actual, example.expected)


@pytest.mark.parametrize(
    ("name", "shape", "clue"),
    [
        ("chunks", (1001,), "It took 1001 steps"),
        ("wide", (1, 257), "It took 257 columns"),
        ("lam or a default", (2,), "It depends on lam"),
        ("float32", (1,), "It depends on the dtypes"),
        ("clipped far out", (1,), "not linear"),
        ("targets", (1,), 'returns="targets"'),
        ("zeros", (1,), "a weight of 0, where 1 is due"),
    ],
)
def test_the_input_is_the_smallest_and_the_clue_points_at_the_cause(name, shape, clue):
    (finding,) = ml.audit((WRONG | STRANGE)[name]).findings
    assert finding.example.expected.shape == shape
    assert any(clue in text for text in finding.clues)


def test_an_exception_is_reported_with_the_input_that_raised_it():
    def fn(r, v, nv, term, trunc, gamma, lam):
        return right(r, v, nv, term, trunc, gamma, lam) * (1 - lam) * (1 / (1 - lam))

    report = ml.audit(fn)
    assert report.faults == ("raises",)
    assert report.findings[0].example.inputs["lam"] == 1
    assert "ZeroDivisionError" in str(report)


def test_a_cache_of_the_decay_is_found():
    assert ml.audit(cached_by_shape()).faults == ("lambda-ignored",)


def leaves(*inputs):
    raise SystemExit("\x1b[2Jgone")


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (leaves, "raises"),
        (lambda *inputs: right(*inputs)[:-1], "wrong-shape"),
        (lambda *inputs: right(*inputs)[..., None], "wrong-shape"),
        (lambda *inputs: None, "wrong-shape"),
        (lambda *inputs: "text", "wrong-shape"),
        (lambda *inputs: [[1], [1, 2]], "wrong-shape"),
        (lambda *inputs: right(*inputs) * np.nan, "not-finite"),
    ],
)
def test_code_that_never_matches_is_shown_but_not_accused(fn, name):
    report = ml.audit(fn)
    assert (report.verdict, report.faults, report.findings[0].name) == ("undecided", (), name)
    assert report.findings[0].example.inputs["rewards"].size == 1
    assert "\x1b" not in str(report)


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda *inputs: right(*inputs).reshape(len(inputs[0]), -1), "wrong-shape"),
        (lambda *inputs: right(*inputs) * inputs[5] / inputs[5], "not-finite"),
    ],
)
def test_code_that_matches_and_then_breaks_down_is_a_fault(fn, name):
    report = ml.audit(fn)
    assert (report.verdict, report.faults) == ("fault", (name,))


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (3, {}, "expected a function"),
        (lambda a, b: a, {}, "cannot tell what to pass as a, b"),
        (right, {"timeout": 0}, "timeout must be"),
        (right, {"group": 4}, "group must be a Group"),
        (right, {"gamma": 1.5}, "gamma must be"),
        (right, {"lam": -1}, "lam must be"),
        (right, {"n": 0}, "n must be"),
        (right, {"layout": "sideways"}, "layout must be"),
        (right, {"framework": "abacus"}, "framework must be"),
        (right, {"returns": "prizes"}, "returns must list"),
        (right, {"arguments": "rewards prizes"}, "'prizes' is not a role"),
        (right, {"arguments": "rewards values gamma"}, "does not take"),
        (lambda *inputs: (right(*inputs),) * 3, {}, "returns 3 arrays"),
    ],
)
def test_bad_options_are_refused(fn, options, message):
    with pytest.raises(ValueError, match=message):
        ml.audit(fn, **options)


def test_the_search_drops_two_faults_that_undo_each_other():
    """Losing the last bootstrap and counting it twice, on rollouts so long that each alone does little."""
    rng = np.random.default_rng(0)
    numbers, flags = rng.normal(size=(3, 64, 8)), rng.random((2, 64, 8)) < 0.15
    case = Case(*numbers, *flags, np.ones((64, 8)), gamma=0.9, lam=0.9)
    truth = Explanation("advantages")
    actual = truth.predict(case)
    actual[0] += 1
    assert fewest_faults(truth, case, lambda guess: np.isclose(guess.predict(case), actual)) == truth
