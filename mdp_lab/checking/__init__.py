"""A policy and a critic, compared with the truth."""
