"""Every linear solve, and the certificate of its error."""
