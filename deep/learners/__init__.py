"""The two learners, with their losses, targets and optimisers."""
