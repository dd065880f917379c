"""Compiled kernels: the only code that imports Numba, torch or Triton."""
