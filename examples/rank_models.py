"""Rank 30 language models when each call to the judge costs money.

The judge here is SIMULATED, so this runs offline. Put a call to a real one in its place, and give the
experiment a lasting path: running the script again then resumes it.
"""

import math
import random
import tempfile
from pathlib import Path

import bayesrank as br

dice = random.Random(0)
SIMULATED_SKILL = {f"model-{number:02}": dice.gauss(0, 1.5) for number in range(30)}


def simulated_judge(left, right):
    if dice.random() < 0.02:
        raise TimeoutError("simulated outage")  # the call is repeated, and never counts as a tie
    chance = 1 / (1 + math.exp(SIMULATED_SKILL[right] - SIMULATED_SKILL[left]))
    return left if dice.random() < chance else right


# Stop when a call is worth less than 1/200 of a misordered pair, and never pay for more than 3,000.
policy = br.bayes_policy(cost=0.005, budget=3000)
print("Forecast:", br.forecast(policy, len(SIMULATED_SKILL)).headline())

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "models.db")
    with br.Experiment.open(path) if path.exists() else br.Experiment(SIMULATED_SKILL, policy, path) as e:
        print("Ranking by a simulated judge:")
        print(e.run(simulated_judge, concurrency=8, name="simulated"))
