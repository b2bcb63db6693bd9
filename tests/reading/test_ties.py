import numpy as np
import pandas as pd
import pytest

import bayesrank as br

PAIR = {"player1": "a", "player2": "b"}
COUNTS = pd.DataFrame(PAIR | {"win1": [2, 0, 0, 3, 0], "win2": [2, 0, 0, 1, 1], "ties": [0, 0, 4, 4, 2]})


def test_counts_keep_their_ties_apart_from_level_wins():
    rows = br.read_comparisons(COUNTS)
    assert rows.share[:2].tolist() == [0.5, 0.5]
    assert rows.ties * rows.weight == pytest.approx([0, 4, 4, 2])
    assert br.read_comparisons(COUNTS.drop(columns="ties")).ties.tolist() == [0, 0, 0]


@pytest.mark.parametrize("outcome", [{"winner": ["a", "draw", "b"]}, {"share": [0.7, 0.5, 0]}])
def test_half_a_single_comparison_is_a_tie(outcome):
    rows = br.read_comparisons(pd.DataFrame(PAIR | outcome))
    assert rows.ties.tolist() == [0, 1, 0]
    assert "tie_share" not in rows.table


@pytest.mark.parametrize("named", [{}, {"share": "share"}])
def test_the_table_reads_back_with_its_ties(tmp_path, named):
    rows = br.read_comparisons(COUNTS)
    assert br.read_comparisons(rows.table, **named).table.equals(rows.table)
    rows.table.to_csv(tmp_path / "rows.csv", index=False)
    assert np.array_equal(br.read_comparisons(tmp_path / "rows.csv", **named).ties, rows.ties)


@pytest.mark.parametrize("ties", [-0.1, 0.5, "many"])
def test_ties_that_the_share_rules_out_are_refused(ties):
    with pytest.raises(br.InputError, match="'tie_share' does not fit"):
        br.read_comparisons(pd.DataFrame(PAIR | {"share": [0.9], "tie_share": [ties]}))
