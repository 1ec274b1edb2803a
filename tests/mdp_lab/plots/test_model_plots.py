import numpy as np
import pytest
from matplotlib.quiver import Quiver

import mdp_lab as ml
from mdp_lab.plots import new_figure, plot_graph, plot_policy, plot_values, save_figure


def arrows(ax):
    (quiver,) = (artist for artist in ax.collections if isinstance(artist, Quiver))
    return quiver


def test_values_land_in_their_cells_and_arrows_point_the_way():
    mdp = ml.zoo.gridworld("S#G/...")
    figure = new_figure()
    ax = figure.add_subplot()
    assert plot_values(mdp, [1, 0, 3, 4, 5], ["down", "up", "right", "right", "up"], ax=ax) is figure
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), [[1, np.nan, 0], [3, 4, 5]])
    quiver = arrows(ax)
    middles = np.column_stack([quiver.X + quiver.U / 2, quiver.Y + quiver.V / 2])
    np.testing.assert_allclose(middles, [(0, 0), (0, 1), (1, 1), (2, 1)], atol=1e-12)
    assert np.sign([quiver.U, quiver.V]).T.tolist() == [[0, 1], [1, 0], [1, 0], [0, -1]]
    assert ax.yaxis_inverted()


def test_arrows_are_as_long_as_their_probabilities():
    quiver = arrows(plot_policy(ml.zoo.gridworld("SG"), [[0.25, 0, 0.75, 0]] * 2).axes[0])
    assert quiver.U[1] == pytest.approx(-3 * quiver.U[0])


def test_an_error_scale_is_centred_on_zero():
    figure = plot_values(ml.zoo.gridworld("S.G"), [-1, 3, np.nan], diverging=True)
    assert figure.axes[0].images[0].get_clim() == (-3, 3)


def test_a_model_without_a_map_is_drawn_by_state():
    mdp = ml.zoo.death_state()
    ax = plot_values(mdp, [4, 3, 2, 1]).axes[0]
    assert ax.lines[0].get_ydata().tolist() == [4, 3, 2, 1]
    assert tuple(label.get_text() for label in ax.get_xticklabels()) == mdp.state_names
    assert plot_policy(mdp, [0, 1, 1, 0]).axes[0].images[0].get_array()[1].tolist() == [0, 1, 1, 0]


def test_a_graph_shows_every_outcome_and_keeps_names_as_text(tmp_path):
    odd = r"$\nonsense$"
    mdp = ml.MDP.from_outcomes([odd] * 2, ["_go"] * 2, [odd, "out"], [0.25, 0.75], [0, 2], [0, 1], name=odd)
    figure = plot_graph(mdp)
    ax = figure.axes[0]
    assert [line.get_linestyle() for line in ax.lines] == ["-", "--"]
    assert {"0.25", "0.75, r +2", "out"} <= {text.get_text() for text in ax.texts}
    assert ax.get_legend().texts[0].get_text().strip() == "_go"
    save_figure(figure, tmp_path / "graph.svg")
    assert "nonsense" in (tmp_path / "graph.svg").read_text()


def test_bad_requests_are_refused_and_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="at most 30 states"):
        plot_graph(ml.zoo.chain(31))
    with pytest.raises(ValueError, match=r"expected \(3,\)"):
        plot_values(ml.zoo.forest(), [[1], [2], [3]])
    with pytest.raises(ValueError, match="must end in"):
        save_figure(new_figure(), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
