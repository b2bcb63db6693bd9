"""Nothing in a user's folder is replaced or deleted unless we wrote it."""

import functools
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

ROOT = Path(__file__).parents[1]
STUDY = 'replications = 5\nitems = 3\ncost = 0.5\nprior = {}\n[policies.p]\nkind = "paper"'
SIMULATE = "simulate study.toml --out out"
REPORT = f"{SIMULATE} --report"
PAPER = "paper --out out --only table1 --runs 5"


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY)
    Path("votes.csv").write_text("winner,loser\na,b\nb,c\nc,a\n")
    Path("out").mkdir()
    return Path("out")


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def assert_refused(command, *names):
    before, result = contents(Path("out")), run(command)
    assert result.exit_code == 1
    assert all(name in result.stderr for name in names)
    assert not result.stdout
    assert contents(Path("out")) == before


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (REPORT, "summary.md loss.png risk.pdf"),
        (SIMULATE, "runs.parquet parts"),
        (SIMULATE, "study.json"),
        (SIMULATE, ".lock"),
        (PAPER, "table1.csv report-table1.md"),
        ("paper --out out", "table2.csv risk_formula.csv report.md"),
    ],
)
def test_the_users_files_stop_a_command_before_any_work(out, command, names):
    for name in names.split():
        (out / name).write_text("mine")
    assert_refused(command, *names.split())


@pytest.mark.parametrize(
    ("command", "change", "name"),
    [
        (REPORT, "--replications 9", "summary.tex"),
        (SIMULATE, "--replications 9", "study.json"),
        (PAPER, "--seed 1", "table1.md"),
    ],
)
def test_our_file_is_replaced_until_the_user_edits_it(out, command, change, name):
    assert run(command).exit_code == 0
    before = contents(out)
    assert run(f"{command} {change}").exit_code == 0
    assert contents(out) != before
    (out / name).write_bytes((out / name).read_bytes() + b" ")
    assert_refused(command, name)


def test_a_report_from_python_leaves_a_file_or_link_of_the_users(out):
    (out / "summary.csv").write_text("mine")
    (out / "loss.png").symlink_to("nowhere")
    with pytest.raises(br.InputError, match=r"loss\.png, summary\.csv"):
        br.read_study("study.toml").run().write_report(out)
    assert sorted(os.listdir(out)) == ["loss.png", "summary.csv"]


def test_the_users_parts_are_neither_read_nor_deleted(out):
    run(SIMULATE)
    shutil.copy(out / "runs.parquet", out / "parts" / "backup.parquet")
    pd.DataFrame({"x": [1]}).to_parquet(out / "parts" / f"{'a' * 32}.parquet")
    (out / "parts" / "old.parquet.gz").write_text("mine")
    before = contents(out / "parts")
    assert run(f"{SIMULATE} --replications 9").exit_code == 0
    assert contents(out / "parts") == before


def forget(folder):
    """Leave the folder as release 0.1 would have."""
    for record in folder.glob(".*.bayesrank"):
        record.unlink()


@pytest.mark.parametrize("released", [False, True])
def test_a_table_of_runs_that_the_user_added_to_is_kept(out, released):
    run(SIMULATE)
    if released:
        forget(out)
    pd.read_parquet(out / "runs.parquet").assign(note="mine").to_parquet(out / "runs.parquet")
    result = run(f"{SIMULATE} --replications 9")
    assert "runs.parquet" in result.stderr
    assert "note" in pd.read_parquet(out / "runs.parquet")


@pytest.mark.filterwarnings("ignore:.*begun with other versions")
def test_a_released_study_resumes_under_its_ids(out):
    shutil.copytree(ROOT / "tests" / "data" / "study_format_1", out, dirs_exist_ok=True)
    policies = {"T2": br.paper_policy, "uniform": functools.partial(br.paper_policy, explore=1)}
    ids = list(json.loads((out / "study.json").read_text())["cells"])
    runs = br.Study(policies, items=3, cost=0.3, prior=br.Support(), replications=4).run(out)
    assert list(runs.table["cell_id"]) == [ids[0]] * 4 + [ids[1]] * 4


def test_a_released_report_is_known_by_making_it_again(out):
    run(REPORT)
    forget(out)
    br.read_study("study.toml").run(out, replications=7).write_report(out)
    assert pd.read_csv(out / "summary.csv")["runs"][0] == 7
    forget(out)
    (out / "summary.md").write_text("mine")
    assert "replace summary.md in" in run(f"{REPORT} --replications 9").stderr


def test_an_interruption_at_any_move_locks_nobody_out(out, monkeypatch):
    run(PAPER)
    replace, allowed, left = os.replace, 0, 0

    def interrupted(*paths):
        nonlocal left
        if (left := left - 1) < 0:
            raise KeyboardInterrupt
        replace(*paths)

    monkeypatch.setattr(os, "replace", interrupted)
    while (result := run(f"{PAPER} --seed {allowed + 1}")).exit_code:
        assert "Aborted" in result.stderr
        left = allowed = allowed + 1
    assert allowed > 4
    assert not list(out.glob("*drafts*"))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_fresh_clone_may_regenerate_the_papers_folder(out, line_end):
    from bayesrank.outputs import Outputs
    from bayesrank.paper.artefacts import ARTEFACTS

    shutil.copytree(ROOT / "paper_figures", out, dirs_exist_ok=True)
    for file in out.glob("*.csv"):
        file.write_bytes(line_end.join([*file.read_bytes().splitlines(), b""]))
    outputs = Outputs(out, "paper")
    declared = {"report.md", *(name for artefact in ARTEFACTS.values() for name in artefact.files)}
    assert set(outputs.recorded()) == declared
    assert outputs.foreign(declared) == []


def test_a_study_resumes_from_later_files_that_were_copied_in(out):
    run(REPORT)
    run("simulate study.toml --out cluster --report --replications 9")
    shutil.copytree("cluster", out, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    assert run(f"{REPORT} --replications 7").exit_code == 0
    assert len(br.load_runs(out).table) == 9


def test_a_file_that_is_named_is_replaced_and_nothing_is_left_beside_it(out):
    (out / "a.svg").write_text("an earlier plot")
    assert run("fit votes.csv --plot out/a.svg").exit_code == 0
    assert "<svg" in (out / "a.svg").read_text()
    assert os.listdir(out) == ["a.svg"]
