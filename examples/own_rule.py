"""Compare a selection rule of your own with the paper's, on the same true scores and the same judges."""

import dataclasses

import numpy as np

import bayesrank as br


def least_certain_neighbours(state):
    """Ask the neighbours in the present ranking whose order the likelihood supports least."""
    order = np.argsort(-state.estimate)
    evidence = state.glr[order[:-1], order[1:]]
    place = np.argmin(evidence + 1e-6 * np.array([state.random() for _ in evidence]))
    return order[place], order[place + 1]


def mine(support, cost):
    return dataclasses.replace(br.paper_policy(support, cost), selection=least_certain_neighbours)


if __name__ == "__main__":
    study = br.Study(
        {"paper": br.paper_policy, "mine": mine},
        prior=br.Support(radius=3, gap=0.1),
        items=3,
        cost=[0.5, 0.2, 0.05],
        replications=200,
    )
    runs = study.run("own_rule_results", progress=True)
    print(runs.differences("paper")[["policy", "cost", "comparisons", "comparisons_se", "risk", "risk_se"]])
    runs.write_report("own_rule_results")
