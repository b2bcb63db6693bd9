"""The terms of the model: how well judges are told apart.

``python -m benchmarks.terms [SECTION ...]`` runs the named sections, or all of them.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesrank as br
from benchmarks.coverage import assessed, true_scores
from benchmarks.timing import print_table, run_sections


def panel_rounds(scores, reliabilities, rounds, generator, adaptive=True):
    """Rounds before a panel of judges, in which neighbours in the table of wins meet, or any two items."""
    points, played = np.zeros(len(scores)), []
    for _ in range(rounds):
        order = np.argsort(adaptive * points + generator.random(len(scores)))
        left, right = generator.permuted(order.reshape(-1, 2), axis=1).T
        judge = generator.integers(len(reliabilities), size=len(left))
        won = generator.random(len(left)) < expit(reliabilities[judge] * (scores[left] - scores[right]))
        points[np.where(won, left, right)] += 1
        played.append(pd.DataFrame({"left": left, "right": right, "share": 1.0 * won, "judge": judge}))
    return pd.concat(played, ignore_index=True)


def judges(runs=200):
    """12 judges, 150 items, 1,500 answers."""
    rows = []
    for adaptive in (False, True):
        for coins in (0, 1):
            generator, found = np.random.default_rng([adaptive, coins]), []
            for _ in range(runs):
                scores = true_scores(150, 1.5, "normal", generator)
                frame = panel_rounds(scores, np.arange(12) >= coins, 20, generator, adaptive)
                plain, weighed = br.fit(frame), br.fit(frame, judge_effects=True)
                flagged = weighed.judges["flagged"].sort_index().to_numpy()
                covered = [assessed(fit, scores)[0] for fit in (plain, weighed)]
                found.append((flagged[:coins].any(), flagged[coins:].any(), *covered))
            names = "Coin flagged", "Another flagged", "Scores covered", "With judge_effects"
            shares = {name: f"{share:.1%}" for name, share in zip(names, np.mean(found, axis=0), strict=True)}
            rows.append({"Pairs": "Swiss" if adaptive else "Random", "Coins": coins, **shares})
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", br.BayesrankWarning)
    run_sections(judges)
