"""Exact quantities, from linear solves on the table of outcomes. Nothing here samples."""
