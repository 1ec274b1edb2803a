import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab import zoo
from mdp_lab.lookup import is_explicit, resolve
from mdp_lab.zoo.catalogue import defaults


@pytest.mark.parametrize("name", zoo.names())
def test_every_model_takes_gamma_and_refuses_nonsense(name):
    assert resolve(name, 0.25).gamma == 0.25
    with pytest.raises(ValueError, match=f"{name} has no option 'colour'"):
        zoo.make(name, colour=1)


@pytest.mark.parametrize("module", [zoo.classic, zoo.grids, zoo.generated])
def test_every_option_is_checked(module):
    for name in (build.__name__.replace("_", "-") for build in module.MODELS):
        for option, default in defaults(name).items():
            is_size = type(default) is int and option != "seed"
            for value in ["many", None, float("nan"), [1, 2]] + [10**12, -1, 2.5] * is_size:
                with pytest.raises(ValueError, match=f"^{name}: "):
                    zoo.make(name, **{option: value})


def test_a_text_map_can_be_frozen_lake():
    ours = zoo.gridworld("SFFF\r\nFHFH\r\nFFFH\r\nHFFG\r\n", slip=2 / 3, hole_reward=0)
    np.testing.assert_allclose(ml.optimal(ours).q, ml.optimal(ml.from_gym("FrozenLake-v1")).q, atol=1e-9)


def test_walls_hold_no_state_as_in_russell_and_norvigs_world():
    mdp = zoo.gridworld(slip=0.2, step_reward=-0.04, goal_reward=0.96, hole_reward=-1.04, gamma=1)
    published = [[0.812, 0.868, 0.918, 0], [0.762, np.nan, 0.660, 0], [0.705, 0.655, 0.611, 0.388]]
    np.testing.assert_allclose(mdp.grid.spread(ml.optimal(mdp).v), published, atol=5e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S.G/..", "line 2 of the map has 2 cells"),
        ("S.G/.x.", "line 2, column 2 of the map is 'x'"),
        ("##", "no open cell"),
        ("", "no open cell"),
        ("G#H", "no floor"),
    ],
)
def test_a_bad_map_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        zoo.gridworld(text)


def test_the_families_have_their_closed_forms():
    assert ml.optimal(zoo.chain(6, gamma=0.9)).j == pytest.approx(0.9**4)
    assert ml.optimal(zoo.chain(2, slip=0.25, gamma=0.9)).j == pytest.approx(0.75 / (1 - 0.25 * 0.9))
    assert ml.optimal(zoo.cycle(6, gamma=0.9)).j == pytest.approx(0.9**5 / (1 - 0.9**6))
    assert ml.optimal(zoo.open_grid(5, slip=0, gamma=1)).j == pytest.approx(-8)
    assert zoo.random_model(seed=3).same_as(zoo.random_model(seed=3))
    assert not zoo.random_model(seed=3).same_as(zoo.random_model(seed=4))


def test_expected_td_diverges_on_bairds_example_only_off_policy():
    mdp, features = zoo.baird(), zoo.baird_features()

    def slowest_rate(action_shares):
        following = np.einsum("a,san->sn", action_shares, mdp.live.toarray().reshape(7, 2, 7))
        return np.linalg.eigvals(features.T @ (np.eye(7) - mdp.gamma * following) @ features).real.min()

    assert slowest_rate([0, 1]) < -0.1
    assert slowest_rate([6 / 7, 1 / 7]) > -1e-12


def test_the_lectures_models():
    crossing = zoo.blue_magenta()
    spread = ml.return_moments(crossing, ml.uniform_policy(crossing))
    magenta = crossing.state_index("magenta")
    assert (spread.mean[magenta], spread.variance[magenta]) == pytest.approx((0, 1))
    explicit = zoo.death_state(explicit=True)
    assert (explicit.gamma, explicit.state_names[-1]) == (1, "death")
    np.testing.assert_allclose(ml.optimal(explicit).v[:4], ml.optimal(zoo.death_state()).v)


def test_resolve_tells_names_files_and_ids_apart(tmp_path):
    path = tmp_path / "woods"
    ml.save(zoo.forest(), path)
    assert [resolve(model).gamma for model in (path, str(path), "forest", "Taxi")] == [0.9, 0.9, 0.9, 0.99]
    assert [is_explicit(text) for text in ("forest", "absent.json", "CartPole-v1")] == [True, True, False]
    with pytest.raises(ValueError, match="did you mean 'forest'"):
        resolve("forrest")
    with pytest.raises(ValueError, match="has no option 'states'"):
        resolve(path, states=4)
