import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayesrank as br
from bayesrank.policies.beliefs.boundary import stopping_boundary
from bayesrank.policies.beliefs.lookahead import allow_for_gap, break_even, break_even_prices
from benchmarks import bayes_reference as reference

W = br.Support(3, 0.1)
LEAST_RISK = json.loads((Path(__file__).parents[1] / "data" / "two_items.json").read_text())["least_risk"]


def two_item_risk(prior, cost, model="btl"):
    policy = br.bayes_policy(prior, cost=cost, model=model)
    length, wrong = reference.two_item_runs(policy, *reference.difference_prior(prior, 200))
    return wrong + cost * length


def assert_rare(events, chance):
    assert stats.binomtest(int(events.sum()), len(events), chance, "greater").pvalue > 0.01


@pytest.mark.parametrize("cost", ["1e-1", "1e-2", "1e-3", "1e-4"])
def test_the_cost_stop_is_all_but_optimal_for_two_items(cost):
    assert 0.999 < two_item_risk(W, float(cost)) / LEAST_RISK[cost] < 1.01


@pytest.mark.parametrize(
    ("prior", "model"),
    [(br.Normal(), "thurstone"), (br.Normal(5), "btl"), (br.Support(2, 0.5), "btl"), (W, "thurstone")],
)
def test_the_cost_stop_is_as_good_under_other_priors_and_models(prior, model):
    assert two_item_risk(prior, 3e-3, model) < 1.02 * reference.least_two_item_risk(prior, 3e-3, model)


@pytest.mark.parametrize(("cost", "prototype"), [(1e-2, 0.316), (1e-3, 0.087), (1e-4, 0.0162)])
def test_the_cost_stop_matches_a_tuned_boundary_for_three_items(cost, prototype):
    runs = br.simulate(br.bayes_policy(W, cost=cost), W, 3, 2000, keep_wins=True)
    risk = reference.three_item_loss(runs) + cost * runs.table["comparisons"]
    assert risk.mean() < prototype + 2 * risk.sem()


@pytest.mark.parametrize(
    ("selection", "top"), [(br.ExpectedLoss(), None), (br.ExpectedLoss(), 2), (br.Uniform(), None)]
)
def test_stopping_as_if_at_another_cost_is_worse(selection, top):
    def risk(assumed):
        runs = br.simulate(br.Policy(selection, br.CostStop(assumed, top)), br.Normal(), 8, 600)
        return (reference.wrong_pairs(runs, top) + 0.01 * runs.table["comparisons"]).mean()

    assert risk(0.01) < min(risk(0.0025), risk(0.04))


def test_nothing_is_asked_when_a_comparison_costs_more_than_it_can_save():
    for prior in (W, br.Normal()):
        assert not br.simulate(br.bayes_policy(prior, cost=2), prior, 3, 5).table["comparisons"].any()


@pytest.mark.parametrize("prior", [W, br.Normal()])
def test_the_cost_stop_ends_when_every_answer_is_a_tie(prior):
    state = br.State(br.bayes_policy(prior, cost=0.01), 3)
    state.restart(0)
    while not state.verdict():
        state.record(*state.next_pair(), 0.5)
        assert state.comparisons <= 3 * 300
    assert state.estimate == pytest.approx(state.estimate[0], abs=0.02)


def test_at_a_tie_the_look_ahead_is_worth_one_step():
    stride = 1e-4
    one_step = stats.norm.pdf(0) * stride**0.5
    assert stride * break_even(break_even_prices(), 0.0, stride, 0.0) == pytest.approx(one_step, rel=0.03)


def test_a_gap_is_allowed_for_as_by_cutting_it_out_of_the_normal():
    def plain(z):
        wrong = stats.norm.cdf(-z - 0.7)
        return stats.norm.isf(wrong / (wrong + stats.norm.cdf(z - 0.7)))

    slope = (plain(1.2 + 1e-5) - plain(1.2 - 1e-5)) / 2e-5
    assert allow_for_gap(-1.2, 0.7) == pytest.approx((plain(1.2), slope**2), rel=1e-5)


@pytest.mark.parametrize(("items", "top", "hypotheses"), [(2, 0, 1), (10, 0, 25), (20, 1, 19), (20, 5, 75)])
def test_the_boundary_spends_its_chance_of_error_and_no_more(items, top, hypotheses):
    """A Brownian motion with no drift ever passes a + b t with chance exp(-2 a b)."""
    boundary = stopping_boundary(0, items, top, 0.05, 0.5)

    def crossing(gap):
        return np.exp(-2 / boundary.slopes * (gap - boundary.intercepts / boundary.slopes)).sum()

    others = 0 if top else items * (items - 1) // 2 - hypotheses
    second_clock = np.log(hypotheses / 0.05) if top else 1.0
    assert 0.049 < second_clock * hypotheses * crossing(0.5) + others * crossing(1.0) <= 0.05 + 1e-12


@pytest.mark.parametrize("model", ["btl", "thurstone"])
@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.95, 0.99, 0.9999])
@pytest.mark.parametrize("tolerance", [0.3, 0.5, 1.0, 1.6, 5.0])
def test_for_two_items_the_exact_error_rate_keeps_the_promise(model, confidence, tolerance):
    policy = br.bayes_policy(confidence=confidence, tolerance=tolerance, model=model)
    assert reference.two_item_runs(policy, np.array([tolerance]), np.ones(1))[1] <= 1 - confidence


@pytest.mark.parametrize("case", reference.hard_cases(0.501), ids=lambda case: f"{case[0]}, {len(case[1])}")
def test_the_promise_holds_on_the_hardest_scores(case):
    _, scores, top, runs, options = case
    stop = br.ConfidenceStop(0.9, 0.5, top)
    policy = br.Policy(options.get("selection", br.ExpectedLoss()), stop, model=options.get("model", "btl"))
    played = br.simulate(policy, scores, replications=max(runs // 10, 8), batch=options.get("batch", 1))
    assert set(played.table["reason"]) == {"confidence"}
    assert_rare(reference.faults(played, 0.5, top), 0.1)


def test_the_promise_holds_in_a_crowd_with_a_wide_tolerance():
    """So few answers an item stretch the estimated leads. Taken at face value, they fail half the runs."""
    policy = br.bayes_policy(confidence=0.9, tolerance=1.6, top=10)
    runs = br.simulate(policy, 1.601 * (np.arange(100) < 10), replications=20)
    assert_rare(reference.faults(runs, 1.6, 10), 0.1)


def test_an_unlucky_item_of_the_top_is_not_dropped_too_soon():
    """The bound for questions fixed in advance is not enough here."""
    policy = br.bayes_policy(confidence=0.9, tolerance=0.5, top=4, model="thurstone")
    runs = br.simulate(policy, 0.501 * (np.arange(16) < 4), replications=500)
    assert reference.faults(runs, 0.5, 4).mean() < 0.05


@pytest.mark.parametrize("model", ["btl", "thurstone"])
@pytest.mark.parametrize("tolerance", [0.5, 2, 10])
@pytest.mark.parametrize("selection", [br.ExpectedLoss(), br.Uniform()])
def test_judges_who_never_err_get_the_right_order(model, tolerance, selection):
    """Two items that beat the same third one are not thereby close to each other."""
    policy = br.Policy(selection, br.ConfidenceStop(0.95, tolerance), model=model)
    runs = br.simulate(policy, 50.0 * np.arange(14), replications=30, cap=10_000)
    assert set(runs.table["reason"]) == {"confidence"}
    assert_rare(runs.table["kendall"] > 0, 0.05)


def test_the_prior_plays_no_part_in_the_confidence_stop():
    first, second = (
        br.simulate(br.bayes_policy(prior, confidence=0.9, tolerance=0.5), [0, 7, 7.6], replications=20)
        for prior in (br.Normal(0.01), W)
    )
    assert (first.table["comparisons"] == second.table["comparisons"]).all()
    assert (first.ranking == second.ranking).all()


@pytest.mark.parametrize(("items", "top", "share"), [(10, None, 1 / 2), (20, 1, 1 / 5)])
def test_aimed_selection_reaches_confidence_far_sooner_than_uniform(items, top, share):
    scores, stop = reference.spread_scores(items, 40), br.ConfidenceStop(0.95, 0.5, top)
    aimed, uniform = (
        br.simulate(br.Policy(rule, stop), scores).table["comparisons"].mean()
        for rule in (br.ExpectedLoss(), br.Uniform())
    )
    assert aimed < share * uniform


def test_judges_who_go_round_in_a_circle_still_end():
    circle = br.Judges(chances=[[0.5, 1, 0], [0, 0.5, 1], [1, 0, 0.5]])
    policy = br.bayes_policy(confidence=0.99, tolerance=0.5)
    runs = br.simulate(policy, np.zeros(3), replications=20, judges=circle, cap=5000)
    assert set(runs.table["reason"]) == {"confidence"}


def test_a_confidence_with_no_tolerance_ends_early_on_clear_gaps():
    runs = br.simulate(br.bayes_policy(confidence=0.95, budget=5000), [0, 2, 4], replications=50)
    assert set(runs.table["reason"]) == {"confidence"}
    assert not runs.table["kendall"].any()
