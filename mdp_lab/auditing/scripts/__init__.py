"""Audit a whole training script: `child/` runs it and writes a record, and the rest reads that record."""
