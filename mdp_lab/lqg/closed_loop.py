"""Expectations of polynomials under a linear Gaussian policy.

The variables are the state s, then u, the action less its mean. The expectation of a polynomial one step
ahead is another of the same degree, so each Bellman equation is a finite linear system in the coefficients.
"""

import math

import numpy as np
from scipy.special import factorial2

from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.linear.series import ROUNDOFF
from mdp_lab.lqg.lyapunov import Bounded
from mdp_lab.lqg.polynomials import Polynomials, fixed_point_of, stacked
from mdp_lab.lqg.quadratics import Values, mean_step, transition

MOST_COEFFICIENTS = 10**7  # In the table of one step's expectations.
MOST_VARIABLES = 19  # Past this, the code of a monomial could overflow.


class ClosedLoop:
    """For polynomials whose mean over the action has up to this `degree` in the state.

    A function of the state alone is written in the same variables as any other, and has no term in u.
    """

    def __init__(self, values: Values, degree: int) -> None:
        self.values, system, std = values, values.system, values.policy.std
        n, m = system.state_size, system.action_size
        if (
            n + m > MOST_VARIABLES
            or math.comb(n + m + degree, degree) * math.comb(n + degree, degree) > MOST_COEFFICIENTS
        ):
            raise TooLargeError(
                f"the moments of {system} need polynomials of degree {degree} in {n + m} variables, "
                f"past the limit of {MOST_VARIABLES} variables and {MOST_COEFFICIENTS:,} coefficients"
            )
        self.ring = ring = Polynomials(n + m, degree + 2 * (degree > 4))  # A score's square adds two in u.
        self._states = states = Polynomials(n, degree)
        self._is_state = np.asarray(~ring.powers[:, n:].any(axis=1))
        noise = ring.powers[:, n:]
        self._of_noise = np.prod(
            np.where(noise % 2, 0, np.maximum(factorial2(noise - 1), 1) * std**noise), axis=1
        )
        variables = np.eye(n + m + 1)
        self.x, self.u = (
            Bounded.exactly(variables[[*range(1, n + 1), 0]]),
            Bounded.exactly(variables[n + 1 :]),
        )
        self.z = mean_step(values.policy) @ self.x + Bounded.exactly(np.pad(self.u.x, ((n + 1, 0), (0, 0))))
        means = (transition(system) @ self.z)[:n]
        self._ahead = ring.gaussian_moments(states.powers, means, Bounded.exactly(system.noise))
        start = Bounded.exactly(system.initial_mean[:, None]), Bounded.exactly(system.initial_covariance)
        self._start = ring.gaussian_moments(states.powers, *start)[:, 0]
        self._step = stacked(*(self._averaged(self._ahead[k], degree) for k in range(len(states.powers)))).T
        self.growth = float(np.abs(np.linalg.eigvals(self._step.x[1 : n + 1, 1 : n + 1])).max())

    def mean(self, p: Bounded, degree: int) -> Bounded:
        """E[p | s], which is known to have that degree."""
        return self._widened(self._averaged(p, degree))

    def ahead(self, f: Bounded) -> Bounded:
        """E[f(s') | s, u], for a function of the state."""
        own = f[self._is_state[: len(f.x)]]
        return own @ self._ahead[: len(own.x), : len(f.x)]

    def sum(self, p: Bounded, weight: float, degree: int) -> Bounded:
        """E[the sum over t of weight^t p(s_t, u_t) | s_0], where E[p | s] has that degree."""
        if abs(weight) * self.growth**degree >= 1:
            raise Uncertified(
                f"moments of order {degree} may diverge: the state grows by {self.growth:.6g} a step, "
                f"and the discount only offsets growth below {abs(weight) ** (-1 / degree):.6g}"
            )
        size = self._states.size(degree)
        return self._widened(fixed_point_of(self._step[:size, :size] * weight, self._averaged(p, degree)))

    def at_start(self, f: Bounded) -> Bounded:
        """The mean of a function of the state over the start states."""
        own = f[self._is_state[: len(f.x)]]
        return own @ self._start[: len(own.x)]

    def _averaged(self, p: Bounded, degree: int) -> Bounded:
        """E[p | s], in the state's own monomials."""
        powers, size = self.ring.powers[: len(p.x)], self._states.size(degree)
        used = np.flatnonzero(
            (self._of_noise[: len(p.x)] > 0) & (powers[:, : self._states.variables].sum(axis=1) <= degree)
        )
        places, weights = self._states.places(powers[used]), self._of_noise[used]
        roundings = np.bincount(places)[places] + 4 * self.ring.variables
        error = p.error[used] + roundings * ROUNDOFF * np.abs(p.x[used])
        sums = [np.bincount(places, weights * part, size) for part in (p.x[used], error)]
        return Bounded(*np.asarray(sums, dtype=np.float64))

    def _widened(self, own: Bounded) -> Bounded:
        table = np.zeros((2, self.ring.size(self._states.degree(own))))
        table[:, self._is_state[: table.shape[1]]] = own.x, own.error
        return Bounded(*table)
