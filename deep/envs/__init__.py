"""Tasks, spaces, stepping and worker processes."""
