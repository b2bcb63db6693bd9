import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import bayesrank as br


def closure(wins):
    return np.linalg.matrix_power((wins > 0) + np.eye(len(wins)), len(wins)) > 0


@pytest.mark.parametrize("density", [0.05, 0.12, 0.3])
def test_components_match_the_transitive_closure_and_repairs_are_fewest(density):
    generator = np.random.default_rng(0)
    for _ in range(100):
        items = generator.integers(2, 14)
        wins = (generator.random((items, items)) < density) * (1 - np.eye(items))
        wins[0, 1] = 1
        result, reach = br.fit(wins), closure(wins)
        together = reach & reach.T
        assert result.mle_exists == reach.all()
        found = result.existence
        assert {frozenset(map(int, part)) for part in found.components} == {
            frozenset(np.flatnonzero(row)) for row in together
        }
        # Each component that nothing outside it beats needs a loss, and likewise for wins.
        ends = [
            ((side & ~together).sum(axis=1) == 0) @ (1 / together.sum(axis=1)) for side in (reach, reach.T)
        ]
        assert len(found.repairs) == (0 if reach.all() else round(max(ends)))
        joined = wins + wins.T
        for one, two in found.joins:
            joined[int(one), int(two)] = joined[int(two), int(one)] = 1
        for winner, loser in found.repairs:
            wins[int(winner), int(loser)] += 1
        assert closure(wins).all()
        assert closure(joined).all()
        assert len(found.joins) == len(found.groups) - 1


def test_existence_with_an_order_effect_matches_a_linear_programme(votes):
    verdicts = set()
    for seed in range(150):
        frame = votes(np.zeros(3), 4 + seed % 6, seed, order=0.7).assign(
            ordered=lambda rows: rows.index % 4 < 3
        )
        result = br.fit(frame, order_effect=True)
        items = np.unique(frame[["left", "right"]])[1:]
        design = np.column_stack(
            [
                (frame[["left"]].to_numpy() == items) * 1.0 - (frame[["right"]].to_numpy() == items),
                frame["ordered"],
            ]
        )
        signed = design * (2 * frame[["share"]].to_numpy() - 1)
        separable = linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1)).fun < -1e-9
        confounded = np.linalg.matrix_rank(design) == np.linalg.matrix_rank(design[:, :-1])
        assert result.mle_exists == (not separable and not confounded)
        assert (result.order_effect is None) == confounded
        verdicts.add((bool(separable), bool(confounded)))
    assert verdicts >= {(False, False), (False, True), (True, False)}


def test_an_order_effect_without_limit_is_flagged():
    frame = pd.DataFrame({"left": ["a", "b"] * 5, "right": ["b", "a"] * 5, "winner": "left"})
    with pytest.warns(br.BayesrankWarning, match="No MLE exists for the order effect"):
        result = br.fit(frame, order_effect=True)
    assert not result.mle_exists
    assert result.table["rank"].tolist() == [1, 1]


def test_an_order_effect_needs_sides():
    with pytest.raises(br.InputError, match="left, or home, side"):
        br.fit([("a", "b"), ("b", "a")], order_effect=True)


def test_one_unbeaten_item_leaves_a_long_scale_as_it_was(votes):
    frame = votes(np.linspace(-10, 10, 200), 12_000, reach=5)
    before = br.fit(frame)
    after = br.fit(pd.concat([frame, pd.DataFrame({"left": [999], "right": [199], "share": [1.0]})]))
    assert (before.mle_exists, after.existence.unbeaten) == (True, [["999"]])
    assert np.ptp((after.table["score"] - before.table["score"]).dropna()) < 1e-6


def test_the_weak_prior_treats_items_alike(votes):
    frame = votes(np.linspace(-3, 3, 12), 25)
    result = br.fit(frame)
    mirrored = frame[::-1].rename(columns={"left": "right", "right": "left"}).assign(share=1 - frame["share"])
    assert not result.mle_exists
    assert br.fit(mirrored).table["score"].to_dict() == pytest.approx(result.table["score"].to_dict())


def test_a_missing_mle_warns_by_default_and_stops_on_request(awkward):
    with pytest.warns(br.BayesrankWarning, match="'ash' never lost"):
        br.fit(awkward / "undefeated.csv")
    with pytest.raises(br.InputError, match=r"'ash' never lost.*'birch' over 'ash'"):
        br.fit(awkward / "undefeated.csv", require_mle=True)


@pytest.mark.parametrize("options", [{}, {"prior": br.Normal()}, {"bound": 0.4}], ids=str)
def test_groups_that_never_met_get_no_order(awkward, options):
    result = br.fit(awkward / "disconnected.csv", **options)
    assert result.table["rank"].tolist() == [1, 2, 1, 2]
    np.testing.assert_allclose(result.table.groupby("group")["score"].sum(), 0, atol=1e-9)
    assert result.rank_intervals()["worst_rank"].max() == 2
    assert np.isnan(result.win_probabilities().loc["ash", "elm"])
    with pytest.raises(br.InputError, match="never met"):
        result.difference("ash", "elm")
