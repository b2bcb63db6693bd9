"""What the benchmarks share."""

import time

import pandas as pd

from bayesrank.tables import markdown


def best_time(call, seconds=1.0, warm=True):
    """The least wall-clock time of a call, repeated for about so many seconds."""
    if warm:
        call()
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms")
    if value < 1:
        value, unit = seconds * 1e6, "µs"
    return f"{value:.3g} {unit}" if value < 999.5 else f"{value:.0f} {unit}"


def print_table(rows):
    """Print a list of dicts as a Markdown table."""
    print(markdown(pd.DataFrame(rows).fillna("")).replace("\\`", "`"), flush=True)
