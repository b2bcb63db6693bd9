"""What the benchmarks share."""

import sys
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


def run_sections(*functions):
    """Those that the command line names, or all of them."""
    sections = {each.__name__: each for each in functions}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"There is no section {', '.join(unknown)}. Choose from {', '.join(sections)}.")
    for name in sys.argv[1:] or sections:
        print(f"## {name}: {sections[name].__doc__}\n")
        sections[name]()


def print_table(rows):
    """Print a list of dicts as a Markdown table."""
    print(markdown(pd.DataFrame(rows).fillna("")).replace("\\`", "`"), flush=True)
