import json
import os
import select
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

NAMES = ["-rf", "=1+1", "$(touch hacked)", "NA", "007", 'a,"b"; c', "名前"]


def call(*arguments, input=None, fails=False):
    result = CliRunner().invoke(main, ["experiment", *arguments], input, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.stderr if fails else result.stdout


@pytest.fixture(autouse=True)
def started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("items.txt").write_text("\n".join(NAMES), "utf-8")
    call("start", "e.db", "--items", "items.txt", "--budget", "12")


def test_sheets_go_out_and_come_back_and_the_export_keeps_the_names():
    header, *rows = call("ask", "e.db", "-n", "8", "--format", "csv").splitlines()
    answers = ["Left", "RIGHT", "tie", "0.25", "left", "right", "left", ""]
    sheet = "\r\n".join(["Round one", "", header, *map(str.__add__, rows, answers)])
    assert "line 7" in call("tell", "e.db", "-", input=sheet.replace("0.25", "1"), fails=True)
    assert call("tell", "e.db", "-", "--judge", "x", input=sheet) == "Kept 7 new answers; 1 blank.\n"
    assert "7 repeated" in call("tell", "e.db", "-", input=sheet)
    asked = json.loads(call("ask", "e.db", "-n", "9", "--format", "json"))
    for question in asked["questions"]:
        question["winner"] = question["left"]
    assert "4 new" in call("tell", "e.db", "-", input=json.dumps(asked))
    call("tell", "e.db", "8", "right")
    status = json.loads(call("status", "e.db", "--format", "json"))
    assert (status["reason"], status["spent"], len(status["items"])) == ("budget", 12, 7)
    for kind in ("csv", "json"):
        Path(f"out.{kind}").write_text(call("export", "e.db", "--format", kind), "utf-8")
        read = br.read_comparisons(f"out.{kind}")
        assert (sorted(read.items), read.weight.sum()) == (sorted(NAMES), 12)
    assert "question 8" in call("undo", "e.db")
    assert "goes on" in call(
        "change", "e.db", "--add", "new", "--retire", "NA", "--budget", "20", "--only-budget"
    )
    assert "undo" in call("export", "e.db", "--log")


def test_a_sheet_of_another_experiment_is_refused():
    call("ask", "e.db")
    assert "this experiment" in call(
        "tell", "e.db", "-", input="id,left,right,winner\n1,x,y,left", fails=True
    )


@pytest.mark.parametrize(
    ("name", "text"), [("i.csv", "My list\n\nID;Name\n1;a\n\n2;b, c\n"), ("i.json", '["a", "b, c"]')]
)
def test_items_come_from_tables_and_lists(name, text):
    Path(name).write_text(text)
    call("start", "new.db", "--items", name, "--budget", "5", "--policy", "paper")
    assert br.Experiment.open("new.db").items == ["a", "b, c"]


def test_a_list_that_may_have_a_header_is_refused():
    Path("list.txt").write_text("Item\na\nb\n")
    assert "header" in call("start", "new.db", "--items", "list.txt", "--budget", "5", fails=True)


def test_a_winner_is_known_whatever_the_coding_of_its_accents():
    e = br.Experiment(["\xc9mile", "b"], br.bayes_policy(budget=5), "new.db")
    side = "left" if e.ask().right == "b" else "right"
    call("tell", "new.db", "1", "e\u0301mile")
    assert e.comparisons["winner"].tolist() == [side]


def test_run_passes_names_as_they_are_and_through_no_shell():
    failing = [sys.executable, "-Sc", "raise SystemExit('no credit')"]
    assert "no credit" in call("run", "e.db", "--retries", "0", "--", *failing, fails=True)
    call(
        "run",
        "e.db",
        "--concurrency",
        "3",
        "--",
        sys.executable,
        "-Sc",
        "import sys; print(max(sys.argv[1:]))",
    )
    rows = br.Experiment.open("e.db").comparisons
    assert set(rows["left"]) | set(rows["right"]) == set(NAMES) and len(rows) == 12
    assert ((rows["left"] > rows["right"]) == (rows["winner"] == "left")).all()
    assert not Path("hacked").exists()


def test_a_person_judges_through_a_terminal():
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "bayesrank", "experiment", "judge", "e.db", "--judge", "x"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    screen = b""
    try:
        for shown, keys in enumerate([b"u", b"l", b"\x1bOR?r", b"u", b"t", b"s", b"\x1b[C", b"q"], 1):
            while screen.count(b"[q]uit:") < shown:
                assert select.select([ours], [], [], 180)[0], screen
                screen += os.read(ours, 4096)
            os.write(ours, keys)
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    e = br.Experiment.open("e.db")
    assert e.comparisons[["winner", "judge"]].to_numpy().tolist() == [
        ["left", "x"],
        ["tie", "x"],
        ["right", "x"],
    ]
    assert screen.count(b"Question 2 ") == 2
    assert e.ask().id == 5  # the one on the screen at the end
