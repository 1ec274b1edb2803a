"""Is one learning rate better than another, or was it the seeds?"""

import deep

print(deep.sweep(agents="a2c", envs="chain", seeds=5, steps=2_000, options={"lr": [1e-3, 1e-2]}, jobs=0))
