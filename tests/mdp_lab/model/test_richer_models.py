"""Legal actions, observations and tuples as names: building, saving and playing such models."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from scipy import sparse

import mdp_lab as ml

# Puterman's example 3.1, whose values at gamma 0.95 are -60/7 and -20.
P = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]])
R = np.array([[5, 10], [-1, -np.inf]])
LEGAL = np.isfinite(R)
ROWS = [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 1, 1], [0.5, 0.5, 1, 1], [5, 5, 10, -1]
PAIRS = {"s_indices": [1, 0, 0], "a_indices": [0, 1, 0]}
BY_ACTION = [sparse.csr_matrix(P[:, action]) for action in range(2)]
FORMS = {
    "listed": lambda: ml.MDP.from_outcomes(*ROWS, legal="listed"),
    "booleans": lambda: ml.MDP.from_outcomes(*ROWS, legal=LEGAL),
    "-inf": lambda: ml.MDP.from_arrays(P, R),
    "-inf over any P": lambda: ml.MDP.from_arrays(np.where(LEGAL[..., None], P, 0.3), R),
    "-inf by outcome": lambda: ml.MDP.from_arrays(P, R[..., None].repeat(2, axis=2)),
    "empty rows": lambda: ml.MDP.from_arrays(P, R.clip(-9), legal="listed"),
    "sparse": lambda: ml.MDP.from_arrays(sparse.csr_array(P.reshape(4, 2)), R),
    "pairs": lambda: ml.MDP.from_arrays(P[LEGAL][::-1], R[LEGAL][::-1], **PAIRS),
    "sparse pairs": lambda: ml.MDP.from_arrays(sparse.lil_matrix(P[LEGAL][::-1]), R[LEGAL][::-1], **PAIRS),
    "toolbox": lambda: ml.MDP.from_arrays(BY_ACTION, R),
    "toolbox by outcome": lambda: ml.MDP.from_arrays(BY_ACTION, R.T[..., None].repeat(2, axis=2)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_mark_an_illegal_action(form):
    mdp = FORMS[form]()
    assert np.array_equal(mdp.legal, LEGAL)
    assert ml.optimal(mdp.with_gamma(0.95)).v == pytest.approx([-60 / 7, -20])


def test_the_toolboxs_forest():
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    mdp = ml.MDP.from_arrays((sparse.csr_matrix(wait), sparse.coo_array(cut)), [[0, 0], [0, 1], [4, 2]], 0.9)
    assert ml.optimal(mdp).v == pytest.approx([26.244, 29.484, 33.484])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ml.MDP.from_outcomes(*ROWS), 'legal="listed"'),
        (lambda: ml.MDP.from_arrays(P, R.clip(-9)), 'legal="listed"'),
        (lambda: ml.MDP.from_outcomes(*ROWS, legal=np.ones((2, 2))), "state 1, action 1 is legal, but"),
        (lambda: ml.MDP.from_outcomes(*ROWS, legal=[[1, 1], [0, 0]]), "state 1 has no legal action"),
        (lambda: ml.MDP.from_outcomes(*ROWS, legal=[True, True]), "legal has shape"),
        (lambda: ml.MDP.from_arrays(P[LEGAL], R[LEGAL], s_indices=[0, 0, 1], a_indices=[0] * 3), "twice"),
        (lambda: ml.zoo.forest().with_observations([0, 1]), "2 observations for 3 states"),
        (lambda: ml.zoo.forest().with_observations([0, 1, 2], spaces.Discrete(2)), "state 2"),
        (lambda: ml.zoo.forest().with_observations([[0], [1], [2, 3]]), "one shape"),
    ],
)
def test_faults_are_named(build, words):
    with pytest.raises(ValueError, match=words):
        build()


def test_a_mask_that_allows_everything_changes_nothing():
    forest = ml.zoo.forest()
    assert ml.MDP.from_outcomes(
        **forest.columns, gamma=0.9, initial=0, legal="listed", **forest.labels
    ).same_as(forest)


def test_the_short_corridors_best_blind_policy():
    mdp = ml.zoo.short_corridor()

    def worth(right):
        return ml.evaluate(mdp, np.array([[1 - right, right], [1, 0]])[mdp.observations.ids]).j

    top = 2 - np.sqrt(2)
    assert worth(top) == pytest.approx(-11.657, abs=5e-4)
    assert worth(top) > max(worth(top - 1e-3), worth(top + 1e-3))
    assert mdp.has_hidden_state
    assert ml.optimal(mdp).j == -3
    assert "upper bound" in str(ml.optimal(mdp))


PICTURES = np.arange(2 * 12, dtype=np.uint8).reshape(2, 2, 2, 3)
SEEN = {
    "indices": [-1, 4, -1],
    "floats": [0.1, 0.7, 0.1],
    "lists": [[0.0, 1], [2, 3], [-0.0, 1]],
    "pictures": PICTURES[[0, 1, 0]],
    "tuples": [(1, True), (2, False), (1, True)],
    "dicts": [{"image": PICTURES[k], "mission": "go " * k, "turn": np.int64(k)} for k in (0, 1, 0)],
    "numbered parts": [{1: 0}, {1: 1}, {1: 0}],
}


@pytest.mark.parametrize("kind", SEEN)
def test_observations_survive_files_transforms_and_gymnasium(kind, tmp_path):
    mdp = ml.zoo.forest().with_observations(SEEN[kind])
    assert mdp.observations.ids.tolist() == [0, 1, 0]
    for state, given in enumerate(SEEN[kind]):
        np.testing.assert_equal(mdp.observations[state], given if kind != "lists" else np.add(given, 0))
    ml.save(mdp, tmp_path / "model.json")
    assert ml.load(tmp_path / "model.json").same_as(mdp)
    assert pickle.loads(pickle.dumps(mdp)).same_as(mdp)
    assert not mdp.same_as(mdp.with_observations([SEEN[kind][k] for k in (1, 0, 1)]))
    assert ml.with_clock(mdp, 2).observations.ids.tolist() == [0, 1, 0] * 2
    assert data_equivalence(ml.with_death_state(mdp).observations[1], mdp.observations[1])
    env = ml.to_gym(mdp)
    check_env(env, skip_render_check=True)
    assert data_equivalence(env.reset(options={"state": 1})[0], mdp.observations[1])
    assert data_equivalence(env.step(1)[0], mdp.observations[0])


def test_alike_pictures_are_stored_once():
    cycle, picture = ml.zoo.cycle(states=5000), np.zeros((64, 64, 3), np.uint8)
    tracemalloc.start()
    mdp = cycle.with_observations(picture + state % 10 for state in range(5000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * picture.nbytes
    mdp.observations[13][:] = 99
    assert (mdp.observations[13] == 3).all()


def test_the_environment_masks_and_refuses_illegal_actions():
    env = ml.to_gym(FORMS["listed"]())
    assert env.reset(options={"state": 0})[1]["action_mask"].tolist() == [1, 1]
    assert env.step(1)[-1]["action_mask"].tolist() == env.action_masks().tolist() == [True, False]
    assert list(env.P[1]) == [0]
    with pytest.raises(ValueError, match="illegal in state 1"):
        env.step(1)


def test_tuples_name_states(tmp_path):
    here, there = (0, 1), (np.int64(2), ("key", None))
    rows = [here, here, there], ["stay", "go", "go"], [here, there, "end"], 1, [0, 1, 2], [0, 0, 1]
    mdp = ml.MDP.from_outcomes(*rows, 0.5, here, legal="listed", has_clock=True, j_over="3 seeds")
    assert mdp.state_names == (here, there, "end")
    assert mdp.state_index("(2, ('key', None))") == mdp.state_index(there) == 1
    assert ml.evaluate(mdp, {here: "go", there: "go"}).j == 2
    assert ml.with_clock(mdp, 2).state_names[3] == (0, 1, 1)
    ml.save(mdp, tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2
    assert ml.load(tmp_path / "model.json").same_as(mdp)


def test_pandas_reads_tuples_as_names():
    pd = pytest.importorskip("pandas")
    mdp = ml.MDP.from_outcomes([(0, 0), (0, 1)], [0, 0], [(0, 1), (0, 0)], 1)
    assert mdp.with_initial(pd.Series({(0, 1): 0.75, (0, 0): 0.25})).initial.tolist() == [0.25, 0.75]
    assert ml.MDP.from_frame(mdp.to_frame()).same_as(mdp)
