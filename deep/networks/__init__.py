"""Perceptrons, action heads, and the networks of each kind of agent."""
