import itertools

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.auditing import Scenario
from mdp_lab.auditing.audit_report import Finding
from mdp_lab.auditing.bias import Scales
from mdp_lab.auditing.edits import EDITS
from tests.support.gae_variants import KNOWN, right, with_faults

ROWS = [  # State, action, next state, probability, reward, terminated.
    (0, 0, 0, 0.3, 1, False),
    (0, 0, 1, 0.7, -2, False),
    (0, 1, 1, 1.0, 3, True),
    (1, 0, 0, 0.6, 0.5, False),
    (1, 0, 0, 0.4, 4, True),
    (1, 1, 1, 1.0, -1, False),
]
INITIAL, POLICY, CRITIC = np.array([0.8, 0.2]), np.array([[0.6, 0.4], [0.3, 0.7]]), np.array([1.5, -2.0])
MODEL = ml.MDP.from_outcomes(*map(list, zip(*ROWS, strict=True)), gamma=0.9, initial=INITIAL)


def enumerated_bias(wrong, correct, time_limit, rollout):
    """Run both functions on every possible rollout, begun in the stationary law of (clock, row)."""
    nodes = list(itertools.product(range(time_limit), ROWS))
    clock = np.array([clock for clock, _ in nodes])
    state, action, next_state, probability, reward, terminated = map(
        np.array, zip(*(r for _, r in nodes), strict=True)
    )
    truncated = clock == time_limit - 1
    goes_on = (clock[:, None] + 1 == clock) & (next_state[:, None] == state)
    moves = np.where((terminated | truncated)[:, None], (clock == 0) * INITIAL[state], goes_on)
    moves = moves * POLICY[state, action] * probability
    stationary = np.linalg.matrix_power((moves + np.eye(len(nodes))) / 2, 512)[0]
    paths = np.indices((len(nodes),) * rollout).reshape(rollout, -1)
    chance = stationary[paths[0]] * moves[paths[:-1], paths[1:]].prod(axis=0)
    paths, chance = paths[:, chance > 0], chance[chance > 0]
    inputs = [x[paths] for x in (reward, CRITIC[state], CRITIC[next_state], terminated, truncated)]
    error = wrong(*inputs, 0.9, 0.8) - correct(*inputs, 0.9, 0.8)
    pair, weight = (2 * state + action)[paths].ravel(), np.broadcast_to(chance, paths.shape).ravel()
    return (np.bincount(pair, weight * error.ravel()) / np.bincount(pair, weight)).reshape(2, 2)


def weigh(name, time_limit, rollout, n=None):
    scales = Scales(Scenario(MODEL, POLICY, CRITIC, 0.8, time_limit, rollout), {"n": n})
    edits = [edit for edit in EDITS if edit.name == name]
    edit = edits[-1] if name in ("termination-ignored", "termination-bootstraps") else edits[0]
    return scales.weigh_edit(Finding(name, "fault", None), edit).bias.table


@pytest.mark.parametrize("name", [name for name in KNOWN if name != "bootstrap-counted-twice"])
def test_each_bias_is_the_mean_error_over_all_rollouts(name):
    expected = enumerated_bias(with_faults(name), right, time_limit=3, rollout=4)
    assert np.abs(expected).max() > 0.005
    assert weigh(name, 3, 4) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("time_limit", "rollout"), [(1, 3), (2, 2)])
def test_the_shortest_episodes_and_rollouts(time_limit, rollout):
    expected = enumerated_bias(with_faults("flags-late"), right, time_limit, rollout)
    assert weigh("flags-late", time_limit, rollout) == pytest.approx(expected, abs=1e-10)


def test_a_window():
    def windowed(fn):
        return lambda *x: np.array([fn(*(a[t : t + 2] for a in x[:5]), *x[5:])[0] for t in range(4)])

    expected = enumerated_bias(windowed(with_faults("trace-crosses-truncation")), windowed(right), 3, 4)
    assert weigh("trace-crosses-truncation", 3, 4, n=2) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    "fn", [with_faults("bootstrap-counted-twice"), lambda *inputs: right(*inputs[:-1], inputs[-1] ** 2)]
)
def test_the_report_has_the_bias_of_known_and_unknown_faults(fn):
    (finding,) = ml.audit(fn, model=Scenario(MODEL, POLICY, CRITIC, 0.8, 3, 4)).findings
    assert finding.bias.table == pytest.approx(enumerated_bias(fn, right, 3, 4), abs=1e-10)


def test_a_time_limit_taken_for_the_end_costs_the_value_beyond_it():
    forever = ml.MDP.from_outcomes([0], [0], [0], [1.0], [1.0], gamma=0.99)
    report = ml.audit(with_faults("truncation-as-termination"), model=Scenario(forever, lam=0, time_limit=10))
    bias = report.findings[0].bias
    assert bias.table[0, 0] == pytest.approx(-0.99 * 100 / 10)
    assert (bias.action_rms, bias.untrained_rms) == (0, 0)
    assert "Exact bias: 9.9" in str(report)


@pytest.mark.parametrize(
    "fn",
    [
        lambda r, *rest: right(r.clip(-50, 50), *rest),
        lambda *inputs: right(*inputs) * (1 + (len(inputs[0]) > 300)),
    ],
)
def test_no_figure_is_given_where_it_would_not_be_exact(fn):
    report = ml.audit(fn, model=MODEL)
    assert report.findings[0].bias is None
    assert "No exact bias" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rollout": 1}, "rollout"), ({"time_limit": 10**9}, "too many"), ({"policy": [[1, 1]] * 2}, "policy")],
)
def test_a_bad_scenario_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ml.audit(right, model=Scenario(MODEL, **options))
