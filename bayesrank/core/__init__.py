"""Numba kernels: link functions, random streams, supports, the convex solver, the GLR and the design."""
