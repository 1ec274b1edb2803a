"""Symbolic proofs of the identities behind actor-critic, and closed forms for small MDPs."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `--help` needs no sympy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
