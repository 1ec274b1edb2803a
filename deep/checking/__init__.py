"""Set networks against the truth: exactly where there is a table, and by Monte Carlo elsewhere."""
