import json

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.model import json_file, model_file

ROW = {"state": 0, "action": 0, "next_state": 1, "probability": 1, "reward": 1, "terminated": True}
MODEL = {"gamma": 0.9, "initial": [1, 0], "transitions": [ROW]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def load_text(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    return ml.load(path)


def test_the_smallest_file_and_its_defaults(path):
    assert ml.evaluate(load_text(path, json.dumps(MODEL)), [0, 0]).j == 1
    rows = [{"state": s, "action": "go", "next_state": "a", "probability": 1} for s in "ab"]
    mdp = load_text(path, json.dumps({"gamma": 1, "transitions": rows}))
    assert (mdp.name, mdp.state_names, mdp.initial.tolist()) == ("model", ("a", "b"), [0.5, 0.5])
    assert not mdp.reward.any()
    assert not mdp.terminated.any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: ml.from_gym("FrozenLake-v1"),
        lambda: ml.zoo.random_model(600, termination=0.2),
        lambda: ml.with_death_state(ml.zoo.gridworld(slip=0.1)),
        lambda: ml.MDP.from_arrays(np.full((3, 1, 3), 1 / 3, np.float32), [[1e-300], [1e300], [0.1]]),
        lambda: ml.MDP.from_outcomes(
            [0, 1, 2], [0] * 3, [1, 2, 0], 1, state_names=["1", "0", 'é"\n\\$'], action_names=["state"]
        ),
    ],
)
def test_a_round_trip_keeps_every_bit(path, make):
    mdp = make()
    ml.save(mdp, path)
    assert json.loads(path.read_bytes())["version"] == 1
    assert ml.load(path).same_as(mdp)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + json.dumps(MODEL),
        json.dumps(MODEL, indent="\t", sort_keys=True).replace("\n", "\r\n") + "\r\n\r\n",
        json.dumps(
            MODEL | {"version": 1.0, "transitions": [{key: float(cell) for key, cell in ROW.items()}]}
        ),
        json.dumps(MODEL | {"initial": {"0": 1}}),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(path, text):
    assert load_text(path, text).same_as(load_text(path, json.dumps(MODEL)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probability": 0.5}, "state 0, action 1: the probabilities sum to 0.5"),
        ({"probability": -1}, "state 0, action 1: the probability is -1"),
        ({"reward": float("nan")}, "state 0, action 1: the reward is nan"),
        ({"reward": 10**400}, "reward is 1000"),
        ({"reward": "1"}, "reward is '1'"),
        ({"reward": None}, "reward is None"),
        ({"terminated": "false"}, "terminated is 'false'"),
        ({"terminated": 2}, "terminated must be true or false, not 2"),
        ({"state": True}, "state is True"),
        ({"next_state": 10**12}, "next_state 1000000000000 is too large"),
        ({"next_state": "end"}, "next_state is 'end', but other states are indices"),
        ({"terminated": False}, "state 1 has no outcomes, but is entered without terminating"),
        ({"done": True}, "unknown field `done`"),
    ],
)
def test_an_error_names_the_file_and_the_row(path, change, message):
    text = json.dumps(MODEL | {"transitions": [ROW, ROW | {"action": 1} | change]})
    with pytest.raises(ValueError, match=rf"model.json, row 2 \(transitions\[1\]\): .*{message}"):
        load_text(path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON at line 1"),
        ('{"gamma": 0.9,\n "transitions": [}', "line 2, column 18"),
        ("[1]", "one JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"gamma": 0.9, "gamma": 0.5}', "the key 'gamma' is given twice"),
        (json.dumps({"transitions": [ROW]}), "missing required field `gamma`"),
        (json.dumps(MODEL | {"discount": 1}), "unknown field `discount`"),
        (json.dumps(MODEL | {"version": 3, "novelty": 1}), "versions 1 to 2 of the model file, not 3"),
        (json.dumps(MODEL | {"gamma": 2}), "gamma"),
        (json.dumps(MODEL | {"transitions": []}), "at least one outcome"),
        (json.dumps(MODEL | {"initial": ROW}), "initial"),
        (json.dumps(MODEL | {"grid": {"rows": ["..", "."], "moves": "<"}}), "line 2 of the map"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_document_names_the_file(path, text, message):
    with pytest.raises(ValueError, match=f"model.json: .*{message}"):
        load_text(path, text)


def test_a_file_past_the_limit_is_neither_read_nor_written(path, monkeypatch):
    ml.save(ml.zoo.forest(), path)
    before = path.read_bytes()
    monkeypatch.setattr(model_file, "MAX_BYTES", 500)
    monkeypatch.setattr(json_file, "MAX_BYTES", 500)
    with pytest.raises(ValueError, match="limit of 500 bytes"):
        ml.save(ml.zoo.baird(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(ValueError, match="past the limit of 500"):
        ml.load(path)
