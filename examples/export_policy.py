"""Write a policy, with its normaliser and bounds, to a file that needs only torch."""

import torch

import deep

deep.train("ppo", "Pendulum-v1", 2_000, normalise_observations=True).export("policy.pt2")
print("torque:", torch.export.load("policy.pt2").module()(torch.tensor([[1.0, 0.0, 0.5]])))
