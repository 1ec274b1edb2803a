"""Each estimator described once, its name as text, and the scans that run it on samples."""
