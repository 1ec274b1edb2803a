"""Ways to solve (I - M) x = b approximately, and the choice among them."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import splu

from mdp_lab.arrays import Floats


class Methods:
    def __init__(self, matrix: csr_array) -> None:
        self._lu = splu((eye_array(matrix.shape[0]) - matrix).T.tocsc())

    def solve(self, b: Floats, reduction: float, transpose: bool) -> Floats:
        return self._lu.solve(b, "N" if transpose else "T")

    def escalate(self) -> bool:
        return False
