import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import bayesrank as br

POLICY = br.paper_policy(br.Support(gap=0), budget=10**6)
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and kill -9")


def sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def work(path, receipts):
    e = br.Experiment.open(path)
    with open(receipts, "ab", buffering=0) as file:
        while True:
            q = e.ask()
            e.tell(q.id, min(q.left, q.right))
            file.write(b"%d\n" % q.id)


@forks
def test_acknowledged_answers_of_eight_processes_survive_kill_9(tmp_path):
    path, receipts, dice = tmp_path / "e", tmp_path / "receipts", random.Random(0)
    e = br.Experiment(range(5), POLICY, path)
    e.ask_batch(20)
    receipts.touch()

    def started():
        (process := multiprocessing.get_context("fork").Process(target=work, args=(path, receipts))).start()
        return process

    workers = [started() for _ in range(8)]
    try:
        for kill in range(24):
            while len(receipts.read_bytes().split()) < 15 * kill:
                assert all(worker.is_alive() for worker in workers)
                time.sleep(0.01)
            time.sleep(dice.random() / 50)
            workers[kill % 8].kill()
            workers[kill % 8].join()
            assert workers[kill % 8].exitcode == -signal.SIGKILL
            workers[kill % 8] = started()
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    log, acknowledged = br.Experiment.open(path).log, list(map(int, receipts.read_bytes().split()))
    answered, asked = (log["question"][log["kind"] == kind] for kind in ("answer", "ask"))
    assert len(set(acknowledged)) == len(acknowledged) and set(acknowledged) <= set(answered)
    assert answered.is_unique and asked.is_unique and e.spent == len(answered)


@forks
def test_a_killed_run_resumes_as_if_nothing_had_happened(tmp_path):
    policy = br.paper_policy(br.Support(gap=0), budget=20)
    whole, e = br.Experiment(range(4), policy), br.Experiment(range(4), policy, tmp_path / "e")
    whole.run(max)

    def judge(left, right):
        return os.kill(os.getpid(), signal.SIGKILL) if e.spent == 7 else max(left, right)

    (process := multiprocessing.get_context("fork").Process(target=e.run, args=(judge,))).start()
    process.join()
    assert (e.spent, len(e.open_questions)) == (7, 1)
    e.run(max)
    assert e.comparisons.equals(whole.comparisons)


def test_a_writer_waits_for_another_process(tmp_path):
    e = br.Experiment(range(3), POLICY, tmp_path / "e")
    q = e.ask()
    code = "import sqlite3, sys, time; database = sqlite3.connect(sys.argv[1])"
    code += "; database.execute('BEGIN IMMEDIATE'); print(); time.sleep(1)"
    with subprocess.Popen([sys.executable, "-uc", code, e.path], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert e.tell(q, "left")


def test_a_full_disk_is_a_clear_error_and_the_answer_can_be_told_later(tmp_path, monkeypatch):
    e = br.Experiment(range(3), POLICY, tmp_path / "e")
    questions = e.ask_batch(300)
    with monkeypatch.context() as patch, pytest.raises(br.BayesrankError, match="disk is full"):
        patch.setattr("bayesrank.experiment.log._SETTINGS", ["max_page_count = 1"])
        e.tell_batch((q, "left") for q in questions)
    assert e.spent == br.Experiment.open(e.path).spent == 0
    assert e.tell_batch((q, "left") for q in questions) == 300


def test_a_file_that_cannot_grow_keeps_every_acknowledged_answer(tmp_path):
    resource = pytest.importorskip("resource")
    e = br.Experiment(range(3), POLICY, tmp_path / "e")
    questions, limits = e.ask_batch(300), resource.getrlimit(resource.RLIMIT_FSIZE)

    def tell_all():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        with pytest.raises(br.BayesrankError, match="disk space"):
            br.Experiment(range(3), POLICY, tmp_path / "new")
        resource.setrlimit(resource.RLIMIT_FSIZE, (e.path.stat().st_size + 5000, limits[1]))
        with pytest.raises(br.BayesrankError, match="disk space"):
            for question in questions:
                acknowledged.value += e.tell(question, "left")

    acknowledged = multiprocessing.Value("i")
    (process := multiprocessing.get_context("fork").Process(target=tell_all)).start()
    process.join()
    assert process.exitcode == 0 and not (tmp_path / "new").exists()
    assert 0 < acknowledged.value == e.spent == 300 - len(e.open_questions)


def test_refusals_leave_the_file_as_it_was(tmp_path):
    path = tmp_path / "e?#%.db"
    with br.Experiment(["a", "b"], POLICY, path) as e:
        e.ask()
    before = path.read_bytes()
    for message, act in {
        "already exists": lambda: br.Experiment(["a", "b"], POLICY, path),
        "no question 2": lambda: e.tell(2, "a"),
        "no answer to question 1": lambda: e.tell(1, "c"),
        "no item 'c'": lambda: e.retire("c"),
        "already has 'a'": lambda: e.add("a"),
        "at least 2": lambda: e.retire("a"),
        "no judge": lambda: e.leave_out("x"),
        "no answer to undo": e.undo,
        "another policy": lambda: br.Experiment.open(path, br.bayes_policy(budget=5)),
        "duplicate": lambda: br.Experiment(["a", "a "], POLICY, tmp_path / "new"),
        "no file": lambda: br.Experiment.open(tmp_path / "new"),
    }.items():
        with pytest.raises(br.InputError, match=message):
            act()
    e.close()
    assert path.read_bytes() == before and os.listdir(tmp_path) == [path.name]


def test_other_files_and_newer_formats_are_refused_untouched(tmp_path):
    (tmp_path / "text").write_text("left,right,winner\n" * 50)
    (tmp_path / "empty").touch()
    sql(tmp_path / "other", "CREATE TABLE log (x)")
    br.Experiment(["a", "b"], POLICY, tmp_path / "newer").close()
    sql(tmp_path / "newer", "PRAGMA user_version = 3")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(br.InputError, match="Upgrade" if path.name == "newer" else "not an experiment"):
            br.Experiment.open(path)
        assert path.read_bytes() == before


@forks
def test_an_answer_to_a_deleted_file_is_not_acknowledged(tmp_path):
    e = br.Experiment(["a", "b"], POLICY, tmp_path / "e")
    q = e.ask()
    e.path.unlink()
    with pytest.raises(br.BayesrankError, match="moved or deleted"):
        e.tell(q, "a")


def test_a_rule_of_ones_own_must_be_passed_in_again(tmp_path):
    policy = br.Policy(lambda state: (0, 1), br.Budget(3))
    br.Experiment(["a", "b", "c"], policy, tmp_path / "e").set_budget(5)
    with pytest.raises(br.InputError, match="Pass the policy in again"):
        br.Experiment.open(tmp_path / "e")
    assert len(br.Experiment.open(tmp_path / "e", policy).ask_batch(9)) == 5


def test_a_file_of_version_1_opens(tmp_path):
    sql(tmp_path / "e", Path(__file__).with_name("version_1.sql").read_text())
    e = br.Experiment.open(tmp_path / "e")
    assert (e.items, e.spent) == (["ash", "birch", "cedar", "elm"], 4)
    assert e.policy == br.bayes_policy(confidence=0.9, tolerance=0.5, budget=30)
    assert e.comparisons["winner"].tolist() == ["left", "left", "tie", "left", "right"]
    assert e.tell(7, "right") and e.ask().id == 8
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(tmp_path / "e", "DELETE FROM log")
