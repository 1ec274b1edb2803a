"""The table of outcomes, with its names, grids, policies, transforms and files."""
