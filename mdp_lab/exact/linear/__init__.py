"""Every linear solve, and the certificate of its error.

# The certificate

The bound is absolute. It aims at 1e-12 of the largest value, so a value far below that may have no correct
digit. The policy does not stop there: far from any reward, `optimal` compares actions with a wider range of
exponents, and so heads for a goal whose value underflows. That search has a budget: on a large slippery model
its way to such a goal need not be the best. Rounding sets a floor that grows with the length of an episode:
about 1e-11 of the largest value at gamma 0.999, with five outcomes for each action.

- **A linear solve** `x = b + M x`. A vector `t > 0` with `(I - |M|) t >= m > 0` proves that the series
  converges, and that the error is at most `max(t) / m` times the residual. The residual is computed afresh,
  and the most that rounding could hide is added. With a clear discount `t = 1` serves; otherwise `t` is the
  expected time left.
- **Elimination without subtraction** needs no residual: its rounding is bounded in advance (O'Cinneide,
  1993).
- **An optimum with a discount.** The error is at most the Bellman residual over `1 - gamma`, rounding added.
- **An optimum where no state recurs**, as with a clock in the state. The residual times the longest episode
  serves too.
- **An optimum with neither.** The policy's value is a lower bound. The upper bound is a vector that no action
  improves on, built from `v` and checked at every state and action. It has one assumption: a loop with both
  gains and losses, whose total is 0 to rounding, is taken to total exactly 0.

The tests compare every method's true error, in rational arithmetic, with its bound.

# How a method is chosen

The methods that suit the chain are tried in turn, cheapest first, and one that stalls is dropped. Factors are
kept for further right-hand sides and for the transpose.

- Up to 255 states: Dense LU.
- One next state for each state: Doubling: the sums over 1, 2, 4, ... steps.
- A narrow band: chains, small grids: Banded LU.
- No way back to a state that has been left: One pass, from the last states back.
- Steps to nearby states: large grids, rings: BiCGSTAB (van der Vorst, 1992) with a threshold incomplete LU
  (Saad, 1994), then SuperLU.
- Steps to anywhere: random graphs, dense models: Gauss-Seidel, with the constant error taken out.
- The same, if it mixes slowly: Dense LU if well filled; else renumbered by reverse Cuthill-McKee and chosen
  again.
- 24 or more right-hand sides: SuperLU on grids; dense LU if that is cheaper than iterating.
- Episodes too long for any of these, in `evaluate`: Elimination without subtraction (Grassmann, Taksar and
  Heyman, 1985).

`optimal` is policy iteration (Howard, 1960). Above 255 states, most rounds are cheap Gauss-Seidel sweeps
(modified policy iteration; Puterman and Shin, 1978). Those sweeps and the iterative methods use numba, which
compiles for a few seconds the first time and is cached afterwards. A deterministic, discounted model of up to
1,000 states, such as Taxi, does without. A model in which no state recurs takes one pass of backward
induction. At gamma 1, if a policy on the way is too slow to certify to 1e-6, the search starts again from the
optimum at a slight discount. Benchmarks has the speeds.

# Limits of a solve

- `Uncertified` is raised if the bound would pass 1e-3 of the largest value. That takes episodes of some 1e11
  steps or more (a gamma that close to 1, or a walk against a strong drift), or values that overflow.
  `evaluate` goes much further on models of up to 1,000 states: to 1e250 steps, unless gains and losses cancel
  along the way. So a saturated softmax policy has a value at gamma 1. A way out counts however unlikely it
  is, and never makes a value `Divergent`.
- A variance needs squares, so rewards or values beyond 1e140, or all below 1e-140, make it `Uncertified`.
  That goes for estimators and gradients too. Means hold at any scale that does not overflow.
- A graph of over 8,000 states that is both tangled and too slow for the iterative methods is also
  `Uncertified`, since its exact factors would take hours.
- A horizon is from 1 to 1,000,000 steps, and its cost is proportional. An optimal `schedule`, which that
  horizon's `occupancy` needs, holds at most 2^28 entries.
- `optimal` needs more rounds when many distant rewards compete at a gamma near 1, as on a long corridor or a
  large grid of random rewards.

# What else is bounded

After `optimal`, the policy's own value is within the same bound of `v`. An entry of `q` is within the bound
plus the rounding of its own reward, and an advantage within twice that. Occupancies and variances come from
the same solves, but have no bound of their own.
"""
