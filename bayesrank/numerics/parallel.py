"""Spread kernels over threads, in a way that Ctrl-C can stop."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from bayesrank.arguments import whole_number

Item = TypeVar("Item")


def worker_count(workers: int | None) -> int:
    if workers is not None:
        return whole_number("workers", workers, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(workers: int | None) -> Iterator[tuple[ThreadPoolExecutor, np.ndarray]]:
    """A pool, and the flag that its kernels must watch: it is raised on leaving, for whatever reason."""
    halt = np.zeros(1, np.int64)
    pool = ThreadPoolExecutor(worker_count(workers))
    try:
        yield pool, halt
    finally:
        halt[0] = 1
        pool.shutdown(cancel_futures=True)


def progress_bar(
    items: Iterable[Item] | None = None, *, total: int | None = None, label: str, unit: str, show: bool = True
) -> tqdm:
    """A bar on standard error, if that is a terminal."""
    return tqdm(items, total=total, desc=label, unit=f" {unit}", disable=None if show else True, leave=False)
