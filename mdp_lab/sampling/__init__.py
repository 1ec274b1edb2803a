"""Episodes and rollouts from a model, and evaluation from samples.

Each draw takes constant time, by Walker's alias method. The first call compiles the loop and caches it on
disk. Every call first reads the whole policy table, so on a large model take many steps per call, and several
`n_envs`. `python -m benchmarks.sampler` times it against a Gymnasium loop.

# A batch

The result has `observations`, `actions`, `rewards`, `next_observations`, `terminated` and `truncated`. Its
observations are always state indices. Every row is a real step, and `next_observations` is never a reset
state. Episodes lie end to end in flat arrays, with `starts` and `lengths`. The discount ends nothing, and
`mdp.time_limit` applies only if you pass it. An episode that is still running after about 5 million steps is
an error that names its state.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
