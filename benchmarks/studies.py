"""What a study adds to its kernels, how it scales out, and what a rule in Python costs."""

import resource
import tempfile

import distributed

import bayesrank as br
from bayesrank.studies.cells import Block, play_block
from benchmarks.timing import best_time, duration, print_table

W = br.Support()


def grid(replications):
    return br.Study(
        {"T2": br.paper_policy}, items=[3, 4], cost=[0.5, 0.1], prior=W, replications=replications
    )


def stored_time(study, **options):
    with tempfile.TemporaryDirectory() as folder:
        return best_time(lambda: study.run(folder, **options), 0, warm=False)


def overhead(study):
    blocks = [Block(cell, 0, study.replications, False) for cell in study.cells]
    kernels, whole = [], []
    for _ in range(2):
        kernels.append(best_time(lambda: [play_block(block) for block in blocks], 0, warm=False))
        whole.append(stored_time(study, workers=1))
    return f"{min(whole) / min(kernels) - 1:+.1%} on {duration(min(kernels))}"


def on_dask(study, workers):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=workers, **options) as cluster, cluster.get_client() as client:
        return stored_time(study, executor=client.get_executor(), workers=workers)


def own_rule_cost():
    def per_step(selection, stopping):
        policy = br.Policy(selection, stopping, W)
        return best_time(lambda: br.simulate(policy, W, 3, 100, workers=1)) / (100 * 1000)

    own = per_step(lambda state: (0, 1), lambda state: state.comparisons >= 1000)
    return duration(own - per_step(br.Uniform(), br.Budget(1000)))


def main():
    grid(10).run()
    million = br.Study({"p": br.paper_policy(W, budget=20, explore=1)}, items=3, replications=10**6)
    stored_time(million)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    results = {
        "Peak memory of a million runs": f"{peak:.0f} MB",
        "A stored study over its kernels, 4 cells": overhead(grid(500)),
        "The same, a million runs of 20 random comparisons": overhead(million),
        "A step with both rules in Python, over the compiled one": own_rule_cost(),
    }
    one, two = (on_dask(grid(8000), workers) for workers in (1, 2))
    results["Two Dask workers against one"] = f"{one / two:.2f}x on {duration(one)}"
    print_table([{"Measure": name, "Result": value} for name, value in results.items()])


if __name__ == "__main__":
    main()
