"""Print the instructions that the numerical libraries use here."""

import scipy.linalg  # noqa: F401  It loads its own OpenBLAS, and NumPy's.
import torch
from threadpoolctl import threadpool_info

if __name__ == "__main__":
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(
        f"Kernels: OpenBLAS {', '.join(blas) or 'not used'}; torch {torch.backends.cpu.get_cpu_capability()}."
    )
