"""The paper's method against a SciPy transcription and against Clarabel."""

import itertools
import time

import clarabel
import numpy as np
from scipy import sparse, special

import bayesrank as br
from benchmarks.timing import best_time, duration, print_table
from tests import slow_twins

W = br.Support()


def scipy_step_time(steps=12):
    """Algorithms 1 and 2 as printed, every piece solved by SLSQP."""
    rng, truth, wins = np.random.default_rng(0), W.sample(3, 1)[0], np.zeros((3, 3))
    pairs, weights = np.triu_indices(3, 1), np.full(3, 1 / 3)
    start = time.perf_counter()
    for _ in range(steps):
        i, j = np.array(pairs).T[rng.choice(3, p=0.2 / 3 + 0.8 * weights)]
        wins[(i, j) if rng.random() < special.expit(truth[i] - truth[j]) else (j, i)] += 1
        pieces = slow_twins.all_pieces(wins, W, "btl", exact_gradient=False)
        slow_twins.glr_of(pieces)
        theta = max(pieces.values(), key=lambda piece: piece[0])[1]
        weights = slow_twins.mirror_descent(theta, W, "btl", exact_gradient=False)[pairs]
    return (time.perf_counter() - start) / steps


def step_time(workers, runs=1500):
    policy = br.paper_policy(W, 0.1)
    steps = br.simulate(policy, W, 3, runs).table["comparisons"].sum()
    return best_time(lambda: br.simulate(policy, W, 3, runs, workers=workers), 4, warm=False) / steps


def conic_programme(theta, support):
    """D as the least, over mixtures of a point from each piece, of the largest mean divergence of a pair.

    With y = share x point, each divergence's softplus becomes two exponential cones.
    """
    items, own = len(theta), tuple(np.argsort(-theta))
    if support.gap:
        pieces = [list(itertools.pairwise(r)) for r in itertools.permutations(range(items)) if r != own]
    else:
        pieces = [[(low, high)] for high, low in itertools.pairwise(own)]
    fresh, pairs = itertools.count(1), list(itertools.combinations(range(items), 2))
    total, linear, cones, worst = {}, [], [], {pair: {0: 1.0} for pair in pairs}
    for piece in pieces:
        share, y = next(fresh), [None, *(next(fresh) for _ in range(items - 1))]
        total[share] = 1.0
        linear += [{share: support.radius, v: sign} for v in y[1:] for sign in (1, -1)]
        linear += [{y[high]: 1, y[low]: -1, share: -support.gap} for high, low in piece]
        for i, j in pairs:
            softplus, u, v = next(fresh), next(fresh), next(fresh)
            p = special.expit(theta[i] - theta[j])
            linear.append({share: 1, u: -1, v: -1})
            cones += [
                {softplus: -1},
                {share: 1},
                {u: 1},
                {y[i]: 1, y[j]: -1, softplus: -1},
                {share: 1},
                {v: 1},
            ]
            worst[i, j] |= {softplus: -1, y[i]: p, y[j]: -p, share: special.entr(p) + special.entr(1 - p)}
    linear += worst.values()
    rows, size = [total, *linear, *cones], next(fresh)
    entries = [(-value, r, c) for r, row in enumerate(rows) for c, value in row.items() if c is not None]
    values, at_rows, at_columns = zip(*entries, strict=True)
    matrix = sparse.csc_matrix((values, (at_rows, at_columns)), (len(rows), size))
    kinds = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(len(linear))]
    kinds += [clarabel.ExponentialConeT()] * (len(cones) // 3)
    return sparse.csc_matrix((size, size)), np.eye(1, size)[0], matrix, -np.eye(1, len(rows))[0], kinds


def against_clarabel(items, support):
    settings, ours, theirs = clarabel.DefaultSettings(), [], []
    settings.verbose = False
    for theta in support.sample(items, 9, seed=77):
        solutions = [
            clarabel.DefaultSolver(*conic_programme(theta, support), settings).solve() for _ in range(3)
        ]
        np.testing.assert_allclose(solutions[0].obj_val, br.optimal_design(theta, support).value, 1e-3, 1e-6)
        theirs.append(min(solution.solve_time for solution in solutions))
        ours.append(best_time(lambda theta=theta: br.optimal_design(theta, support), 0.1))
    return np.mean(ours), np.mean(theirs)


def row(job, ours, baseline, theirs):
    ratio = f"{theirs / ours:,.0f}x" if theirs > 20 * ours else f"{theirs / ours:.1f}x"
    return {
        "Job": job,
        "bayesrank": duration(ours),
        "Baseline": f"{baseline}: {duration(theirs)}",
        "Ratio": ratio,
    }


def main():
    one_thread = step_time(1)
    rows = [
        row("A simulated step, K = 3", one_thread, "SciPy", scipy_step_time()),
        row("The same on two threads", step_time(2), "one thread", one_thread),
    ]
    for items, support in ((3, W), (5, W), (8, br.Support(gap=0))):
        ours, theirs = against_clarabel(items, support)
        rows.append(row(f"D, K = {items}, gap {support.gap:g}", ours, "Clarabel", theirs))
    thetas = W.sample(10, 50, seed=77)
    each = best_time(lambda: [br.optimal_design(theta, W) for theta in thetas]) / len(thetas)
    print_table([*rows, {"Job": "D, K = 10, gap 0.1", "bayesrank": duration(each)}])


if __name__ == "__main__":
    main()
