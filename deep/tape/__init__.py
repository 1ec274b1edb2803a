"""Record an update's kernel calls once, and replay them.

On AMD processors, matrix products go to NumPy's BLAS or to oneDNN, by size, because torch's default leaves
AVX-512 unused there. During a run, NumPy's BLAS is held to one thread.
"""
