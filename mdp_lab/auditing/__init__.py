"""Set other people's advantage functions and collectors against the definitions, and name the bug."""

import lazy_loader

# Imported on first use, so that a function's audit loads neither Gymnasium nor SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
