"""Hand blocks of runs to threads or to any executor. No result depends on how the runs are cut up."""

import dataclasses
import math
import pickle
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager

import cloudpickle

from bayesrank.errors import BayesrankError, InputError, RuleError
from bayesrank.numerics.parallel import progress_bar, threads, worker_count
from bayesrank.studies.cells import Block, Cell, Played, play_block

Span = tuple[int, int, int]  # a cell's position, its first run, and the run after its last

_SECONDS_ON_THREADS, _SECONDS_ELSEWHERE = 0.2, 1.0  # the length of a block
_PRESUMED_WORKERS = 16  # of an executor, which does not tell


class _Cutter:
    """Cuts spans into blocks of about the same duration, learning each cell's pace as results come in."""

    def __init__(self, spans: Iterable[Span], seconds: float, workers: int) -> None:
        self.spans, self.seconds, self.workers = deque(spans), seconds, workers
        self.pace: dict[int, float] = {}
        self.issued: dict[int, int] = {}

    def cut(self) -> Span:
        cell, first, end = self.spans.popleft()
        issued = self.issued.get(cell, 0)
        if cell in self.pace:
            size = min(self.seconds / self.pace[cell], 8 * issued)
        else:
            size = min(issued, (end - first) / 8)
        if not self.spans:  # end together
            size = min(size, max((end - first) / (2 * self.workers), size / 50))
        last = min(end, first + max(1, math.ceil(size)))
        self.issued[cell] = issued + last - first
        if last < end:
            self.spans.appendleft((cell, last, end))
        return cell, first, last


class _RemoteError(Exception):
    """Stands for an exception in another process, whose own class may not travel."""


def _play_pickled(payload: bytes) -> Played:
    played = play_block(pickle.loads(payload))
    if played.error is None:
        return played
    stand_in = _RemoteError(_one_line(played.error))
    stand_in.add_note("".join(traceback.format_exception(played.error)))
    return dataclasses.replace(played, error=stand_in)


def _one_line(error: BaseException) -> str:
    if isinstance(error, _RemoteError | BayesrankError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno} of {frame.filename})"


def _pickled(block: Block) -> bytes:
    # Unlike the executors' own pickle, this one can carry lambdas and rules loaded from a file.
    try:
        return cloudpickle.dumps(block.for_sending())
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"A rule cannot be sent to other processes ({error}). Use threads.") from error


@contextmanager
def _executor_errors(in_process: bool) -> Iterator[None]:
    """Executors have no common error for a lost scheduler or worker. A rule's own come back in ``Played``."""
    try:
        yield
    except (BayesrankError, MemoryError):
        raise
    except Exception as error:
        if in_process and not isinstance(error, BrokenExecutor | CancelledError):
            raise
        lost = isinstance(error, CancelledError)
        cause = (
            "it dropped the work, as when its scheduler is lost"
            if lost
            else f"{type(error).__name__}: {error}"
        )
        raise BayesrankError(
            f"The executor broke ({cause}). Run again with a new one; a study resumes from its folder."
        ) from error


def play_spans(
    cells: Sequence[Cell],
    spans: Sequence[Span],
    keep: Callable[[int, Played], None],
    workers: int | None,
    executor: Executor | None,
    keep_wins: bool = False,
    progress: bool | str = False,
) -> None:
    """Play the spans, and pass each finished block to ``keep`` with its cell's position."""
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}.")
    if executor and hasattr(executor, "get_executor"):  # a Dask client, whose own futures are of another kind
        executor = executor.get_executor(pure=False)
    in_process = executor is None or isinstance(executor, ThreadPoolExecutor)
    count = _PRESUMED_WORKERS if executor and workers is None else worker_count(workers)
    cutter = _Cutter(spans, _SECONDS_ON_THREADS if in_process else _SECONDS_ELSEWHERE, count)
    running: dict[Future[Played], int] = {}
    loaded: set[int] = set()
    total, label = sum(end - first for _, first, end in spans), progress if isinstance(progress, str) else ""
    with (
        threads(count) as (pool, halt),
        threads(1) as (python_pool, _),  # Python rules hold the GIL, and more threads only fight over it
        progress_bar(total=total, label=label, unit="runs", show=bool(progress)) as bar,
    ):

        def submit(position: int, first: int, end: int) -> None:
            block = Block(cells[position], first, end - first, keep_wins)
            if in_process and position not in loaded:
                play_block(dataclasses.replace(block, count=0))  # compile here, where Ctrl-C is heard
                loaded.add(position)
            chosen = executor or (python_pool if block.cell.policy.own_rules else pool)
            call = (play_block, block, halt) if in_process else (_play_pickled, _pickled(block))
            with _executor_errors(in_process):
                running[chosen.submit(*call)] = position

        try:
            while cutter.spans or running:
                while cutter.spans and len(running) < 2 * count:
                    submit(*cutter.cut())
                failures = []
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    with _executor_errors(in_process):
                        position, played = running.pop(future), future.result()
                    keep(position, played)
                    bar.update(len(played.scores))
                    if played.error:
                        failures.append((position, played.first + len(played.scores), played.error))
                    else:
                        cutter.pace[position] = max(played.seconds, 1e-6) / len(played.scores)
                for position, run, error in sorted(failures, key=lambda failure: failure[:2]):
                    raise RuleError(cells[position].name, run, _one_line(error)) from error
        finally:
            halt[0] = 1
            for future in running:
                future.cancel()
