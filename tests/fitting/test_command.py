import csv
import io
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from matplotlib.text import Text

import bayesrank as br
from bayesrank.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["fit", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def fitted(awkward):
    """The scores by item, best first, the warnings as one text, and the whole document."""

    def fit(name, *options):
        document = json.loads(run(awkward / f"{name}.csv", "--format", "json", *options).stdout)
        return (
            {row["item"]: row["score"] for row in document["items"]},
            " ".join(document["warnings"]),
            document,
        )

    return fit


def test_an_unbeaten_item_is_first_by_a_lead_that_the_prior_sets(fitted):
    scores, said, document = fitted("undefeated")
    assert list(scores) == ["ash", "birch", "cedar"]
    assert scores["ash"] - scores["birch"] == pytest.approx(np.log(3.5 / 0.5))
    assert document["mle_exists"] is False
    assert all(words in said for words in ("No MLE exists", "'ash' never lost", "weak prior"))


def test_a_chain_is_in_order_symmetric_and_unsure(fitted):
    scores, _, document = fitted("chain")
    assert list(scores) == ["ash", "birch", "cedar", "elm", "fir", "hazel"]
    assert list(scores.values()) == pytest.approx([-score for score in reversed(scores.values())])
    assert all(row["se"] > 1 and (row["best_rank"], row["worst_rank"]) == (1, 6) for row in document["items"])


def test_groups_are_named_with_a_pair_to_join_them(fitted):
    _, said, document = fitted("disconnected")
    assert "['ash' and 'birch'], ['cedar' and 'elm']" in said
    assert "compare 'birch' with 'elm'" in said
    assert [(row["group"], row["rank"]) for row in document["items"]] == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_a_tie_is_half_a_win(fitted):
    scores, said, document = fitted("ties")
    assert scores["ash"] - scores["birch"] == pytest.approx(np.log(8 / 7))
    assert ([row["rank"] for row in document["items"]], said) == ([1, 2, 2], "")


def test_a_cycle_is_level_and_flagged(fitted):
    scores, said, _ = fitted("cycle")
    assert set(scores.values()) == {0}
    assert "One scale does not fit" in said


def test_position_bias_is_flagged_and_can_be_allowed_for(fitted):
    assert "the left side wins 80%" in fitted("position_bias")[1]
    scores, said, document = fitted("position_bias", "--order-effect")
    assert ([*scores.values(), document["order_effect"]["estimate"]], said) == (
        pytest.approx([0, 0, np.log(4)]),
        "",
    )


def test_a_bad_judge_is_flagged_and_can_be_left_out(fitted):
    assert "Judge 'j4' is at odds" in fitted("one_bad_judge")[1]
    scores, said, _ = fitted("one_bad_judge", "--without-judge", "j4")
    assert (list(scores), said) == (["ash", "birch"], "Skipped 20 rows by judges left out.")


def test_an_unknown_outcome_stops_unless_skipped_and_never_becomes_a_tie(fitted, awkward):
    stopped = run(awkward / "outcome_spellings.csv")
    assert (stopped.exit_code, stopped.stdout) == (1, "")
    assert "line 11: 'ERROR'" in stopped.stderr
    for option in (["--skip-unknown"], ["--outcome", "ERROR=skip"]):
        scores, _, document = fitted("outcome_spellings", *option)
        assert scores["birch"] - scores["ash"] == pytest.approx(np.log((5 + 1) / (2 + 1)))
        assert sum(document["read"]["skipped"].values()) == 2


def test_self_comparisons_are_counted(fitted):
    assert fitted("self_comparison")[1] == "Skipped 30 rows comparing an item with itself."


def test_names_are_text(fitted):
    assert list(fitted("awkward_names")[0]) == ["NA", "None", "007", "7", "ash"]


def test_a_retry_counts_once_only_under_a_key(fitted):
    assert fitted("retried_rows")[0]["ash"] == pytest.approx(np.log(3 / 7) / 2)
    assert fitted("retried_rows", "--key", "id")[0]["ash"] == pytest.approx(np.log(3 / 2) / 2)


def test_a_header_alone_is_no_comparisons(awkward):
    assert "has no comparisons" in run(awkward / "header_only.csv").stderr


def test_a_grouped_fit_prints_each_value(fitted):
    _, said, document = fitted("one_bad_judge", "--by", "judge", "--elo")
    assert [row["judge"] for row in document["items"]] == ["j1", "j1", "j2", "j2", "j3", "j3", "j4", "j4"]
    assert document["items"][0]["score"] == pytest.approx(1000 + 200 * np.log10(4))
    assert [one["mle_exists"] for one in document["fits"].values()] == [True, True, True, False]
    assert said.startswith("judge 'j4': No MLE exists")


NAMES = ["=1+1", "$x$", "[bold]", r"$\oops{$", "\x1b[31mred"]


def test_odd_names_stay_text_in_csv_and_the_terminal(tmp_path):
    path = tmp_path / "votes.csv"
    path.write_text("winner,loser\n" + "".join(f"{one},{two}\n" for one, two in itertools.pairwise(NAMES)))
    shown = run(path, "--plot", tmp_path / "scores.png", "--plot-graph", tmp_path / "graph.svg")
    assert all(name in shown.stdout for name in [*NAMES[:-1], r"\x1b[31mred"])
    assert "Layout: winner and loser" in shown.stderr
    assert (tmp_path / "scores.png").exists() and (tmp_path / "graph.svg").exists()
    assert next(csv.DictReader(io.StringIO(run(path, "--format", "csv").stdout)))["item"] == "'=1+1"


@pytest.mark.parametrize("plot", ["plot_scores", "plot_graph"])
def test_odd_names_stay_text_in_plots(plot):
    ax = getattr(br.fit(list(itertools.pairwise(NAMES))), plot)(ax=Figure().add_subplot())
    drawn = {text.get_text() for text in ax.findobj(Text) if not text.get_parse_math()}
    assert drawn >= set(NAMES[:-1])


def test_the_command_loads_no_library_that_it_does_not_need(awkward):
    script = (
        "import sys, bayesrank.cli as c; c.main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script, "fit", awkward / "undefeated.csv"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    assert not {"matplotlib", "scipy.stats", "scipy.optimize", "pymc"} & set(loaded)
