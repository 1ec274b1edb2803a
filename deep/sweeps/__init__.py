"""Grids of training runs, locally or on a cluster."""
