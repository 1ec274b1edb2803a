import pytest

import deep
from tests.support.sweeps import tiny

pytest.importorskip("pandas")


def test_a_sweep_has_a_row_for_each_run():
    results = deep.sweep(tiny(seeds=[5, 1]), jobs=0)
    assert results.to_frame()[["seed", "j"]].values.tolist() == [[x["seed"], x["j"]] for x in results.rows]
    assert len(results.to_frame("summary")) == len(results.summary) > 0
    assert results._repr_html_().count("<table") == 2


def test_a_score_has_a_row_for_each_episode():
    score = deep.evaluate(deep.train("a2c", "CartPole-v1", steps=1), episodes=3)
    frame = score.to_frame()
    assert frame["return"].tolist() == frame["length"].tolist() == score.returns.tolist()
    assert "<th>return</th>" in score._repr_html_()
