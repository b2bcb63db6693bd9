import numpy as np
import pytest

import bayesrank as br
from bayesrank.policies.beliefs import exact_engine, gaussian_engine


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no stop"),
        ({"top": 1}, "no stop"),
        ({"confidence": 0.95}, "no positive tolerance and no budget"),
        ({"confidence": 0.95, "tolerance": 0}, "no positive tolerance and no budget"),
        ({"budget": 10, "tolerance": 0.5}, "belongs to a confidence"),
        ({"confidence": 95, "tolerance": 0.5}, "confidence must lie"),
        ({"confidence": 0.95, "tolerance": -1}, "tolerance must lie"),
        ({"cost": 0}, "cost must lie"),
        ({"cost": float("nan")}, "cost must be a finite"),
        ({"budget": 10, "top": 0}, "top must be at least 1"),
        ({"budget": 10, "prior": 1.5}, "prior must be"),
    ],
)
def test_bad_settings_are_refused_with_the_reason(options, message):
    with pytest.raises(br.InputError, match=message):
        br.bayes_policy(**options)


@pytest.mark.parametrize(
    ("policy", "items", "message"),
    [
        (br.bayes_policy(budget=10, top=5), 5, "top must be less"),
        (br.bayes_policy(budget=10), 2001, "at most 2,000 items"),
        (br.bayes_policy(br.Support(0.25, 0.1), budget=10), 4, "every ranking"),
        (br.bayes_policy(br.Support(), budget=10), 40, "every ranking"),
        (br.Policy(br.Uniform(), br.ConfidenceStop(0.9)), 5, "no positive tolerance"),
        (br.Policy(br.ExpectedLoss(top=1), br.ConfidenceStop(0.9, 0.5)), 5, "differ in top"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_starts(policy, items, message):
    with pytest.raises(br.InputError, match=message):
        br.State(policy, items)


def test_a_few_items_on_a_support_get_the_exact_posterior():
    def engine(prior, items):
        return br.State(br.bayes_policy(prior, budget=10), items).engine("posterior").kernels

    assert engine(br.Support(), 4) is exact_engine
    assert engine(br.Support(), 5) is engine(br.Normal(), 3) is gaussian_engine


@pytest.mark.parametrize(
    ("budget", "cost", "reason"), [(20, 1e-9, "budget"), (10**6, 0.05, "cost"), (10**6, 1e-9, "confidence")]
)
def test_the_first_of_three_stops_gives_its_reason(budget, cost, reason):
    policy = br.bayes_policy(budget=budget, cost=cost, confidence=0.95, tolerance=0.5)
    runs = br.simulate(policy, 0.3 * np.arange(6), replications=10, workers=1)
    assert set(runs.table["reason"]) == {reason}


def test_a_users_rule_can_select_for_the_confidence_stop():
    def least_asked(state):
        asked = np.where(state.allowed, state.wins + state.wins.T, np.inf)
        return np.unravel_index(asked.argmin(), asked.shape)

    runs = br.simulate(br.Policy(least_asked, br.ConfidenceStop(0.99, 0.5)), [0, 4, 2], replications=5)
    assert set(runs.table["reason"]) == {"confidence"}
    assert (runs.ranking == [1, 2, 0]).all()
