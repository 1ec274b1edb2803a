"""Symbolic proofs of the identities behind actor-critic, and closed forms for small MDPs.

A `proved` rests on sympy's construction of expressions and its polynomial arithmetic, and on these files. It
never uses `simplify`, `doit`, `equals` or a numeric check.

- `language.py` and `identity.py` say what a statement means.
- `assumptions.py` and `domain.py` make sure that no range is reversed or contradicts a symbol's assumptions,
  and that no divisor is zero.
- `opaque.py` turns each sum into an opaque head plus its last terms, which leaves plain algebra for
  `algebra.py`.
- `induction.py` shows that the difference of the sides is 0 at the start, and at n + 1 is a multiple of what
  it is at n. It also solves linear definitions, and expands `Backward` as `trace-recursion` proves that it
  may.
- `asymptotics.py` has the one rule of analysis: a geometric factor beats a polynomial.

A `refuted` rests on `refutation.py`, which adds up every sum in exact fractions.
"""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `--help` needs no sympy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
