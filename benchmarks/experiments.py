"""What a live experiment adds to the kernels and to SQLite. Run as ``python -m benchmarks.experiments``."""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import bayesrank as br
from benchmarks.timing import best_time, duration, print_table

ENDLESS = 10**9


def step(e):
    q = e.ask()
    e.tell(q.id, q.left)


def bare_step(state):
    i, j = state.next_pair()
    state.record(i, j, float(state.comparisons % 2))
    state.verdict()


def side_by_side(calls, repeats, clock):
    """The median time of each call, taken in turns so that a busy machine slows all alike."""
    times = [[] for _ in calls]
    for _ in range(9):
        for call, taken in zip(calls, times, strict=True):
            start = clock()
            for _ in range(repeats):
                call()
            taken.append((clock() - start) / repeats)
    return map(statistics.median, times)


def row(case, ours, baseline=None, name=""):
    return {"Case": case, "Time": duration(ours), "Baseline": baseline and f"{duration(baseline)} ({name})"}


def in_memory(name, policy, items):
    e, state = br.Experiment(range(items), policy), br.State(policy, items)
    state.restart(0)
    ours, bare = side_by_side([lambda: step(e), lambda: bare_step(state)], 1024, time.process_time)
    return row(f"Ask and tell in memory, {name}, {items} items", ours, bare, "the kernels alone")


def on_disk(e, case):
    with closing(sqlite3.connect(e.path.with_name("bare"), isolation_level=None)) as bare:
        bare.executescript(
            "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; CREATE TABLE IF NOT EXISTS t (x)"
        )

        def two_commits():
            for _ in range(2):
                bare.execute("INSERT INTO t VALUES (1)")

        times = side_by_side([lambda: step(e), two_commits], 50, time.perf_counter)
    return row(f"Ask and tell on disk, {case}", *times, "two bare commits")


def main(answers=1_000_000):
    rows = [
        in_memory("paper", br.paper_policy(br.Support(gap=0), budget=ENDLESS), 3),
        in_memory("Bayes", br.bayes_policy(budget=ENDLESS), 3),
        in_memory("Bayes", br.bayes_policy(budget=ENDLESS), 30),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "experiment")
        with br.Experiment(range(30), br.Policy(br.Uniform(), br.Budget(ENDLESS)), path) as e:
            rows.append(on_disk(e, "a new log"))
            for _ in range(answers // 1000):
                e.tell_batch((q.id, q.left) for q in e.ask_batch(1000))
            rows.append(on_disk(e, f"after {answers:,} answers"))

        def reopen(use):
            with br.Experiment.open(path) as again:
                use(again)

        rows.append(row(f"Reopen {answers:,} answers and ask", best_time(lambda: reopen(br.Experiment.ask))))
        rows.append(
            row("Reopen them and rank", best_time(lambda: reopen(lambda e: e.result().table), warm=False))
        )
    print_table(rows)


if __name__ == "__main__":
    main()
