"""Time every job of ``jobs.py`` at its three sizes, each job in a process and a folder of its own.

python -m benchmarks.everything [a word of the jobs' names]
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.jobs import JOBS
from benchmarks.timing import best_time, duration, print_table


def peak_megabytes(process="self"):
    """Linux only. Unlike getrusage, this does not carry the parent's peak over to a child."""
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024
    return 0


def run_command(words, **environment):
    """A whole process's seconds and peak memory."""
    shutil.rmtree("study_results", ignore_errors=True)  # or the study would only resume
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, env=os.environ | environment, **quiet) as process:
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return time.perf_counter() - start, peak


def measure(call):
    if isinstance(call, list):
        first = run_command(call)
        return min(first, run_command(call)) if first[0] < 3 else first
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of preparing the input
    first = best_time(call, 0, warm=False)  # a large input may load further kernels
    return min(first, best_time(call, 0.3, warm=False)) if first < 3 else first, peak_megabytes()


def job_row(name):
    warnings.simplefilter("ignore")
    prepare, unit, sizes, baseline = JOBS[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        times = []
        for size in sizes:
            ours, theirs = prepare(size)
            if not times and callable(ours):
                ours()  # load the kernels
            seconds, peak = measure(ours)
            times.append(duration(seconds))
        return {
            "Job": name,
            "Sizes": f"{' / '.join(f'{size:,}' for size in sizes)} {unit}",
            "Times": " / ".join(times),
            "Peak": f"{peak:.0f} MB",
            "Baseline at the largest size": f"{baseline}: {duration(measure(theirs)[0])}",
        }


def first_call_rows():
    """Each command with an empty compile cache, and again."""
    rows = []
    for name, (prepare, _, sizes, _) in JOBS.items():
        if name.startswith("`bayesrank"):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                words = prepare(sizes[0])[0]
                cold, warm = (
                    duration(run_command(words, NUMBA_CACHE_DIR=f"{folder}/cache")[0]) for _ in range(2)
                )
            rows.append({"Command": name, "First call": cold, "Later calls": warm})
    return rows


def main(word=""):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(list(pool.map(job_row, [name for name in JOBS if word in name])))
    if not word:
        print_table(first_call_rows())


if __name__ == "__main__":
    main(*sys.argv[1:])
