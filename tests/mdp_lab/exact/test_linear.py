import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from mdp_lab import zoo
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.linear import methods as linear_methods
from mdp_lab.exact.linear.iterative import Krylov, Sweeps
from mdp_lab.exact.linear.methods import Banded, Dense, Doubling, Renumbered, Sparse
from mdp_lab.exact.linear.series import Series
from mdp_lab.model.policies import uniform_policy
from tests.support.rational import fractions, solve_exactly


def reversed_krylov(matrix):
    order = np.arange(matrix.shape[0])[::-1]
    return Renumbered(Krylov(matrix[order][:, order], drop=0.3, put_back=0.0), order)


METHODS = {
    "dense": Dense,
    "banded": Banded,
    "sparse": Sparse,
    "sweeps": Sweeps,
    "krylov": lambda matrix: Krylov(matrix, drop=0.1, put_back=0.95),
    "renumbered": reversed_krylov,
}


def only(patch, method):
    patch.setattr(linear_methods, "ladder", lambda matrix: iter([method(matrix)]))


def system(seed, radius, signed, n=6):
    """A matrix whose magnitude has the given spectral radius; its row sums are uneven for odd seeds."""
    rng = np.random.default_rng(seed)
    matrix = rng.random((n, n)) * (rng.random((n, n)) < 0.7) + 0.1 * np.roll(np.eye(n), 1, axis=1)
    matrix *= radius / matrix.sum(axis=1, keepdims=True)
    units = rng.uniform(1, 1 + seed % 2, n)
    matrix *= units / units[:, None] * (rng.choice([-1, 1], (n, n)) if signed else 1)
    return matrix, rng.normal(size=(n, 2)) * 10 ** rng.uniform(-100, 100)


def true_error(solution, matrix, b, transpose):
    exact = fractions(matrix.T if transpose else matrix)
    truth = np.array([solve_exactly(exact, column) for column in fractions(b).T]).T
    misses = np.abs(fractions(solution.x) - truth)
    return (misses.sum(axis=0) if transpose else misses).max()


@pytest.mark.parametrize("name", METHODS)
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.9, 0.999, 1 - 1e-8]), st.booleans(), st.booleans())
def test_the_true_error_never_exceeds_the_bound(name, seed, radius, signed, transpose):
    matrix, b = system(seed, radius, signed)
    with pytest.MonkeyPatch.context() as patch:
        only(patch, METHODS[name])
        solution = Series(sparse.csr_array(matrix)).solve(b, transpose)
    assert true_error(solution, matrix, b, transpose) <= solution.error_bound
    if name != "sweeps" or radius == 0.1:  # Sweeps may give up, and here nothing follows them.
        assert solution.error_bound <= 1e-11 / (1 - radius) * np.abs(solution.x).sum()


@settings(max_examples=60)
@given(
    st.integers(0, 10**6), st.sampled_from([0.1, 0.999, 1 - 1e-8, 1 - 1e-10]), st.booleans(), st.booleans()
)
def test_nor_does_it_for_a_matrix_that_is_stored_dense(seed, radius, signed, transpose):
    matrix, b = system(seed, radius, signed)
    solution = Series(matrix).solve(b, transpose)
    assert true_error(solution, matrix, b, transpose) <= solution.error_bound
    assert solution.error_bound <= 1e-11 / (1 - radius) * np.abs(solution.x).sum()


@pytest.mark.parametrize(("offset", "is_certified"), [(1e-7, True), (1.0, False), (np.nan, False)])
def test_a_faulty_method_cannot_fool_the_certificate(monkeypatch, offset, is_certified):
    class Faulty(Dense):
        def solve(self, b, *rest):
            return super().solve(b, *rest) + offset

    only(monkeypatch, Faulty)
    matrix, b = system(0, 0.9, signed=False)
    b /= np.abs(b).max()
    solution = Series(sparse.csr_array(matrix)).solve(b)
    assert np.isfinite(solution.error_bound) == is_certified
    assert 0.9e-7 < true_error(solution, matrix, b, False) <= solution.error_bound


@pytest.mark.parametrize("radius", [0.999, 1.0, 1.001, 3.0])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", [csr_array, np.array])
def test_a_sum_diverges_exactly_when_the_radius_reaches_one(radius, seed, form):
    matrix, b = system(seed, radius, signed=seed > 1)
    assert (np.isinf(Series(form(matrix)).solve(b).x) == (radius >= 1)).all()


@pytest.mark.parametrize("form", [csr_array, np.array])
def test_divergence_needs_a_path_through_the_loop_to_something_that_pays(form):
    series = Series(form([[0, 1, 0], [0, 2, 1], [0, 0, 0.5]]))
    inf = np.inf
    assert series.solve(np.eye(3)).x.tolist() == [[1, inf, inf], [0, inf, inf], [0, 0, 2]]
    assert series.solve(np.eye(3), transpose=True).x.tolist() == [[1, 0, 0], [inf, inf, 0], [inf, inf, 2]]
    assert Series(form([[0, 0.5], [0, 0]])).solve(np.array([inf, 1])).x.tolist() == [inf, 1]


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("back", [0, 1e-30])
@pytest.mark.parametrize("form", [csr_array, np.array])
def test_a_vast_sum_that_converges_is_certified(transpose, back, form):
    matrix, b = 6.0 * np.eye(25, k=1) + back * np.eye(25, k=-24), np.ones((25, 1))
    solution = Series(form(matrix)).solve(b, transpose)
    assert true_error(solution, matrix, b, transpose) <= solution.error_bound < 1e-10 * 6.0**24


def chain_of(mdp, shuffled=False):
    matrix = Chain(mdp, uniform_policy(mdp), mdp.gamma).matrix
    order = np.random.default_rng(0).permutation(mdp.n_states)
    return matrix[order][:, order] if shuffled else matrix


@pytest.mark.parametrize(
    ("matrix", "columns", "method"),
    [
        (lambda: chain_of(zoo.random_model(100)), 1, Dense),
        (lambda: chain_of(zoo.random_model(3000, gamma=0.999)), 2, Sweeps),
        (lambda: chain_of(zoo.random_model(3000, termination=0.05, gamma=1)), 1, Sweeps),
        (lambda: sparse.csr_array(0.99 * np.random.default_rng(0).dirichlet(np.ones(300), 300)), 1, Sweeps),
        (lambda: chain_of(zoo.random_model(400)), 40, Dense),
        (lambda: chain_of(zoo.random_model(3000, 1, outcomes=1, gamma=0.9999)), 2, Doubling),
        (lambda: chain_of(zoo.random_model(3000, 1, outcomes=1, termination=0.3)), 1, Doubling),
        (lambda: chain_of(zoo.chain(5000, gamma=1)), 1, Banded),
        (lambda: chain_of(zoo.cycle(5000, gamma=0.9999)), 1, Krylov),
        (lambda: chain_of(zoo.open_grid(60, gamma=1)), 2, Krylov),
        (lambda: chain_of(zoo.open_grid(60)), 30, Sparse),
        (lambda: chain_of(zoo.open_grid(60, gamma=0.999), shuffled=True), 1, Renumbered),
    ],
)
@pytest.mark.parametrize("transpose", [False, True])
def test_each_structure_gets_its_method_and_recovers_a_planted_answer(matrix, columns, method, transpose):
    matrix = matrix()
    planted = np.random.default_rng(1).random((matrix.shape[0], columns))
    series = Series(matrix)
    solution = series.solve(planted - (matrix.T if transpose else matrix) @ planted, transpose)
    assert isinstance(series.methods.current, method)
    assert (
        np.abs(solution.x - planted).max() <= solution.error_bound < 1e-6 * (len(planted) if transpose else 1)
    )


def test_a_tree_with_a_hub_is_eliminated_from_its_leaves():
    n, rng = 20_000, np.random.default_rng(0)
    child, parent = np.arange(1, n), (rng.random(n - 1) * np.arange(1, n)).astype(int)
    edges = sparse.csr_array((np.ones(2 * n - 2), (np.r_[child, parent], np.r_[parent, child]))).tolil()
    edges[n - 1] = 1
    matrix = sparse.csr_array(edges.tocsr() * (0.99999 / edges.sum(axis=1))[:, None])
    series, planted = Series(matrix), rng.random(n)
    solution = series.solve(planted - matrix @ planted)
    assert isinstance(series.methods.current.method, Krylov)
    assert np.abs(solution.x - planted).max() <= solution.error_bound < 1e-5


def test_right_hand_sides_share_one_factorisation(monkeypatch):
    built = []
    only(monkeypatch, lambda matrix: built.append(matrix) or Dense(matrix))
    matrix, b = system(0, 0.99999, signed=False)
    series = Series(sparse.csr_array(matrix))
    series.solve(b)
    series.solve(b[:, 0], transpose=True)
    assert len(built) == 1


def test_many_small_systems_side_by_side_are_factorised_for_many_right_hand_sides():
    rng = np.random.default_rng(0)
    blocks, b = 0.9 * rng.dirichlet(np.ones(30), (40, 30)), rng.normal(size=(40, 30, 32))
    order = rng.permutation(1200)
    series = Series(csr_array(block_diag(*blocks)[order][:, order]))
    found = series.solve(b.reshape(1200, -1)[order]).x
    assert isinstance(series.methods.current, linear_methods.Sparse)
    np.testing.assert_allclose(
        found, np.linalg.solve(np.eye(30) - blocks, b).reshape(1200, -1)[order], atol=1e-10
    )
