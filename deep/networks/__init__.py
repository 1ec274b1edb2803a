"""Perceptrons, action heads, and the networks of each kind of agent.

A picture meets two convolutions, chosen by its shorter side in pixels. Their filters, kernel and stride are:

- 36 or more: 16, 8, 4 and 32, 4, 2 (Mnih et al., 2013). Input: divided by the space's upper bound.
- 16 to 35: 16, 4, 2 and 32, 3, 2. Input: the same.
- 5 to 15: 16, 2, 1 and 32, 2, 1. Input: log(1 + x), since a small picture is often a grid of codes.
"""
