"""Collectors and the replay buffer."""
