"""Models, maps and tables as people write them down."""

import io

import gymnasium as gym
import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.model.policies import as_critic, as_policy

build = ml.MDP.from_outcomes
LAKE = ["SFFF", "FHFH", "FFFH", "HFFG"]


def commute(first, second="work", **keywords):
    return build(["home"] * 2, ["walk", "ride"], [second, first], 1, [-3, -1], True, **keywords)


def test_no_episode_starts_in_a_final_state(tmp_path):
    assert ml.evaluate(commute("work"), {"home": "walk"}).j == -3
    swap = [[[0, 1]], [[1, 0]]]
    assert ml.MDP.from_arrays(swap, [[5], [7]], terminated=[False, True]).initial.tolist() == [1, 0]
    assert build([0, 1], [0, 0], [0, 1], 1, 0, True).initial.tolist() == [0.5, 0.5]  # Nowhere else to start.
    assert build([0, 1], [0, 0], [0, 1], 1, [0, 1], True).initial.tolist() == [0, 1]
    ml.save(commute("work", initial=[0.5, 0.5]), tmp_path / "model.json")
    assert ml.evaluate(ml.load(tmp_path / "model.json"), {"home": "walk"}).j == -1.5


@pytest.mark.parametrize(
    "slip",
    [
        "Work",
        "WORK",
        "work ",
        " work",
        "wo rk",
        "work\u00a0",
        "wrok",
        "wörk",
        "work.",
        "wrk",
        "workk",
        "werk",
        "Home",
        "hoem",
    ],
)
def test_a_slip_is_no_new_state(slip):
    meant = "home" if slip[0] in "hH" else "work"
    with pytest.raises(ValueError, match="looks like a slip") as error:
        commute(slip)
    assert repr(slip) in str(error.value)
    assert repr(meant) in str(error.value)
    assert commute(slip, state_names=["home", "work", slip]).n_states == 3


@pytest.mark.parametrize(
    "names",
    [
        ("goal1", "goal2"),
        ("end_a", "end_b"),
        ("exitL", "exitR"),
        ("win", "won"),
        ("hole", "goal"),
        ("XO ", "X O"),
    ],
)
def test_names_that_are_merely_alike_stand(names):
    assert commute(*names).n_states == 3


@pytest.mark.parametrize(
    "columns",
    [
        (["a", "A"], ["x", "y"], ["a", "a"], 1),
        (["b", "c"], ["a", "A"], ["b", "c"], 1),
        (["a", "A"], ["x", "x"], ["a", "a"], 0.5),
    ],
)
def test_a_gap_left_by_twins_names_them(columns):
    with pytest.raises(ValueError, match="'A' and 'a'"):
        build(*columns)


@pytest.mark.parametrize("n", [14, 22, 60, 700])
def test_six_printed_decimals(n):
    shares, zeros = np.full(n, round(1 / n, 6)), np.zeros(n, int)
    np.testing.assert_allclose(build(zeros, zeros, zeros, shares).probability, 1 / n, rtol=1e-14)
    assert build(range(n), zeros, zeros, 1, initial=shares).initial.sum() == pytest.approx(1, abs=1e-14)
    assert as_policy(build(zeros, range(n), zeros, 1), [shares]).sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("n", [14, 2000, 100_000])
def test_a_lost_outcome_is_no_rounding(n):
    zeros = np.zeros(n - 1, int)
    with pytest.raises(ValueError, match="sum to"):
        build(zeros, zeros, zeros, 1 / n)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_policy_may_be_blank_once_the_episode_is_over(blank):
    # State 1 has rows of its own, and leads to state 2, but only a terminated row enters it.
    mdp = build([0, 0, 1, 1, 2, 2], [0, 1] * 3, [1, 3, 2, 2, 1, 1], 1, 4, [1, 1, 0, 0, 0, 0], initial=0)
    policy = [[1, 0], *[[blank] * 2] * 3]
    assert ml.evaluate(mdp, policy).j == pytest.approx(4)
    with pytest.raises(ValueError, match="state 1"):
        ml.evaluate(mdp.with_initial(2), policy)


def test_a_critic_may_be_a_networks_column():
    assert as_critic(commute("work"), [[1], [2]]).tolist() == [1, 2]
    assert as_critic(ml.zoo.treadmill(), [[1]], ndim=1).tolist() == [1]


@pytest.mark.parametrize(
    "text",
    [
        "S F F F/F H F H/F F F H/H F F G",
        " ".join(LAKE),
        "/".join(LAKE).lower(),
        "\ufeff" + "\r\n".join(map(",".join, LAKE)) + "\r\n,,,\r\n",
        "\n".join(map("\t".join, LAKE)),
        io.StringIO("\n".join(LAKE) + "\n\n").readlines(),
        [*LAKE, ""],
        [" ".join(row) for row in LAKE],
        [list(row) for row in LAKE],
        gym.make("FrozenLake-v1").unwrapped.desc,
    ],
)
def test_every_way_to_write_a_map(text):
    world = ml.zoo.gridworld(text)
    assert world.grid.rows == tuple(LAKE)
    assert ml.optimal(world).j == pytest.approx(0.99**5)


@pytest.mark.parametrize(
    "text", ["#####/#S G#/#####", "S  G/....", "S  G", "S #/ #G", "S,,G/.,,.", "missing.txt"]
)
def test_an_unclear_map_is_refused(text):
    with pytest.raises(ValueError, match="map"):
        ml.zoo.gridworld(text)


def test_a_map_in_a_file(tmp_path, cli):
    path = tmp_path / "lake.map"
    path.write_text("\n".join(LAKE) + "\n", encoding="utf-8-sig")
    assert ml.zoo.gridworld(path).same_as(ml.zoo.gridworld(LAKE))
    assert "16 states" in cli("solve", "gridworld", "-o", f"map={path}").out


def test_a_file_of_another_kind_is_named(tmp_path, cli):
    np.savez(tmp_path / "policy.npz", np.eye(3))
    (tmp_path / "policy.csv").write_text("1,0\n1,0\n1,0\n")
    (tmp_path / "policy.pkl").write_bytes(b"\x80\x04\x95")
    for suffix, cause in ("npz", "numpy.save"), ("csv", "is a .csv file"), ("pkl", "is a .pkl file"):
        status, _, err = cli("solve", "forest", "--policy", tmp_path / f"policy.{suffix}")
        assert (status, cause in err, "UTF-8" in err) == (2, True, False)


def test_an_estimators_name_is_not_taken_for_a_module(cli):
    def run(text):
        return cli("estimators", "forest", "--no-gradients", "--estimator", text)

    assert run("GAE:0.9") == run("gae:0.9")
    assert run("GAE:0.9").status == 0
    for slip in "gea:0.9", "n-step:5":
        assert "must be mc, td, nstep:N" in run(slip).err
