"""How well an agent plays: whole episodes, their mean return with its interval, and a video.

The 95% interval is a check's, which allows for skew: for successes and failures it covers at least 95% at any
chance. If all returns are equal, it allows for a rare one that differs by their size, and if all are 0 it is
unbounded. No interval can foresee a rare disaster that is far beyond every return that was seen.

# Goals and resuming

- A mean of at least `goal` ends the run. To go on, resume with a higher goal, or with `inf`.
- A resumed run keeps these settings and its best. Only `eval_env` must be passed again.
"""
