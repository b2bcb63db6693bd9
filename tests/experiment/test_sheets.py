"""Sheets as spreadsheets and shells hand them back."""

import csv
import datetime
import io
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*arguments, input=None):
    return CliRunner().invoke(main, ["experiment", *arguments], input, catch_exceptions=False)


def asked(*names):
    """An experiment on two items, and the bytes of its sheet of one question."""
    e = br.Experiment(names, br.Policy(br.Uniform(), br.Budget(9)), "e.db")
    return e, call("ask", "e.db", "--format", "csv").stdout_bytes


def told(rows, kind):
    if kind == "xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in rows:
            book.active.append(row)
        book.save("sheet.xlsx")
    else:
        with open("sheet.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return call("tell", "e.db", f"sheet.{kind}")


def winners(e):
    return [row[row["winner"]] for _, row in e.comparisons.iterrows()]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("plain", "other", "saved"), [("1.1", "1.10", 1.1), ("7", "007", 7), ("1-2", "01-02", "1-2")]
)
def test_an_answer_that_could_mean_either_item_is_refused(plain, other, saved, kind):
    e, sheet = asked(plain, other)
    assert {f"'{plain}", f"'{other}"} < set(sheet.decode().splitlines()[1].split(","))
    assert "Write left or right" in told([["id", "winner"], [1, saved]], kind).stderr
    told([["id", "winner"], [1, f"'{other}"]], kind)
    assert winners(e) == [other]


def test_a_name_that_no_spreadsheet_wrote_counts_as_typed():
    e, _ = asked("1.1", "1.10")
    e.ask()
    told([["id", "winner"], [1, "1.10"]], "csv")
    call("tell", "e.db", "-", input=json.dumps([{"id": 2, "winner": "1.1"}]))
    assert winners(e) == ["1.10", "1.1"]


SAVED_AS = [
    ("1-2", "2-Jan"),
    ("1-2", datetime.datetime(2027, 1, 2)),
    ("1.10", "01. Okt"),
    ("March 5", "03/05/27"),
    ("SEPT2", "2-Sep"),
    ("2024-03-01", "3/1/2024"),
    ("13:30", "01:30:00 PM"),
    ("1:30", datetime.time(1, 30)),
    ("-1", "'-1"),
    ("=A1", "'=A1"),
    ("50%", 0.5),
    ("$5", 5),
    ("1 1/2", 1.5),
    ("(5)", -5),
    ("1,000", 1000),
    ("123456789012", "1.23457E+11"),
    ("#N/A", "#N/A"),
    ("é", "├⌐"),
]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(("name", "saved"), SAVED_AS)
def test_a_sheet_comes_back_whatever_became_of_its_names(name, saved, kind):
    e, _ = asked(name, "other")
    header, (question,) = ["id", "left", "right", "winner"], e.open_questions
    sides = [saved if item == name else item for item in question[1:]]
    assert "this experiment" in told([header, [1, *sides[::-1], "left"]], kind).stderr
    told([header, [1, *sides, "left"]], kind)
    assert winners(e) == [question.left]


@pytest.mark.parametrize("names", [("1-2", "2-1"), ("1.5", "5.1"), ("t1", "t01"), ("101-1", "201-1"), (1, 2)])
def test_names_that_stay_apart_are_written_as_they_are_and_cannot_swap_sides(names):
    e, sheet = asked(*names)
    (_, left, right), header = e.open_questions[0], ["id", "left", "right", "winner"]
    assert sheet == f"id,left,right,winner\n1,{left},{right},\n".encode()
    assert "this experiment" in told([header, [1, right, left, "left"]], "csv").stderr
    told([header, [1, left, right, right]], "csv")
    assert winners(e) == [str(right)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_sheet_with_accents_is_marked_for_excel_and_read_after_powershell(encoding):
    e, sheet = asked("Émile", "名前")
    assert sheet.startswith(b"\xef\xbb\xbfid,")
    Path("sheet.csv").write_bytes(f"{sheet.decode().strip()}Émile\r\n".encode(encoding))
    call("tell", "e.db", "sheet.csv")
    answer = json.dumps([{"id": e.ask().id, "winner": "名前"}])
    call("tell", "e.db", "-", input=io.BytesIO(f"\ufeff{answer}".encode(encoding)))
    assert winners(e) == ["Émile", "名前"]


@pytest.mark.parametrize("column", ["winner", "probability", "tie"])
@pytest.mark.parametrize("cell", ["#N/A", "=Z9"])
def test_an_error_or_a_formula_with_no_value_is_no_answer_and_no_blank(column, cell):
    asked("a", "b")
    assert "row 2" in told([["id", column], [1, cell]], "xlsx").stderr


@pytest.mark.parametrize("cell", ["0.0", "NA", "FALSCH"])
def test_these_do_not_tick_a_tie(cell):
    asked("a", "b")
    assert "1 blank" in told([["id", "winner", "tie"], [1, "", cell]], "csv").stdout


@pytest.mark.parametrize(("name", "cell"), [("1.2.0", "1.2.4"), ("1.0.0", "3.4.1")])
def test_a_version_that_shares_some_figures_with_an_item_is_not_that_item(name, cell):
    e, _ = asked(name, "other")
    assert "is no answer" in told([["id", "winner"], [1, cell]], "csv").stderr
    assert winners(e) == []


def test_a_winner_that_names_a_third_item_is_not_taken_for_a_rewritten_date():
    e, _ = asked("2024-01-03", "other")
    e.add("2024-03-01")
    assert "is no answer" in told([["id", "winner"], [1, "2024-03-01"]], "csv").stderr
    assert winners(e) == []


@pytest.mark.parametrize("name", ["5-", "3 PM", "1:02.5", "100:30"])
def test_a_name_that_would_come_back_past_knowing_is_written_as_text(name):
    e, sheet = asked(name, "other")
    header, row = csv.reader(sheet.decode().splitlines())
    assert f"'{name}" in row
    told([header, [*row[:3], f"'{name}"]], "csv")
    assert winners(e) == [name]
