"""The rules of thumb of actor-critic, each put to an exact test: `studies.run().write("report")`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
