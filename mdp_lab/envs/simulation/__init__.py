"""Tabulate a simulator through `reset` and `step` alone. `tabulation.py` tells the whole story.

A search saves and restores only the attributes that steps read. The simulator gets scripted generators, so a
step runs once for each way in which its draws can fall. A rejection loop is summed exactly, once experiments
show that a failed try leaves no trace. A clock is replaced by a number that holds all times at once, so a
state is stepped once for each set of times that the code tells apart. States that `state=` merges are stepped
too, or a sample if they are many, and must go on alike.
"""
