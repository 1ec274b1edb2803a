"""`train`, and the loops that it drives.

On a model, or a toy-text id whose table is verified, rollouts are sampled from the table in compiled code.
With a synchronous agent, `workers` changes no result, unless the environment draws from a global generator.
No worker outlives the main process.

# Many seeds

Up to 32 seeds are open at once, each with its own replay buffer. These run seed after seed behind the same
call: your own `network`, convolutions, agents that learn from whole episodes, `workers`, `threads`,
`tape=False`, a vector environment, an environment that draws from or seeds a global generator as it starts,
and CUDA, which is untested.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
