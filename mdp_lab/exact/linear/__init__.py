"""Every linear solve, and the certificate of its error.

To solve `x = b + M x`, methods are tried from the cheapest up, and one that stalls is dropped. They are
dense, banded and sparse LU, doubling, Gauss-Seidel, BiCGSTAB (van der Vorst, 1992) with an incomplete LU
(Saad, 1994), and elimination without subtraction (Grassmann, Taksar and Heyman, 1985). `optimal` is policy
iteration (Howard, 1960), modified on large models (Puterman and Shin, 1978). The bounds do not depend on how
an answer was found:

- A vector `t > 0` with `(I - |M|) t >= m > 0` proves that the series converges, and that the error is at most
  `max(t) / m` times the residual, with rounding added. Elimination's rounding is bounded in advance instead
  (O'Cinneide, 1993).
- With a discount, an optimum's error is at most its Bellman residual over `1 - gamma`. Where no state recurs,
  it is at most the residual times the longest episode.
- Otherwise the optimum lies between the policy's value and a vector that no action improves on. This assumes
  that a loop whose total is 0 to rounding totals exactly 0.

The bounds are for probabilities that are scaled to sum to exactly 1. An entry of `q` is within the bound plus
the rounding of its reward, and an advantage within twice that. The tests compare each bound with the true
error, in rational arithmetic.
"""
