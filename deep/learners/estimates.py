"""A batch's advantages and value targets, by the quickest route that gives them."""

from functools import partial

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.estimators.scan import estimate
from mdp_lab.estimators.scan_inputs import Experience

FEW_STEPS = 50_000  # Scanning so many in plain Python takes less time than loading the compiled scan.


class Estimates:
    _scanned = 0  # By all the runs of this process, since they load it once.

    def __init__(self, advantage: Estimator, target: Estimator, gamma: float) -> None:
        self.advantage, self.target, self.gamma = advantage, target, gamma
        kind = type(target)
        is_plain = kind.target is Estimator.target and kind.first_weight is Estimator.first_weight
        self._one_scan = is_plain and target == advantage

    def __call__(self, steps: Experience, ratios: Floats | None) -> tuple[Floats, Floats]:
        """The advantages, each times its first step's weight, and the targets."""
        Estimates._scanned += steps.rewards.size
        scan = partial(estimate, gamma=self.gamma, ratios=ratios, compiled=self._scanned > FEW_STEPS)
        if self._one_scan:
            return (advantages := scan(self.advantage, *steps)), steps.values + advantages
        return scan(self.advantage, *steps, weighted=True), scan(self.target, *steps, target=True)
