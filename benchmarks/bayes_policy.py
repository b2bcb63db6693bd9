"""The time to choose a pair and take in its answer, and what else a live Bayes policy waits for."""

import time
import tracemalloc

import numpy as np

import bayesrank as br
from benchmarks.timing import best_time, duration, print_table

SIZES = {10: (1000, 20), 100: (5000, 1), 1000: (1000, 1)}  # items: comparisons and runs
POLICIES = {
    "budget": {},
    "budget, Thurstone": {"model": "thurstone"},
    "budget, best item": {"top": 1},
    "cost": {"cost": 1e-9},
    "confidence": {"confidence": 0.95, "tolerance": 0.01},
}


def step_time(policy, items, runs, batch=1):
    """Seconds a comparison inside ``simulate``, refits and checkpoints included."""
    scores = (policy.prior if isinstance(policy.prior, br.Support) else br.Normal()).sample(items, runs)
    start = time.perf_counter()
    played = br.simulate(policy, scores, workers=1, batch=batch)
    return (time.perf_counter() - start) / played.table["comparisons"].sum()


def steps():
    rows = []
    for name, options in POLICIES.items():
        for batched in (False, True) if name == "budget" else (False,):
            row = {"A step": name + ", batches of K" * batched}
            for items, (budget, runs) in SIZES.items():
                policy = br.bayes_policy(budget=budget, **options)
                times = [
                    step_time(policy, items, runs, items**batched) for _ in range(1 + 2 * (items < 1000))
                ]
                row[f"K = {items:,}"] = duration(min(times))
            rows.append(row)
    print_table(rows)
    exact = br.bayes_policy(br.Support(), budget=500)
    times = {f"K = {items}": min(step_time(exact, items, 40) for _ in range(2)) for items in (2, 3, 4)}
    print_table([{"A step": "exact posterior"} | {size: duration(each) for size, each in times.items()}])


def half_finished(items):
    """A run that starts from 100 random comparisons an item."""
    policy = br.bayes_policy(confidence=0.95, tolerance=0.5)
    uniform = br.Policy(br.Uniform(), br.Budget(100 * items))
    wins = br.simulate(uniform, br.Normal(), items, 1, workers=1, keep_wins=True).wins[0]
    state = br.State(policy, items)
    state.restart(0, wins, 100 * items)
    return state, wins


def live(items):
    tracemalloc.start()
    state, wins = half_finished(items)
    for outcome in np.arange(50) % 2:
        state.record(*state.next_pair(), float(outcome))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    calls = {
        "Start from counts": lambda: state.restart(0, wins, 100 * items),
        "Forecast": lambda: br.forecast(state),
    }
    times = {name: duration(best_time(call, 0.3, warm=items < 100)) for name, call in calls.items()}
    return {"Items": f"{items:,}", **times, "Peak memory": f"{peak / 1e6:.3g} MB"}


if __name__ == "__main__":
    steps()
    half_finished(10)
    print_table([live(items) for items in SIZES])
