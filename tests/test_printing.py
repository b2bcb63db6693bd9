import csv
import io
import json
import sys

import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

NAMES = ["a", "\x1b[31ma", "a\x1b]0;title\x07\x9b"]
COMMANDS = [
    "fit votes.json",
    "posterior votes.json",
    "experiment ask e.db --open",
    "experiment status e.db",
    "experiment export e.db",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = [(one, two) for one in NAMES for two in NAMES if one != two]
    (tmp_path / "votes.json").write_text(json.dumps(pairs))
    br.Experiment(NAMES, br.Policy(br.RoundRobin(), br.Budget(9)), "e.db", comparisons=pairs).ask_batch(3)


def cells(text):
    return {cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_pipe_gets_names_whole_and_a_terminal_gets_no_control_codes(command, monkeypatch):
    words = [*command.split(), "--format", "csv"]
    assert set(NAMES) <= cells(CliRunner().invoke(main, words).stdout)
    terminal = io.TextIOWrapper(io.BytesIO(), "utf-8")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    main(words, standalone_mode=False)
    screen = terminal.buffer.getvalue().decode()
    assert r"\x1b[31ma" in cells(screen) and screen.replace("\n", "").isprintable()


def test_a_carriage_return_in_a_name_starts_no_row(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps([["a\rb", "a"], ["a", "a\rb"]]))
    assert "a\rb" in cells(CliRunner().invoke(main, ["fit", "r.json", "--format", "csv"]).stdout)


@pytest.mark.parametrize(
    "text",
    [
        r'[["a\ud800", "b"], ["b", "a\udc00"]]',
        r'[{"winner": "a", "loser": "b", "judge": "\ud800"}]',
        r'[{"winner": "a", "loser": ["\ud800"]}, {"winner": "a", "loser": "\ud800"}]',
        r'{"": ["\ud800", "b"], "\ud800": [0, 1], "b": [1, 0]}',
    ],
)
def test_half_a_character_is_a_clear_error(tmp_path, text):
    (tmp_path / "half.json").write_text(text)
    result = CliRunner().invoke(main, ["fit", "half.json"], catch_exceptions=False)
    assert "record" in result.stderr and "surrogate" in result.stderr


def test_half_a_character_does_no_harm_in_a_column_that_is_not_read(tmp_path):
    (tmp_path / "half.json").write_text(r'[{"winner": "a", "loser": "b", "prompt": "\ud83d", "\ud83d": 1}]')
    assert br.read_comparisons(tmp_path / "half.json").items == ["a", "b"]
