import json

import pytest

import deep
from mdp_lab.checking.check_report import CheckReport

COMMON = "model gamma time_limit should_equal j rmse faults intervals findings notes left_out"


@pytest.mark.parametrize(
    ("kind", "name", "env", "options", "prefix"),
    [
        ("exact", "a2c", "chain", {}, ""),
        ("monte-carlo", "a2c", "CartPole-v1", {"gamma": 0.5}, "sampled_"),
        ("lqg", "reparam-ac", "LQG-v0", {"linear": True}, ""),
    ],
)
def test_every_kind_is_one_type_with_one_layout(kind, name, env, options, prefix):
    report = deep.check(deep.train(name, env, steps=1, **options), states=3, rollouts=2)
    data = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert isinstance(report, CheckReport)
    assert (data["version"], data["kind"], report.kind) == (2, kind, kind)
    assert data.keys() >= set(COMMON.split())
    points = report.curve_points()
    assert (data["j"], data["rmse"]) == (points[f"{prefix}j"], points[f"{prefix}critic_rmse"])
    for key, (mean, low, high) in report.intervals.items():
        assert data["intervals"][key] == {"estimate": mean, "low": low, "high": high}
