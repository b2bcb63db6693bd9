"""Vectors and symmetric matrices. Not BLAS, whose rounding may depend on its threads: a run must not."""

import numpy as np

from bayesrank.numerics.jit import summing_kernel


@summing_kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@summing_kernel
def add_multiple(start: np.ndarray, factor: float, step: np.ndarray, out: np.ndarray) -> None:
    """out = start + factor step."""
    for k in range(len(out)):
        out[k] = start[k] + factor * step[k]


@summing_kernel
def largest(values: np.ndarray) -> float:
    """The largest size; infinity if one is not a number."""
    most = 0.0
    for value in values:
        if not abs(value) <= most:
            most = abs(value) if value == value else np.inf
    return most


@summing_kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        for j in range(len(source)):
            target[i, j] = source[i, j]


@summing_kernel
def contrast(matrix: np.ndarray, i: int, j: int) -> float:
    """a' matrix a, where a is 1 at i and -1 at j."""
    return matrix[i, i] + matrix[j, j] - 2.0 * matrix[i, j]


@summing_kernel
def row_difference(matrix: np.ndarray, i: int, j: int, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = matrix[i, k] - matrix[j, k]


@summing_kernel
def subtract_outer(matrix: np.ndarray, factor: float, a: np.ndarray, b: np.ndarray) -> None:
    """matrix -= factor (a b' + b a') / 2."""
    for i in range(len(a)):
        left, right = 0.5 * factor * a[i], 0.5 * factor * b[i]
        for j in range(len(a)):
            matrix[i, j] -= left * b[j] + right * a[j]


@summing_kernel
def centre(matrix: np.ndarray, means: np.ndarray) -> None:
    """Make every row and column of a symmetric matrix sum to zero. ``means`` is scratch."""
    size, mean = len(matrix), 0.0
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += matrix[i, j]
        means[i] = total / size
        mean += means[i] / size
    for i in range(size):
        means[i] -= 0.5 * mean
    for i in range(size):
        for j in range(size):
            matrix[i, j] -= means[i] + means[j]


@summing_kernel
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a b', four rows by two columns at a time. Blocks at the edge repeat the last row or column."""
    last = len(a) - 1
    for i in range(0, len(a), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(0, len(a), 2):
            j1 = min(j + 1, last)
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = 0.0
            for k in range(len(a)):
                s0 += a[i, k] * b[j, k]
                s1 += a[i1, k] * b[j, k]
                s2 += a[i2, k] * b[j, k]
                s3 += a[i3, k] * b[j, k]
                t0 += a[i, k] * b[j1, k]
                t1 += a[i1, k] * b[j1, k]
                t2 += a[i2, k] * b[j1, k]
                t3 += a[i3, k] * b[j1, k]
            out[i, j], out[i1, j], out[i2, j], out[i3, j] = s0, s1, s2, s3
            out[i, j1], out[i1, j1], out[i2, j1], out[i3, j1] = t0, t1, t2, t3
