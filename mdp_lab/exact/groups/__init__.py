"""The exact gradient of a group of episodes, and the exact distribution of the return.

# Method and limits

The model is unrolled into a graph whose nodes remember the start, the time and the return so far. Passes over
it give the chance of each kind of episode, and the moments of Z given the kind. The weights' moments are a
sum over the multinomial counts of the returns. DAPO's 1 / (mean length) is written as a sum of exponentials,
good to 1e-14, so lengths are never listed. The tests compare every variant with brute force over all ordered
groups, to 1e-12.

- No scale, no length, fresh data: Episodes end. If the returns cannot be listed, linear solves serve, and
  `silent` is NaN.
- The standard deviation, a rule, or stale data: The return has finitely many values.
- Lengths, or a sequence's ratio: No state can recur. `with_clock` gives such a model; a model's `time_limit`
  alone is ignored.

A larger request raises `TooLargeError` with its size: a graph of over a million edges (or four times the
model's outcomes), more counts than fit in memory (groups of 64 allow five levels of reward), or over 100,000
groups for a rule. Returns that differ by less than 5e-14 of their rewards' sizes, as `0.1 + 0.2` and `0.3`
do, count as one: here, on samples and in the agent.

# A rule of your own

It is called on every group that can occur. Lengths count only if it uses them. The order of the episodes
counts only if reversing or shuffling some group changes the result. A rule that draws random numbers is
refused.
"""
