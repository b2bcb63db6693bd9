"""Rank eight systems from simulated votes that have two common faults: position bias and a contrary judge."""

import numpy as np
import pandas as pd

import bayesrank as br

generator = np.random.default_rng(0)
names = np.array(["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple"])
truth = np.linspace(1.4, -1.4, len(names))

left = generator.integers(8, size=3000)
right = (left + generator.integers(1, 8, 3000)) % 8
judge = generator.integers(25, size=3000)
lead = np.where(judge == 7, -1, 1) * (truth[left] - truth[right]) + 0.4
votes = pd.DataFrame(
    {
        "model_a": names[left],
        "model_b": names[right],
        "winner": np.where(lead > generator.logistic(size=3000), "model_a", "model_b"),
        "judge": [f"judge {number}" for number in judge],
    }
)

first = br.fit(votes)
print(*first.warnings, sep="\n")

judges = first.checks.judges
result = br.fit(votes, order_effect=True, without_judges=judges.index[judges["flagged"]], cluster="judge")
print(result, result.rank_intervals(), sep="\n\n")

chance = result.win_probability("alder", "birch")
print(f"alder beats birch with chance {chance.estimate:.0%} ({chance.low:.0%} to {chance.high:.0%}).")
