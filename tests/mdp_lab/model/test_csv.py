"""Tables of outcomes, from CSV files and data frames."""

import json

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.cli.main import main

CLEAN = """state,action,next_state,probability,reward,terminated
home,walk,café,1,-1200,true
home,ride,café,0.75,-1.5,true
home,ride,home,0.25,-1.5,false
"""
IDS = "idstatefrom,idaction,idstateto,probability,reward\n1,1,1,0.5,5\n1,1,2,0.5,5\n1,2,2,1,10\n2,1,2,1,-1\n"
SAVED = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("true", "TRUE"),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("true", "WAHR"),
    "tabs": CLEAN.replace(",", "\t"),
    "title and gaps": "My model,,\n\n" + CLEAN.replace("\n", ",,\n,,,\n"),
    "typed": CLEAN.replace(",", " , ").replace("next_state", "Next State").replace("false", ""),
    "formatted": CLEAN.replace("0.75", "75%").replace("0.25", "1/4").replace("-1200", '"($1,200.00)"'),
    "notes": CLEAN.replace("\n", ",note\n"),
}


@pytest.fixture
def read(tmp_path):
    def load(text, codec="utf-8", **options):
        (tmp_path / "model.csv").write_bytes(text.encode(codec))
        return ml.load(tmp_path / "model.csv", **options)

    return load


@pytest.mark.parametrize("way", SAVED)
def test_a_spreadsheets_file_reads_like_a_clean_one(read, way):
    mdp = read(SAVED[way], gamma=1)
    assert mdp.same_as(read(CLEAN, gamma=1))
    assert ml.evaluate(mdp, {"home": "ride"}).j == pytest.approx(-2)


def test_excels_unicode_text(read, tmp_path):
    (path := tmp_path / "model.txt").write_text(SAVED["tabs"], encoding="utf-16")
    with pytest.raises(ValueError, match="utf-16"):
        ml.load(path)
    assert ml.load(path, encoding="utf-16").reward.tolist() == read(CLEAN).reward.tolist()


def test_another_encoding_must_be_named(read):
    with pytest.raises(ValueError, match="encoding="):
        read(CLEAN, "cp1252")
    assert read(CLEAN, "cp1252", encoding="cp1252").same_as(read(CLEAN))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("terminated", "done"), "'done'"),
        (CLEAN.replace("reward", "cost"), "'cost'"),
        (IDS.replace(",reward", ""), "column reward"),
        (CLEAN.replace("next_state", "to"), "next_state"),
        (CLEAN.replace("0.25", "a quarter"), "line 4: probability 'a quarter'"),
        (CLEAN.replace("-1200", ""), "line 2: reward is missing"),
        (CLEAN.replace("0.25", "0,25"), "line 4: there are more cells"),
        (CLEAN.replace("0.25", "0.2"), "line 3: state home, action ride"),
        ("state;action;next_state;probability;reward\n0;0;0;1;1.234\n", "line 2.*decimal="),
        (CLEAN.splitlines()[0], "no rows"),
        (IDS, 'legal="listed"'),
    ],
)
def test_a_fault_or_a_doubt_is_named(read, text, words):
    with pytest.raises(ValueError, match=words):
        read(text)


def test_a_name_typed_in_two_ways_does_not_pass_for_an_illegal_action(read):
    with pytest.raises(ValueError, match="'home' and 'Home'"):
        read(CLEAN.replace("home,walk", "Home,walk"), legal="listed")


def test_the_solve_command_reads_a_table(read, tmp_path, capsys):
    read(IDS, legal="listed")
    main(["solve", str(tmp_path / "model.csv"), "--gamma", "0.95", "-o", "legal=listed", "--json"])
    assert json.loads(capsys.readouterr().out)["q"][1] == [pytest.approx(-20), "-inf"]


def test_ids_from_one_are_names(read):
    mdp = read(IDS, gamma=0.95, legal="listed")
    assert mdp.state_names == mdp.action_names == ("1", "2")
    assert ml.optimal(mdp).v == pytest.approx([-60 / 7, -20])  # Puterman's example 3.1.


def test_an_id_with_no_actions_ends_the_episode(read):
    mdp = read(IDS.removesuffix("2,1,2,1,-1\n"), gamma=1, legal="listed")
    assert ml.evaluate(mdp, {"1": "1"}).j == pytest.approx(10)


@pytest.mark.parametrize("text", [CLEAN, IDS])
def test_a_frame_reads_like_its_file(read, tmp_path, text):
    pd = pytest.importorskip("pandas")
    mdp = read(text, legal="listed")
    frame = pd.read_csv(tmp_path / "model.csv")
    for form in frame, frame.iloc[:, ::-1], frame.set_index(list(frame.columns[:2])):
        assert ml.MDP.from_frame(form, legal="listed").same_as(mdp)


@pytest.mark.parametrize("name", ["gambler", "jump-grid", "random-model", "random-walk"])
def test_saving_keeps_every_number(tmp_path, name):
    mdp = ml.zoo.make(name, **({"masked": True, "goal": 10} if name == "gambler" else {}))
    ml.save(mdp, tmp_path / "model.csv")
    copy = ml.load(tmp_path / "model.csv", legal="listed")
    np.testing.assert_equal(
        (copy.columns, copy.gamma, copy.initial, copy.legal), (mdp.columns, mdp.gamma, mdp.initial, mdp.legal)
    )


def test_names_are_saved_as_text(tmp_path):
    mdp = ml.MDP.from_outcomes(["=1+1", (0, 1)], ["-a", "-a"], [(0, 1), "=1+1"], 1)
    ml.save(mdp, tmp_path / "model.csv")
    assert "\n'=1+1,'-a," in (tmp_path / "model.csv").read_text(encoding="utf-8")
    assert ml.load(tmp_path / "model.csv").same_as(mdp)


@pytest.mark.parametrize("mdp", [ml.zoo.short_corridor(), ml.MDP.from_outcomes([" a"], [0], [" a"], 1)])
def test_what_a_table_would_lose_is_not_saved(tmp_path, mdp):
    with pytest.raises(ValueError, match=r"\.json"):
        ml.save(mdp, tmp_path / "model.csv")
    assert not list(tmp_path.iterdir())
