"""A model as each peer takes it. None knows termination, so they get an absorbing state."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mdp_lab.arrays import Floats
from mdp_lab.model.mdp import MDP

NO_CAP = 10**9  # Iterations. QuantEcon's default of 250 stops short of the accuracy asked for.


def absorbing(mdp: MDP) -> tuple[sparse.csr_matrix, Floats]:
    """P [S * A, S] and R [S, A], with one more state if any row terminates."""
    if not mdp.terminated.any():
        return sparse.csr_matrix(mdp.live, copy=True), mdp.expected_reward.copy()
    n, actions = mdp.n_states, np.arange(mdp.n_actions)
    pair = np.append(mdp.pair, n * mdp.n_actions + actions)
    target = np.append(np.where(mdp.terminated, n, mdp.next_state), np.full(mdp.n_actions, n))
    P = sparse.csr_matrix((np.append(mdp.probability, np.ones(mdp.n_actions)), (pair, target)))
    return P, np.vstack([mdp.expected_reward, np.zeros(mdp.n_actions)])


class QuantEcon:
    """DiscreteDP in its sparse form, or in its dense one if a third of P is filled."""

    def __init__(self, mdp: MDP) -> None:
        from quantecon.markov import DiscreteDP

        P, R = absorbing(mdp)
        if 3 * P.nnz > P.shape[0] * P.shape[1]:
            self._problem = DiscreteDP(R, P.toarray().reshape(*R.shape, -1), mdp.gamma)
        else:
            self._problem = DiscreteDP(R.ravel(), P, mdp.gamma, *np.indices(R.shape).reshape(2, -1))

    def evaluator(self, actions: np.ndarray) -> Callable[[], Floats]:
        padded = np.append(actions, 0)[: self._problem.num_states]
        return lambda: self._problem.evaluate_policy(padded)

    def solver(self, method: str, error: float) -> Callable[[], Floats]:
        """Its values are within epsilon / 2 of the optimum."""
        return lambda: self._problem.solve(method, epsilon=2 * error, max_iter=NO_CAP).v


class MdpSolver:
    """mdpsolver on one thread. It keeps its last answer as a first guess, so each run needs a new model."""

    def __init__(self, mdp: MDP) -> None:
        P, R = absorbing(mdp)
        self._rewards = R.tolist()
        self._chances, self._targets = (
            _nested(part.tolist(), P.indptr, mdp.n_actions) for part in (P.data, P.indices)
        )

    def prepare(self, gamma: float, error: float) -> Callable[[], Callable[[], list[float]]]:
        """A function that solves once, and returns the means to read the values."""
        import mdpsolver

        model = mdpsolver.model()
        model.mdp(gamma, self._rewards, tranMatProbs=self._chances, tranMatColumns=self._targets)

        def solve() -> Callable[[], list[float]]:
            model.solve("mpi", tolerance=2 * error, parallel=False, makeFinalCheck=False)
            return model.getValueVector

        return solve


class Storm:
    """The model checker, asked for the highest expected total reward with no discount."""

    def __init__(self, mdp: MDP) -> None:
        import stormpy

        P, R = absorbing(mdp)
        builder = stormpy.datastructures.SparseMatrixBuilder(
            has_custom_row_grouping=True, force_dimensions=False
        )
        P.sort_indices()
        for pair in range(P.shape[0]):
            if pair % mdp.n_actions == 0:
                builder.new_row_group(pair)
            for entry in range(P.indptr[pair], P.indptr[pair + 1]):
                builder.add_next_value(pair, P.indices[entry], P.data[entry])
        labels = stormpy.models.StateLabeling(len(R))
        labels.add_label("init")
        labels.add_label_to_state("init", 0)
        rewards = {
            "": stormpy.models.SparseRewardModel(optional_state_action_reward_vector=R.ravel().tolist())
        }
        self._model = stormpy.models.SparseMdp(
            stormpy.models.SparseModelComponents(builder.build(), labels, rewards)
        )

    def solver(self, method: str, error: float) -> Callable[[], Callable[[], list[float]]]:
        """A function that solves soundly, and returns the means to read the values."""
        import stormpy

        settings = stormpy.environments.sound()
        solver = settings.solver().min_max()
        solver.method = stormpy.environments.MinMaxMethod[method.upper()]
        solver.precision, solver.relative_termination_criterion = stormpy.Rational(error), False
        total = stormpy.parse_property("Rmax=? [C]")

        def solve() -> Callable[[], list[float]]:
            result = stormpy.model_checking(self._model, total, environment=settings)
            return lambda: [result.get_value(state) for state in range(self._model.nr_states)]

        return solve


def _nested(entries: list[float], offsets: np.ndarray, n_actions: int) -> list[list[list[float]]]:
    pairs = [
        entries[start:end] for start, end in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)
    ]
    return [pairs[first : first + n_actions] for first in range(0, len(pairs), n_actions)]
