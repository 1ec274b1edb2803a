"""Estimators and gradients side by side, for one model, policy and critic."""

from mdp_lab.comparison.build import compare_estimators
from mdp_lab.comparison.result import Comparison

__all__ = ["Comparison", "compare_estimators"]
