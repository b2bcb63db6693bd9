"""Whether results can be believed where pairs were chosen adaptively: the tables of docs/uncertainty.md.

``python -m benchmarks.coverage [SECTION ...]`` runs the named sections, or all of them. Every run goes the
way that a user does: ask, tell, read the result, and fit the shuffled export.
"""

import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesrank as br
from benchmarks.timing import print_table, run_sections

LEAN = 0.5
SHAPES = ("normal", "uniform")
STOPS = {
    "budget, 10 an item": lambda items: {"budget": 10 * items},
    "cost": lambda items: {"cost": items / 500},
    "confidence, tolerance 1.5": lambda items: {"confidence": 0.95, "tolerance": 1.5},
    "the same, top tenth": lambda items: {"confidence": 0.95, "tolerance": 1.5, "top": items // 10},
}


def true_scores(items, sd, shape, generator):
    scores = (
        generator.normal(0, sd, items) if shape == "normal" else generator.uniform(-1, 1, items) * sd * 3**0.5
    )
    return scores - scores.mean()


def judged(scores, policy, generator, lean=0.0):
    """An experiment that has run to its end, before a judge who follows the model."""
    e = br.Experiment(range(len(scores)), policy, seed=int(generator.integers(2**31)))
    while questions := e.ask_batch(1):
        number, left, right = questions[0][:3]
        e.tell(number, "left" if generator.random() < expit(scores[left] - scores[right] + lean) else "right")
    return e


def swiss(scores, rounds, generator):
    """Each round pairs the neighbours in the table of wins."""
    points, played = np.zeros(len(scores)), []
    for _ in range(rounds):
        left, right = generator.permuted(
            np.argsort(points + generator.random(len(scores))).reshape(-1, 2), axis=1
        ).T
        won = generator.random(len(left)) < expit(scores[left] - scores[right])
        points[np.where(won, left, right)] += 1
        played.append(pd.DataFrame({"left": left, "right": right, "winner": np.where(won, "left", "right")}))
    return pd.concat(played, ignore_index=True)


def assessed(result, scores):
    """The share of intervals that cover, the reliability, and what that should be."""
    table = result.table
    truth = scores[table.index.astype(int)]
    true = np.corrcoef(table["score"], truth)[0, 1] ** 2 if truth.any() and table["score"].any() else 0.0
    return np.mean((table["low"] <= truth) & (truth <= table["high"])), result.reliability, true


def differences_covered(fit, scores, generator, count=20):
    pairs = [generator.choice(len(scores), 2, replace=False) for _ in range(count)]
    found = [fit.difference(*pair) for pair in pairs]
    return np.mean(
        [one.low <= scores[i] - scores[j] <= one.high for one, (i, j) in zip(found, pairs, strict=True)]
    )


def _live_cell(items, stop, sd, shape, runs):
    warnings.simplefilter("ignore", br.BayesrankWarning)
    generator, found = np.random.default_rng([items, int(10 * sd), len(stop), len(shape)]), []
    for _ in range(runs):
        scores = true_scores(items, sd, shape, generator)
        e = judged(scores, br.bayes_policy(**STOPS[stop](items)), generator, LEAN)
        fit = br.fit(e.comparisons.sample(frac=1, random_state=0), order_effect=True)
        found.append((*assessed(e.result(), scores), differences_covered(fit, scores, generator)))
    covered, reliability, true, differences = np.mean(found, axis=0)
    return f"{covered:.2f}, {differences:.2f} ({reliability - true:+z.2f})"


def live():
    """Coverage for scores and for differences, and in brackets the reliability's mean error."""
    truths, rows = list(itertools.product((0.3, 1.5, 4), SHAPES)), []
    with ProcessPoolExecutor() as pool:
        for (items, runs), stop in itertools.product(((10, 120), (30, 40), (200, 12)), STOPS):
            runs //= 2 if items == 200 and "confidence" in stop else 1
            cells = {
                f"sd {sd}, {shape}": pool.submit(_live_cell, items, stop, sd, shape, runs)
                for sd, shape in truths
            }
            rows.append(({"Items": items, "Stop": stop, "Runs": runs}, cells))
        print_table([row | {name: cell.result() for name, cell in cells.items()} for row, cells in rows])


def files():
    """Rows in their order, with nothing that says how they were chosen."""
    generator, rows = np.random.default_rng(0), []

    def unmarked(count):
        return lambda scores: judged(scores, br.bayes_policy(budget=count), generator).comparisons.iloc[:, :3]

    for name, items, sd, runs, play in (
        ("24 Swiss rounds", 120, 1, 30, lambda scores: swiss(scores, 24, generator)),
        ("8 Swiss rounds", 30, 1.5, 100, lambda scores: swiss(scores, 8, generator)),
        ("200 by the Bayes policy", 10, 1.5, 100, unmarked(200)),
        ("600 by the Bayes policy", 30, 3, 40, unmarked(600)),
        ("2,000 by the Bayes policy", 100, 1.5, 20, unmarked(2000)),
    ):
        found = []
        for _ in range(runs):
            frame = play(scores := true_scores(items, sd, "normal", generator))
            fit = br.fit(frame)
            found.append(
                (fit.adaptive, assessed(br.fit(frame, adaptive=False), scores)[0], *assessed(fit, scores))
            )
        names = ("Noticed", "The MLE covers", "fit covers", "Reliability", "True")
        figures = {name: f"{value:.2f}" for name, value in zip(names, np.mean(found, axis=0), strict=True)}
        rows.append({"Rows": name, "Items": items, "sd": sd, "Runs": runs} | figures)
    print_table(rows)


def coins():
    """What coin flips end as."""
    generator, rows = np.random.default_rng(0), []
    for items, budget, runs in ((10, 200, 200), (30, 600, 100), (150, 1500, 60)):
        results = [
            judged(np.zeros(items), br.bayes_policy(budget=budget), generator).result() for _ in range(runs)
        ]
        found = np.mean(["No order has been found" not in result.headline() for result in results])
        figures = {
            "Mean reliability": np.mean([one.reliability for one in results]),
            "An order is found": found,
        }
        row = {"Items": items, "Coin flips": f"{budget:,}", "Runs": runs}
        rows.append(row | {name: f"{value:.2f}" for name, value in figures.items()})
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", br.BayesrankWarning)
    run_sections(live, files, coins)
