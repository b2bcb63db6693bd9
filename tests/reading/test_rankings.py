"""Rankings in each of their layouts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesrank as br

pytestmark = pytest.mark.filterwarnings("ignore::bayesrank.BayesrankWarning")

NAMES = "# ALTERNATIVE NAME 1: ash\n# ALTERNATIVE NAME 2: 007\n# ALTERNATIVE NAME 3: NA\n"
LONG = (
    "ranking,item,rank,weight\n1,ash,1,2\n1,007,2,2\n1,NA,3,2\n"
    "2,NA,1,1\n2,ash,,1\n2,007,,1\n3,007,1,1\n3,ash,,1\n3,NA,,1\n"
)


@pytest.fixture
def fitted(tmp_path):
    def fit(text, name="rows.csv", **options):
        (tmp_path / name).write_text(text)
        return br.fit(tmp_path / name, **options)

    return fit


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "Taste test\n\n"
            + LONG.upper().replace("ASH", "ash").replace(",", ";").replace("\n2", "\n;;;\n2"),
            {},
        ),
        (LONG.replace("\n3,007", "\nranking,item,rank,weight\n3,007"), {}),
        (LONG.replace(",,", ",2,"), {}),
        (LONG.replace("ranking", "judge"), {}),
        (LONG.replace("ranking,item,rank", "a,b,c"), {"ranking": "a", "item": "b", "rank": "c"}),
        ("1st,2nd,3rd,count\nash,007,NA,2\nNA,,,1\n007,,,1\n", {"unranked": "last"}),
        ("Rank 2,Rank 1,Rank 3\n007,ash,NA\n007,ash,NA\n,NA,\n,,\n,007,\n", {"unranked": "last"}),
        ("x,y,weight\nash,007,2\nNA,,1\n007,,1\n", {"unranked": "last", "places": ["x", "y"]}),
        ("id,ash,007,NA,weight,note\n7,1,2,3,2,\n8,,,1,1,late\n9,,1,,1,\n", {"unranked": "last"}),
        ("ash,007,NA,age,weight\n1,2,3,50,2\n2,2,1,9,1\n3,1,3,7,1\n", {"ranks": ["ash", "007", "NA"]}),
        (NAMES + "2: 1, 2, 3\n\n1: 3,{1,2}\n1: 2,{ 3, 1 }\n", {"name": "votes.TOC"}),
        (NAMES + "2: 1,2\n1: 3\n1: 2\n", {"name": "votes.soi", "unranked": "last"}),
    ],
)
def test_every_layout_gives_the_same_fit(fitted, text, options):
    fit = fitted(text, **options)
    pd.testing.assert_frame_equal(fit.table, fitted(LONG).table)
    assert fit.headline().startswith("Read 4 rankings of 3 items") and fit.comparisons.notes() == []


def test_a_preflib_file_has_its_known_scores():
    fit = br.fit(Path(__file__).parents[1] / "data" / "awkward" / "rankings.soc")
    assert fit.table["score"].to_dict() == pytest.approx(
        {"ash": 0.648, "birch": 0.144, "cedar": -0.792}, abs=5e-4
    )


def test_an_item_that_an_order_leaves_out_was_not_shown(fitted):
    pairs = br.fit([("ash", "007"), ("ash", "007"), ("007", "NA"), ("NA", "ash")])
    fit = fitted(NAMES + "2: 1,2\n1: 2,3\n1: 3,1\n4: 2\n", "votes.soi")
    pd.testing.assert_frame_equal(fit.table, pairs.table)
    assert fit.warnings == ["Skipped 1 ranking with no item above another."]


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_is_nothing_and_the_table_reads_back(seed):
    generator, rows = np.random.default_rng(seed), []
    for ranking in range(60):
        size = generator.integers(2, 7)
        top, first, weight = (
            generator.integers(1, size + 1),
            generator.integers(size),
            generator.integers(1, 4),
        )
        for at, item in enumerate(generator.permutation(8)[:size]):
            rank = 2 * at + 1 if at < top else None
            rows.append((f"r{ranking}", item, rank, weight, ranking % 3, at == first, generator.normal()))
    frame = pd.DataFrame(rows, columns=["ranking", "item", "rank", "weight", "judge", "ordered", "z"])
    options = {"order_effect": True, "covariates": "z", "without_judges": "2"}
    fit = br.fit(frame, **options)
    for other in (
        br.fit(frame.sample(frac=1, random_state=seed), **options),
        br.fit(fit.comparisons.table, order_effect=True, covariates="z"),
        br.fit(frame[frame["judge"] < 2], order_effect=True, covariates="z"),
    ):
        pd.testing.assert_frame_equal(other.table, fit.table)
        pd.testing.assert_frame_equal(other.effects, fit.effects)
    assert fit.comparisons.notes() == ["Skipped 20 rankings by judges left out."]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("4,ash,1,1\n4,007,1,1\n4,NA,3,1", "line 12: '1' in column 'rank' is a shared place"),
        ("4,ash,1,1\n4,ash,2,1", "line 12: 'ash' in column 'item' comes twice"),
        ("4,ash,1,1\n4,NA,2,5", "line 12: '5' in column 'weight' differs from the rest of its ranking"),
        ("4,ash,0,1\n4,NA,1,1", "line 11: '0' in column 'rank' is not a rank"),
        ("4,ash,1,1\n4,NA,DNF,1", "line 12: 'DNF' in column 'rank' is not a rank"),
        ("4,,1,1\n4,NA,2,1\n4,ash,3,1", "line 11: the empty cell in column 'item'"),
        (",ash,1,1", "line 11: the empty cell in column 'ranking'"),
    ],
)
def test_a_faulty_ranking_is_refused_or_skipped_whole(fitted, row, words):
    with pytest.raises(br.InputError, match=words):
        fitted(LONG + row)
    fit = fitted(LONG + row, skip_unknown=True)
    pd.testing.assert_frame_equal(fit.table, fitted(LONG).table)
    assert fit.comparisons.notes() == ["Skipped 1 ranking that could not be read."]


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("a,b,c\n1,2,3\n1,2,\n", "rows.csv", "line 3: an item without a rank could be below the others"),
        ("a,b,c\n5,5,3\n1,4,2\n", "rows.csv", "For rankings, head them"),
        ("first,second,how\na,b,second\n", "rows.csv", "no column for the outcome"),
        ("heat,item,rank\n1,a,1\n", "rows.csv", "rankings need the columns ranking, item and rank"),
        ("ranking,item,rank\n", "rows.csv", "has no rankings"),
        ("ranking,item,rank\n1,a,1\n", "rows.csv", "has no rankings"),
        (NAMES + "2: 1,2,9\n", "votes.soc", "line 4: no ALTERNATIVE NAME has the number 9"),
        (NAMES + "1: 1,2,3\n2: {1,2},3\n", "votes.toc", "line 5: .* is a shared place"),
        (NAMES.replace("007", "ash") + "1: 1,2,3\n", "votes.soc", "line 2: 'ash' is taken"),
        ("3\n1,ash\n", "votes.soc", "line 1: '3' is not an order"),
        (NAMES, "votes.soc", "has no rankings"),
    ],
)
def test_what_is_unclear_is_refused(fitted, text, name, words):
    with pytest.raises(br.InputError, match=words):
        fitted(text, name)
