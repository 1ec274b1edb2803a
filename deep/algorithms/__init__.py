"""A short recipe for each agent: a loop, a learner and a few functions."""
