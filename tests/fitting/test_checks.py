import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesrank as br


@pytest.mark.parametrize(("items", "rows", "judges"), [(3, 60, 4), (8, 800, 40), (30, 300, 10)])
def test_clean_data_raise_each_alarm_at_most_once_in_a_hundred(votes, items, rows, judges):
    runs, alarms = 300, np.zeros(3)
    for seed in range(runs):
        generator = np.random.default_rng([1, seed])
        frame = votes(generator.normal(size=items), rows, seed).assign(
            judge=(judges * generator.random(rows) ** 2).astype(int)
        )
        said = " ".join(br.fit(frame).checks.warnings)
        alarms += [words in said for words in ("Position bias", "One scale", "at odds")]
    assert alarms.max() <= stats.binom.ppf(0.999, runs, 0.01)


def test_putting_the_stronger_item_first_is_no_position_bias(votes):
    frame = votes(np.linspace(-2, 2, 10), 3000)
    swap = frame["left"] < frame["right"]
    frame.loc[swap] = np.column_stack([frame["right"], frame["left"], 1 - frame["share"]])[swap]
    assert frame["share"].mean() > 0.7
    assert br.fit(frame).warnings == []


@pytest.mark.parametrize("model", ["btl", "thurstone"])
def test_position_bias_is_found_and_the_order_effect_removes_the_warning(votes, model):
    frame = votes(np.linspace(-1, 1, 10), 2000, model=model, order=-0.3)
    plain, allowed = br.fit(frame, model), br.fit(frame, model, order_effect=True)
    assert "less than the items" in plain.warnings[0]
    wald = allowed.order_effect.estimate / allowed.order_effect.se
    assert stats.norm.isf(plain.checks.position_bias / 2) == pytest.approx(-wald, rel=0.03)
    assert allowed.warnings == []


def test_the_test_of_one_scale_is_pearsons_where_pairs_meet_often():
    wins = np.array([[0, 60, 45, 70], [40, 0, 65, 50], [55, 35, 0, 60], [30, 50, 40, 0]])
    result = br.fit(wins)
    expected = (wins + wins.T) * result.win_probabilities(range(4)).to_numpy()
    played = ~np.eye(4, dtype=bool)
    pearson = ((wins - expected)[played] ** 2 / expected[played]).sum()
    assert stats.chi2.isf(result.checks.one_scale, 3) == pytest.approx(pearson, rel=0.01)


def test_very_many_small_counts_do_not_add_up_to_an_alarm(votes):
    result = br.fit(votes(np.linspace(-10, 10, 10_000), 400_000, reach=8))
    assert result.checks.one_scale > 0.001


def test_a_strong_prior_is_not_blamed_on_the_data(votes):
    assert br.fit(votes(np.linspace(-2, 2, 6), 2000), prior=br.Normal(0.05)).warnings == []


@pytest.mark.parametrize(
    ("taste", "rows"), [(-1, 60), (0, 200), (-1, 3000)], ids=["contrary", "coin", "busiest"]
)
def test_only_the_odd_judge_is_flagged(votes, taste, rows):
    scores = np.linspace(-2, 2, 8)
    sound = votes(scores, 1200).assign(judge=np.arange(1200) % 8)
    judges = br.fit(pd.concat([sound, votes(taste * scores, rows, 1).assign(judge=99)])).checks.judges
    assert judges.index[judges["flagged"]].tolist() == ["99"]


@pytest.mark.parametrize("items", [2, 12])
def test_a_judge_who_exactly_cancels_the_others_is_flagged(votes, items):
    sound = votes(np.linspace(-1, 1, items), 25 * items)
    sound["judge"] = sound.index % 5
    result = br.fit(pd.concat([sound, sound.assign(share=1 - sound["share"], judge=99)]))
    assert set(result.table["score"]) == {0}
    assert result.checks.judges.query("flagged").index.tolist() == ["99"]
