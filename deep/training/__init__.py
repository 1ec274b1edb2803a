"""`train`, and the loops that it drives.

On a model, or a toy-text id whose table is verified, rollouts are sampled from the table in compiled code.
With a synchronous agent, `workers` changes no result, unless the environment draws from a global generator.
No worker outlives the main process.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
