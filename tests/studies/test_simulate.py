import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesrank as br

W = br.Support()
REFERENCE = json.loads((Path(__file__).parents[1] / "data" / "three_items.json").read_text())


def assert_agrees(summary, measure, cell, key):
    """Within Monte Carlo error and the 3% that the reference allows for its grid."""
    error = np.hypot(summary[f"{measure}_se"], cell[f"{key}_se"])
    assert summary[measure] == pytest.approx(cell[key], abs=3 * error + 0.03 * cell[key])


@pytest.mark.parametrize("norm", ["max", "euclidean"])
@pytest.mark.parametrize(("row", "explore"), [("adaptive", 0.2), ("random", 1)])
def test_fixed_lengths_match_brute_force(norm, row, explore):
    support = br.Support(norm=norm)
    for cell in REFERENCE[norm][row]:
        policy = br.paper_policy(support, budget=cell["n"], explore=explore)
        summary = br.simulate(policy, support, 3, 4000, seed=cell["n"]).summary().iloc[0]
        assert_agrees(summary, "kendall", cell, "kendall")
        assert_agrees(summary, "zero_one", cell, "zero_one")


@pytest.mark.parametrize("norm", ["max", "euclidean"])
@pytest.mark.parametrize("rule", ["T1", "T2"])
def test_stopping_rules_match_brute_force(norm, rule):
    support = br.Support(norm=norm)
    for seed, cell in enumerate(REFERENCE[norm][rule]):
        policy = br.paper_policy(support, np.exp(cell["log_c"]), rule)
        summary = br.simulate(policy, support, 3, 1500, seed).summary().iloc[0]
        assert_agrees(summary, "comparisons", cell, "size")
        assert_agrees(summary, "kendall", cell, "kendall")


def test_one_seed_gives_one_table_on_any_workers():
    policy, truth = br.paper_policy(W, 0.3), W.sample(4, 150, seed=5)
    alone = br.simulate(policy, W, 4, 150, seed=5, workers=1).table
    pd.testing.assert_frame_equal(br.simulate(policy, truth, seed=5, workers=3).table, alone)
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(2, get_context("spawn"))):
        with executor:
            pd.testing.assert_frame_equal(br.simulate(policy, truth, seed=5, executor=executor).table, alone)
    assert not br.simulate(policy, truth, seed=6).table.equals(alone)


@pytest.mark.parametrize("rule", ["T1", "T2"])
@pytest.mark.parametrize("support", [W, br.Support(gap=0)], ids=str)
def test_a_stop_written_in_python_agrees_with_the_compiled_one(rule, support):
    size = -np.log(0.4)

    def stop(state):
        glr = np.abs(state.glr[np.triu_indices(state.items, 1)])
        evidence = -special.logsumexp(-glr) if rule == "T1" else glr.min()
        return state.comparisons > 1 and evidence >= size * (1 + size**-0.5)

    compiled, own = (
        br.simulate(br.Policy(br.RoundRobin(), stopping, support), W, 4, 20, cap=400).table
        for stopping in (br.GLRStop(0.4, rule), stop)
    )
    assert list(own["comparisons"]) == list(compiled["comparisons"])


@pytest.mark.parametrize("batch", [1, 3])
def test_the_stepwise_path_gives_the_compiled_runs_whatever_a_rule_reads(batch):
    policy = br.paper_policy(W, 0.3, "T1", budget=100)
    stepwise = dataclasses.replace(
        policy, stopping=[*policy.stops, lambda state: state.estimate is state.glr]
    )
    one, other = (br.simulate(p, W, 4, 30, batch=batch, keep_wins=True) for p in (policy, stepwise))
    pd.testing.assert_frame_equal(one.table, other.table)
    np.testing.assert_array_equal(one.wins, other.wins)
    assert set(one.table["reason"]) == {"budget", "separated"}


def test_a_rule_sees_what_the_public_functions_give():
    def check(state):
        if state.comparisons == 90:
            np.testing.assert_allclose(state.glr, br.glr(state.wins, W), atol=1e-7)
            np.testing.assert_allclose(state.estimate, br.mle(state.wins, W).theta, atol=1e-6)
            np.testing.assert_allclose(state.design, br.optimal_design(state.estimate, W).weights, atol=0.01)
        return state.comparisons == 90

    runs = br.simulate(br.Policy(br.RoundRobin(), check, W), [0, 1, -1.5], replications=3)
    assert list(runs.table["reason"]) == ["rule"] * 3


def test_a_rule_that_keeps_notes_starts_afresh_in_each_run():
    class Countdown:
        left = 7

        def __call__(self, state):
            self.left -= 1
            return self.left < 0

    assert set(br.simulate(br.Policy(br.Uniform(), Countdown(), W), W, 3, 20).table["comparisons"]) == {7}


def test_policies_share_true_scores_and_each_pairs_answers():
    def backwards(state):
        return [(2, 1), (2, 0), (1, 0)][state.comparisons % 3]

    one, other = (
        br.simulate(br.Policy(rule, br.Budget(30), W), W, 3, 20, keep_wins=True)
        for rule in (br.RoundRobin(), backwards)
    )
    np.testing.assert_array_equal(one.wins, other.wins)


@pytest.mark.parametrize(
    ("judges", "chance"),
    [
        (None, special.expit(1)),
        (br.Judges("thurstone"), special.ndtr(1)),
        (br.Judges(guessing=0.4), 0.6 * special.expit(1) + 0.2),
        (br.Judges(chances=[[0.5, 0.9], [0.1, 0.5]]), 0.1),
    ],
)
def test_judges_follow_their_own_law(judges, chance):
    policy = br.Policy(br.Uniform(), br.Budget(500), W)
    wins = br.simulate(policy, [0, 1], replications=40, judges=judges, keep_wins=True).wins
    assert stats.binomtest(int(wins[:, 1, 0].sum()), 20_000, chance).pvalue > 1e-3


def test_exploration_decays_as_a_power_of_the_step():
    from bayesrank.policies.tally import ASKED, plain_choice

    state, explored = br.State(br.paper_policy(W, budget=1, explore=0.8, decay=0.5), 3), 0
    for key in range(2000):
        state.restart(key)
        state.tally.counters[ASKED] = 15
        explored += plain_choice(state.tally, state.plain_rules)[0] >= 0
    assert stats.binomtest(explored, 2000, 0.8 / 16**0.5).pvalue > 1e-3


@pytest.mark.parametrize("support", [W, br.Support(gap=0)], ids=str)
def test_coin_flips_leave_no_item_favoured(support):
    runs = br.simulate(br.paper_policy(support, budget=3), np.zeros(4), replications=6000)
    places = np.argsort(runs.ranking, axis=1)
    above = (places[:, :, None] < places[:, None, :]).mean(axis=0)[np.triu_indices(4, 1)]
    assert np.abs(above - 0.5).max() < 4 * 0.5 / np.sqrt(6000)


def test_the_design_keeps_to_the_allowed_pairs():
    allowed = np.zeros((5, 5), bool)
    allowed[2, :] = allowed[:, 2] = True
    state, rng = (
        br.State(br.paper_policy(br.Support(gap=0), budget=200), 5, allowed),
        np.random.default_rng(0),
    )
    state.restart(1)
    for _ in range(200):
        i, j = state.next_pair()
        assert 2 in (i, j)
        state.record(i, j, float(rng.random() < special.expit((i - j) / 2)))


def test_a_run_that_reaches_the_cap_is_marked_and_counted():
    runs = br.simulate(br.paper_policy(W, 0.01), W, 3, 200, cap=60)
    table, summary = runs.table, runs.summary().iloc[0]
    assert len(table) == 200
    assert 0 < summary["capped"] == table["capped"].sum() < 200
    assert set(table["comparisons"][table["capped"]]) == {60}
    assert summary["risk"] == pytest.approx((table["kendall"] + 0.01 * table["comparisons"]).mean())
    assert summary["kendall_se"] == pytest.approx(stats.sem(table["kendall"]))
    assert "reached the cap" in repr(runs)


def test_kendall_counts_the_discordant_pairs():
    runs = br.simulate(br.paper_policy(W, budget=10, explore=1), W, 6, 30)
    taus = [
        stats.kendalltau(t, -np.argsort(r)).statistic for t, r in zip(runs.truth, runs.ranking, strict=True)
    ]
    np.testing.assert_allclose(runs.table["kendall"], 15 * (1 - np.array(taus)) / 2, atol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        "br.simulate(br.paper_policy(W, 1e-300), W, 8, 1000)",
        "br.glr(np.random.default_rng(0).poisson(1e3, (16, 16)) * (1 - np.eye(16)), W, 'thurstone')",
    ],
)
def test_ctrl_c_stops_long_work(call):
    script = f"""
import signal, numpy as np, bayesrank as br
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
W = br.Support()
br.simulate(br.paper_policy(W, 0.5), W, 3, 1), br.glr(np.zeros((2, 2)), W)
print(flush=True)
{call}
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            os.kill(child.pid, signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: br.paper_policy(W, 0), "cost must lie"),
        (lambda: br.paper_policy(W, 1), "cost must lie"),
        (lambda: br.paper_policy(W, float("nan")), "finite"),
        (lambda: br.paper_policy(W), "way to stop"),
        (lambda: br.paper_policy(W, 0.1, "T3"), "T1"),
        (lambda: br.paper_policy(W, rule="T3", budget=5), "T1"),
        (lambda: br.paper_policy(W, budget=5, explore=2), "explore"),
        (lambda: br.paper_policy(br.Normal(), 0.1), "needs a support"),
        (lambda: br.Policy(br.Uniform, br.Budget(3)), "instance"),
        (lambda: br.Policy(br.Budget(3), br.Uniform()), "selection must be"),
        (lambda: br.Policy(br.Uniform(), []), "never end"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), W), "how many items"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), W, 17), "at most 16"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), [0, np.nan]), "finite"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), [0, 1], 3), "of 2 items"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), [[0, 1]], replications=2), "only 1 rows"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), W, 3, 10**12), "at most"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), W, 3, seed=-1), "seed"),
        (lambda: br.simulate(br.paper_policy(W, 0.1), W, 3, workers=0), "workers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(br.InputError, match=message):
        call()


@pytest.mark.parametrize("choice", [None, (0, 0), (0, 3), (-1, 0), (0.0, 1.0), (0, 1, 2)])
def test_a_bad_pair_from_a_rule_is_named(choice):
    with pytest.raises(br.RuleError, match="two different items"):
        br.simulate(br.Policy(lambda state: choice, br.Budget(5), W), W, 3, 2)
