"""The exact mean and variance of policy-gradient estimates."""
