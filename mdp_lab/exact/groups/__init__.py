"""The exact gradient of a group of episodes, and the exact distribution of the return.

The model is unrolled into a graph whose nodes remember the start, the time and the return so far. Passes over
it give the chance of each kind of episode, and the moments of its summed scores. The weights' moments are a
sum over the multinomial counts of the returns. DAPO's 1 / (mean length) is written as a sum of exponentials,
good to 1e-14. Returns that differ only by rounding count as one. The tests compare every variant with brute
force over all ordered groups.
"""
