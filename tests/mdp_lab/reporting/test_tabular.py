import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.reporting.tabular import Sheet

pytest.importorskip("pandas")

HOME, SHOP, GO, STAY = "<script>home</script>", ("shop", 1), "go $a$", "<b>stay"
ROWS = [
    (HOME, GO, SHOP, 1, 0, False),
    (HOME, STAY, HOME, 1, 1, True),
    (SHOP, GO, HOME, 0.5, 8, True),
    (SHOP, GO, HOME, 0.5, 0, True),
]
MODEL = ml.MDP.from_outcomes(*map(list, zip(*ROWS, strict=True)), 0.5, HOME, legal="listed", name="<i>town")
FLAT = ml.MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, 1, True)  # Its gradient is 0, so cosines are NaN.
POLICY = [[0.5, 0.5], [1, 0]]
PAIRS = [(HOME, GO), (HOME, STAY), (SHOP, GO)]
SYSTEM, LINEAR = ml.lqg.double_integrator(), ml.lqg.LinearGaussian([[-0.5, -1.0]], 0.3)


def one_step(rewards, values, next_values, terminated, truncated, gamma, lam):
    return rewards + gamma * next_values - values


RESULTS = {
    "model": lambda: MODEL,
    "values": lambda: ml.evaluate(MODEL, POLICY),
    "optimum": lambda: ml.optimal(MODEL, horizon=3),
    "moments": lambda: ml.moments(MODEL, POLICY, ml.GAE(0.5)),
    "targets": lambda: ml.target_moments(MODEL, POLICY, ml.TD()),
    "gradient": lambda: ml.gradient_moments(MODEL, POLICY, ml.TD()),
    "whole return": lambda: ml.whole_return_gradient(MODEL, POLICY),
    "tuning": lambda: ml.best_lambda(MODEL, POLICY),
    "fixed point": lambda: ml.fixed_point(MODEL, POLICY),
    "fixed Q": lambda: ml.replay_fixed_point(MODEL, POLICY, POLICY, q_critic=True),
    "return": lambda: ml.return_moments(MODEL, POLICY),
    "distribution": lambda: ml.return_distribution(MODEL, POLICY),
    "sampled returns": lambda: ml.sample_returns(MODEL, POLICY, episodes=50),
    "group": lambda: ml.group_moments(MODEL, POLICY, ml.GRPO(3)),
    "sampled group": lambda: ml.sample_group_moments(MODEL, POLICY, ml.GRPO(3), groups=50),
    "group sizes": lambda: ml.best_group_size(MODEL, POLICY, ml.RLOO(2), 8),
    "path": lambda: ml.follow(MODEL, POLICY, ml.TD(), updates=3, lr=0.1),
    "comparison": lambda: ml.compare_estimators(MODEL, POLICY, sample=50),
    "flat comparison": lambda: ml.compare_estimators(FLAT, [[0.5, 0.5]]),
    "flat group": lambda: ml.group_moments(FLAT, [[0.5, 0.5]], ml.GRPO(3)),
    "flat sampled group": lambda: ml.sample_group_moments(FLAT, [[0.5, 0.5]], ml.GRPO(3), groups=50),
    "flat groups": lambda: ml.compare_groups(FLAT, [[0.5, 0.5]], 2),
    "flat check": lambda: ml.check(FLAT, [[0.5, 0.5]], [3]),
    "check": lambda: ml.check(MODEL, POLICY, [1, 2]),
    "check of Q": lambda: ml.check(MODEL, POLICY, [[1, 2], [3, 0]]),
    "audit": lambda: ml.audit(one_step),
    "study": lambda: ml.studies.run("baselines", random=1),
    "lqg values": lambda: ml.lqg.evaluate(SYSTEM, LINEAR),
    "lqg variances": lambda: ml.lqg.estimator_moments(SYSTEM, LINEAR, [[1.0, 0.0]]),
    "lqg moments": lambda: ml.moments(SYSTEM, LINEAR, ml.GAE(0.5)),
    "lqg gradient": lambda: ml.gradient_moments(SYSTEM, LINEAR, ml.GAE(0.5)),
}


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: found.append(tag)
    parser.feed(page)
    return found


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_is_a_frame_json_and_an_escaped_table(name):
    result = RESULTS[name]()
    assert result.to_frame().size
    for table, sheet in result._sheets().items():
        assert len(result.to_frame(table)) == len(sheet)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False)) == result.to_json()
    assert {"table", "th", "td"} <= set(tags(result._repr_html_()))
    assert set(tags(result._repr_html_())) <= {"pre", "table", "caption", "tr", "th", "td", "p"}


def test_names_label_the_rows_of_values_worked_by_hand():
    values = ml.evaluate(MODEL, POLICY)
    states, pairs = values.to_frame(), values.to_frame("pairs")
    assert states["V"].to_dict() == pytest.approx({HOME: 1.5, SHOP: 4})
    assert states[f"Q({STAY})"].to_dict() == {HOME: 1, SHOP: -np.inf}
    assert pairs["advantage"].to_dict() == pytest.approx(dict(zip(PAIRS, [0.5, -0.5, 0], strict=True)))
    data = json.loads(json.dumps(values.to_json(), allow_nan=False))
    assert (data["j"], data["states"][1][f"Q({STAY})"]) == (pytest.approx(1.5), "-inf")


@pytest.mark.parametrize(
    ("name", "table", "column", "expected"),
    [
        ("moments", None, "variance", [1, 0, 16]),
        ("gradient", None, "truth", [0.25, -0.25, 0]),
        ("whole return", None, "mean", [0.25, -0.25, 0]),
        ("group", "weights", "truth", [0.25, -0.25, 0]),
        ("return", "pairs", "variance", [4, 0, 16]),
        ("fixed Q", None, "value", [2, 1, 4]),
        ("check of Q", "pairs", "error", [-1, 1, -1]),
    ],
)
def test_only_legal_pairs_have_rows(name, table, column, expected):
    found = RESULTS[name]().to_frame(table)[column].to_dict()
    assert found == pytest.approx(dict(zip(PAIRS, expected, strict=True)))


def test_a_checks_figures_are_rows():
    figures = RESULTS["check"]().to_frame()["value"]
    assert figures[["j", "optimal_j", "critic_error.j"]].tolist() == pytest.approx([1.5, 2, 1])


def test_a_frame_is_the_users_to_change():
    values = ml.evaluate(MODEL, POLICY)
    frame = values.to_frame()
    frame.loc[HOME, "V"] = 7.0
    assert values.v[0] == pytest.approx(1.5)


def test_a_page_is_limited_and_a_frame_is_whole():
    sheet = Sheet({"name": ["x" * 10**5] * 1000} | {f"c{k}": np.arange(1000) for k in range(99)})
    assert len(sheet.html()) < 30_000
    assert "960 more rows and 80 more columns" in sheet.html()
    assert sheet.to_frame().shape == (1000, 99)


def test_an_unknown_table_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="pairs"):
        ml.evaluate(MODEL, POLICY).to_frame("pears")


def test_only_a_frame_needs_pandas():
    code = (
        "import sys; sys.modules['pandas'] = None; import mdp_lab as ml\n"
        "best = ml.optimal(ml.MDP.from_outcomes([0], [0], [0], 1, 1, True))\n"
        "best.to_json(), best._repr_html_(), best.to_frame()"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "pip install pandas" in run.stderr.splitlines()[-1]
