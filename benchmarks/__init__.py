"""Ours beside the peers, in one run, on equal work. Run `make bench`."""
