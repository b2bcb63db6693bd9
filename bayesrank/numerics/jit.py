"""The ways to compile a kernel. All are cached and free of the GIL."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

from bayesrank.numerics.cache import KernelCache
from bayesrank.numerics.cache import source_digest as source_digest

Function = TypeVar("Function", bound=Callable[..., Any])


def compile_kernel(function: Function, *also_calls: Path, allocates: bool = True, **options: Any) -> Function:
    """``also_calls`` names files whose kernels the function reaches without importing them."""
    options["_nrt"] = allocates
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    compiled._cache = KernelCache(function, also_calls, options)  # as cache=True does with Numba's own
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function, cached and free of the GIL."""
    return compile_kernel(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that creates and returns no array. Without reference counts it compiles and runs faster."""
    return compile_kernel(function, allocates=False)


def summing_kernel(function: Function) -> Function:
    """A lean kernel that may reorder its sums, so that they vectorise. One machine still gives one result."""
    return compile_kernel(function, allocates=False, fastmath={"reassoc", "contract"})


def inlined_kernel(function: Function) -> Function:
    """A lean kernel that is pasted into its caller, so that what it calls is not optimised once more."""
    return compile_kernel(function, allocates=False, inline="always")
