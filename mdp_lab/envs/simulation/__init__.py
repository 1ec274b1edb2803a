"""Tabulate a simulator through `reset` and `step` alone. `tabulation.py` tells the whole story."""
