"""Symbolic proofs of the identities behind actor-critic, and closed forms for small MDPs.

# The shipped theorems

- `shipped-estimators`: each estimator's `first` and `rest`. Covers: any number of steps of one episode.
- `shipped-scan`: the masks and scan of `ml.estimate`. Covers: 4 steps with up to two ends (terminated,
  truncated or both), windows, critic targets.
- `shipped-gae`: both loops of `ml.gae`. Covers: the same batches.

They run the kernels' Python source in exact arithmetic. Compilation, rounding and input checks are left to
the numeric tests.

# What can be proved

The rules cover `+ - * /`, powers, sums, products and `Backward`. Indices, exponents and limits must be like
`2*n - k + 1`, with constants up to 1,000. Outside that, the answer is never `proved`:

- `Abs`, `Min`, `Max`, `floor`, `Piecewise`, `binomial` and their kind can be refuted. The search tries
  lengths up to 64 past the first. Other functions and infinite sums are `unknown`.
- A range that may run backwards, such as 0 to `n - 2` at `n = 0`, is `unknown`: sympy does not read it as
  empty, and most people do.
- A divisor, the base of a symbolic power and the factor of a product must not vanish at any index by their
  form alone. So `1 - r[k]` is allowed, and `k` and `r[k] - r[0]` are not. `n + 1` may divide.
- Floats are refused. Write `sympy.Rational(99, 100)`.
- The search is limited in work, and misses some true statements, such as a sum equal to itself in reverse
  order.

sympy simplifies as you type: `x / x` is 1 before the prover sees it. The verdict is about the statement that
the result prints. It also uses a symbol's assumptions, so that `Abs(m)` is `m`. A range, a size, a start or a
definition that may contradict them, such as `m` from -2, is therefore refused: sum over `k` or `j`.

# What is trusted

A `proved` rests on sympy's construction of expressions and its polynomial arithmetic, and on these files in
`proofs/`. It never uses `simplify`, `doit`, `equals` or a numeric check.

- `language.py`, `identity.py`: What a statement means, and which variables are free.
- `assumptions.py`: No range or definition gives a symbol a value that its assumptions rule out.
- `domain.py`: No range is reversed, and every divisor is assumed or known not to be zero.
- `opaque.py`: A sum is an opaque head plus its explicit last terms; products, powers and recursions are
  treated alike.
- `algebra.py`: A fraction of polynomials is zero if its numerator expands to zero.
- `induction.py`: If the difference of the sides is 0 at the start, and at n + 1 is a multiple of what it is
  at n, it is always 0. Linear definitions are solved by Cramer's rule.
- `induction.py`, if that fails: `Backward` is its sum of products, as `trace-recursion` proves without this
  rule.
- `asymptotics.py`: `q^n`, with q below 1, times a term of polynomial growth tends to 0 and has a finite sum.
  Only `gae-weights` and `gae-mixture` use this.

On the way, `opaque.py` may divide by gamma. The result still holds at gamma = 0: at each length both sides
are rational functions with a value there, and they agree wherever gamma is not 0.

The choice of variable and multiplier for an induction needs no trust, since any choice gives a valid step. A
`refuted` rests on `refutation.py`, which adds up every sum in exact fractions. The paragraph under each
theorem's title is an explanation and is not checked. Nor is the modelling: that a statement, such as the
recursion for a normal distribution's moments, says what its title says is for the reader to judge.

# Limits of closed forms

A model of more than 16 states or 400 outcomes is refused. So is any quantity whose formulas may pass 120,000
terms, or fewer if the model's probabilities have many digits. That bound is found before the work starts, and
grows quickly with each symbol: FrozenLake's variance fits with gamma and lambda symbolic, if the critic is
exact.

# Building blocks

- `gamma`, `lam`: real numbers.
- `n`, `m`, `t`: whole numbers from 0.
- `k`, `j`: integers to sum over.
- `r`, `V`, `sequence(name)`: arbitrary sequences or tables: `r[t + 1]`, `x[s, a]`.
- `delta(t)`, `n_step_advantage(t, n)`, `gae(t, n, lam)`: the forward definitions.
- `Sum`, `Product`: sympy's, with both ends included.
- `Backward(c, w, (k, first, last), end=0)`: `G[first]`, where `G[k] = c + w * G[k + 1]` and `G[last + 1] =
  end`.
"""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `--help` needs no sympy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
