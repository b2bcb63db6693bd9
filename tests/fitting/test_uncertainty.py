import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesrank as br


@pytest.mark.parametrize("model", ["btl", "thurstone"])
@pytest.mark.parametrize("spread", [1e-6, 1.0])
def test_intervals_and_rank_intervals_reach_their_coverage(votes, model, spread):
    runs, scores = 400, spread * np.linspace(1, -1, 8)
    covered, ranked, widths = [], [], []
    for seed in range(runs):
        result = br.fit(votes(scores, 600, seed, model), model)
        table, ranks = result.table, result.rank_intervals()
        item = table.index.astype(int).to_numpy()
        covered.append(np.mean((table["low"] <= scores[item]) & (scores[item] <= table["high"])))
        ranked.append(np.all((ranks["best_rank"] <= item + 1) & (item + 1 <= ranks["worst_rank"])))
        widths.append(np.mean(ranks["worst_rank"] - ranks["best_rank"]))
    assert np.mean(covered) == pytest.approx(0.95, abs=3.5 * np.std(covered) / runs**0.5)
    assert np.mean(ranked) > 0.95 - 3 * (0.05 * 0.95 / runs) ** 0.5
    assert spread < 1 or np.mean(widths) < 4


@pytest.mark.parametrize("clusters", [12, 150])
def test_clustered_errors_equal_the_sandwich_formula(votes, design_matrix, clusters):
    frame = votes(np.linspace(-1, 1, 20), 1500, order=0.2).assign(prompt=np.arange(1500) % clusters)
    result = br.fit(frame, order_effect=True, cluster="prompt")
    design = design_matrix(frame, result)
    chance = expit(design @ np.append(result.table["score"], result.order_effect.estimate))
    bread = np.linalg.pinv(design.T * (chance * (1 - chance)) @ design, 1e-11)
    sums = pd.DataFrame(design).mul(frame["share"] - chance, axis=0).groupby(frame["prompt"]).sum().to_numpy()
    expected = np.sqrt(np.diag(bread @ sums.T @ sums @ bread) * clusters / (clusters - 1))
    np.testing.assert_allclose([*result.table["se"], result.order_effect.se], expected, rtol=1e-6)


def test_clustered_intervals_cover_where_judges_have_tastes_and_plain_ones_do_not():
    runs, generator, covered = 200, np.random.default_rng(0), {None: [], "judge": []}
    judge = np.repeat(np.arange(25), 40)
    for _ in range(runs):
        tastes, left = generator.normal(size=(25, 4)), generator.integers(4, size=1000)
        right = (left + generator.integers(1, 4, 1000)) % 4
        share = generator.random(1000) < expit(tastes[judge, left] - tastes[judge, right])
        rows = br.read_comparisons(
            pd.DataFrame({"left": left, "right": right, "share": share, "judge": judge})
        )
        for cluster, hits in covered.items():
            table = br.fit(rows, cluster=cluster).table
            hits.append(np.mean(table["low"] * table["high"] < 0))
    assert np.mean(covered["judge"]) == pytest.approx(0.95, abs=3.5 * np.std(covered["judge"]) / runs**0.5)
    assert np.mean(covered[None]) < 0.8


def test_an_item_seen_by_one_judge_gets_no_smaller_error_from_clustering(votes):
    frame = votes(np.zeros(5), 600).assign(judge=np.arange(600) % 30)
    frame = pd.concat([frame, pd.DataFrame({"left": 9, "right": 0, "share": [1.0, 0, 1], "judge": 0})])
    clustered = br.fit(frame, cluster="judge")
    assert clustered.table["se"]["9"] > 0.95 * br.fit(frame).table["se"]["9"]
    assert any("clusters hold '9'" in sentence for sentence in clustered.warnings)


@pytest.mark.parametrize("options", [{}, {"order_effect": True, "prior": br.Normal(1)}], ids=["mle", "prior"])
def test_many_items_get_labelled_errors_that_are_as_close_as_they_say(votes, options):
    rows = br.read_comparisons(votes(stats.norm.isf(np.arange(1, 1101) / 1101), 40_000))
    quick, exact = br.fit(rows, **options), br.fit(rows, exact_se=True, **options)
    assert (quick.se_exact, exact.se_exact) == (False, True)
    assert any("approximate" in sentence for sentence in quick.warnings)
    error = quick.table["se"] / exact.table["se"] - 1
    stated = quick._uncertainty.variances.error
    assert np.sqrt(np.mean(error**2)) < 1.5 * stated < 0.02
    for ranks in (quick.rank_intervals(), exact.rank_intervals()):
        truth = ranks.index.astype(int) + 1
        assert ((ranks["best_rank"] <= truth) & (truth <= ranks["worst_rank"])).all()
        assert ranks["best_rank"].max() > 100


def test_a_bottleneck_between_two_crowds_is_not_missed(votes):
    half = votes(np.zeros(1600), 40_000)
    bridge = pd.DataFrame({"left": [0], "right": [1600], "share": [0.5]})
    result = br.fit(pd.concat([half, half + np.array([1600, 1600, 0]), bridge]))
    # One tie gives the gap between the crowds a variance of 4, and each crowd moves by half of it.
    assert result.table["se"].median() == pytest.approx(
        np.sqrt(1 + 4 / 50), rel=3.5 * result._uncertainty.variances.error
    )


def test_a_long_band_gets_exact_errors_unasked(votes):
    result = br.fit(votes(np.linspace(-10, 10, 1500), 60_000, reach=6))
    assert result.se_exact
    np.testing.assert_allclose(result.table["se"] ** 2, np.diag(result.covariance), rtol=1e-6)


@pytest.mark.parametrize("clusters", [0, 10, 400])
def test_exact_errors_need_no_matrix(votes, monkeypatch, clusters):
    frame = votes(np.zeros(130), 6000).assign(prompt=np.arange(6000) % max(clusters, 1))
    options = {"exact_se": True, "order_effect": True, "cluster": "prompt" if clusters else None}
    expected = br.fit(frame, **options).table
    monkeypatch.setattr("bayesrank.model.laplace.MOST_ITEMS_IN_MATRIX", 100)
    pd.testing.assert_frame_equal(br.fit(frame, **options).table, expected)


@pytest.mark.parametrize("shape", ["tree", "clustered"])
def test_approximate_errors_are_unbiased_on_a_tree_and_under_clustering(votes, monkeypatch, shape):
    monkeypatch.setattr("bayesrank.model.laplace._ITEMS_EXACT_IF_NEEDED", 0)
    if shape == "tree":
        child = np.arange(1, 1500)
        frame = pd.DataFrame(
            {"left": (child - 1) // 2, "right": child, "share": 0.6, "weight": 1 + child % 7}
        )
    else:
        frame = votes(np.zeros(1100), 60_000).assign(judge=np.arange(60_000) % 300)
    cluster = "judge" if "judge" in frame else None
    quick, exact = br.fit(frame, cluster=cluster), br.fit(frame, cluster=cluster, exact_se=True)
    error = quick.table["se"] / exact.table["se"] - 1
    assert 0 < np.sqrt(np.mean(error**2)) < 1.5 * quick._uncertainty.variances.error < 0.07
