"""Experiments that are copied, moved, restored or cut short, after a crash or while in use."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main
from bayesrank.experiment import questions

resource = pytest.importorskip("resource")
POLICY = br.Policy(br.Uniform(), br.Budget(10**6))


def started(path, answers=0, items="abc", questions=400):
    e = br.Experiment(list(items), POLICY, path)
    e.ask_batch(questions)
    tell(e, 0, answers)
    return e


def tell(e, done, total):
    e.tell_batch((number + 1, "left") for number in range(done, total))


def answers_in(path):
    e = br.Experiment.open(path)
    assert len(e.comparisons) == e.spent
    return e.spent


def in_child(work):
    (process := multiprocessing.get_context("fork").Process(target=work)).start()
    process.join()
    return process.exitcode


def limit_files_to(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def crash_in_commit(path):
    """Killed with some pages written, as the file is about to grow."""

    def work():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        limit_files_to(path.stat().st_size)
        tell(br.Experiment.open(path), 100, 400)

    assert in_child(work) == -signal.SIGXFSZ and Path(f"{path}-journal").exists()


# Answers the next open questions as release 0.1.0 does, in WAL mode, and then waits to be killed.
OLD_RELEASE = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("PRAGMA journal_mode = WAL").fetchall()
for count in sys.stdin:
    for _ in range(int(count)):
        database.execute('''INSERT INTO log
            SELECT NULL, 'answer', time + 1, question, left_item, right_item, 1, 1, '', 0, '' FROM log
            WHERE question = (SELECT count(*) + 1 FROM log WHERE kind = 'answer')''')
    print(flush=True)
"""


@contextlib.contextmanager
def old_release(path):
    command = [sys.executable, "-Sc", OLD_RELEASE, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:

        def answer(count):
            process.stdin.write(b"%d\n" % count)
            assert process.stdout.readline()

        try:
            yield answer
        finally:
            process.kill()


def crash_with_wal(path):
    with old_release(path) as answer:
        answer(35)


CRASHES = pytest.mark.parametrize(
    ("crash", "suffix", "kept"), [(crash_in_commit, "-journal", 5), (crash_with_wal, "-wal", 40)]
)


def test_the_file_alone_holds_every_answer_at_all_times(tmp_path):
    e = started(tmp_path / "e", 5)
    assert os.listdir(tmp_path) == ["e"]
    assert answers_in(shutil.copy(e.path, tmp_path / "copy")) == 5
    command = [sys.executable, "-m", "bayesrank", "experiment", "tell", e.path, "6", "left"]
    subprocess.run(command, check=True)
    tell(e, 6, 9)
    e.path.rename(tmp_path / "moved")
    with pytest.raises(br.BayesrankError, match="moved or deleted"):
        tell(e, 9, 10)
    assert answers_in(tmp_path / "moved") == 9


def test_reading_the_file_during_a_transaction_lets_no_other_writer_in(tmp_path):
    e = started(tmp_path / "e")
    code = "import sys, time, bayesrank as br; e = br.Experiment.open(sys.argv[1]); print(flush=True)"
    code += "; input(); time.sleep = lambda _: print(flush=True); e.tell(2, 'left')"
    with subprocess.Popen([sys.executable, "-c", code, e.path], stdin=-1, stdout=-1, bufsize=0) as other:
        assert other.stdout.readline()

        def work(store):
            questions.tell(store, 1, "left", "")
            (copying := threading.Thread(target=e.path.read_bytes)).start()
            copying.join()
            other.stdin.write(b"\n")
            assert other.stdout.readline()  # it is waiting

        e._store.write(work)
        other.communicate()
    assert answers_in(e.path) == 2


def test_a_rule_may_open_the_file_that_it_is_asked_for(tmp_path):
    def rule(state):
        return 0, 1 + br.Experiment.open(tmp_path / "e", policy).spent

    policy = br.Policy(rule, br.Budget(2))
    e = br.Experiment(range(3), policy, tmp_path / "e")
    e.tell(e.ask(), "left")
    assert 2 in e.ask()[1:]


@pytest.mark.parametrize("other", [False, True])
def test_a_file_that_is_overwritten_while_in_use_is_not_written_to(tmp_path, other):
    e = started(tmp_path / "e", 5)
    backup = (started(tmp_path / "other", 20, "xyz") if other else e).path.read_bytes()
    tell(e, 5, 9)
    e.path.write_bytes(backup)
    with pytest.raises(br.BayesrankError, match="replaced"):
        tell(e, 9, 10)
    assert e.path.read_bytes() == backup


@CRASHES
def test_a_crash_loses_nothing_and_leaves_one_file(tmp_path, crash, suffix, kept):
    crash(path := started(tmp_path / "e", 5).path)
    (tmp_path / "link").symlink_to(path)
    assert answers_in(tmp_path / "link") == kept
    assert sorted(os.listdir(tmp_path)) == ["e", "link"] and path.read_bytes()[18] == 1


@CRASHES
@pytest.mark.parametrize("successor", ["new", "other", "other in WAL mode"])
def test_what_a_moved_file_left_behind_is_neither_used_nor_deleted(tmp_path, crash, suffix, kept, successor):
    other = started(tmp_path / "other", 0, "xyz")
    for number in range(7):
        tell(other, number, number + 1)
    if "WAL" in successor:
        with contextlib.closing(sqlite3.connect(other.path)) as database:
            database.execute("PRAGMA journal_mode = WAL")
    crash(path := started(tmp_path / "e", 5).path)
    path.rename(tmp_path / "moved")
    with pytest.warns(br.BayesrankWarning, match="left by another file"):
        e = started(path, 7, "xyz") if successor == "new" else br.Experiment.open(other.path.rename(path))
    assert (e.items, answers_in(path)) == (list("xyz"), 7)
    if suffix == "-journal":
        with pytest.raises(br.BayesrankError, match=r"damaged.*-journal"):
            br.Experiment.open(tmp_path / "moved")
    (aside,) = tmp_path.glob(f"e{suffix}.*")
    aside.rename(tmp_path / f"moved{suffix}")
    assert answers_in(tmp_path / "moved") == kept


@CRASHES
@pytest.mark.parametrize("backed_up", [2, 5, 6, 90])
@pytest.mark.filterwarnings("ignore:.*left by another file")
def test_a_copy_from_any_time_can_be_restored_after_a_crash(tmp_path, crash, suffix, kept, backed_up):
    e = started(tmp_path / "e", 2)
    early = e.path.read_bytes()
    tell(e, 2, 5)
    copy = br.Experiment.open(shutil.copy(e.path, tmp_path / "copy"))
    tell(copy, 5, backed_up)
    crash(e.path)
    e.path.write_bytes(early if backed_up == 2 else copy.path.read_bytes())
    assert answers_in(e.path) in (backed_up, max(backed_up, kept))


@pytest.mark.parametrize("change", [lambda e: tell(e, 5, 6), lambda e: e.retire("c")])
def test_a_commit_torn_between_any_two_pages_is_never_misread(tmp_path, change):
    def contents(path):
        e = br.Experiment.open(path)
        return e.items, e.spent, e.open_questions, len(e.log), e.tell(6, "left"), e.spent

    e, torn = started(tmp_path / "e", 5), tmp_path / "torn"
    before = e.path.read_bytes()
    change(e)
    after, whole = e.path.read_bytes(), [contents(e.path)]
    for cut in range(0, len(after), 4096):
        torn.write_bytes(after[:cut] + before[cut:])
        if not cut:
            whole.append(contents(torn))
            continue
        try:
            assert contents(torn) in whole
        except br.BayesrankError as error:
            assert "damaged" in str(error)


def test_a_file_cut_short_at_any_length_is_called_damaged(tmp_path):
    whole = started(tmp_path / "e", 50).path.read_bytes()
    for size in [*range(130), *range(0, len(whole), 512), *range(len(whole) - 200, len(whole))]:
        (tmp_path / "e").write_bytes(whole[:size])
        with pytest.raises(br.BayesrankError, match="damaged"):
            br.Experiment.open(tmp_path / "e")


@pytest.mark.parametrize("size", [0, 5000, 8192])
def test_the_wal_of_a_damaged_file_is_kept(tmp_path, size):
    crash_with_wal(path := started(tmp_path / "e", 5).path)
    os.truncate(path, size)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(br.BayesrankError, match="damaged"):
        br.Experiment.open(path)
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_a_file_is_shared_with_the_old_release_and_converted_once_that_has_gone(tmp_path):
    e = started(tmp_path / "e")
    with old_release(e.path) as answer:
        answer(3)
        tell(e, 3, 5)
        answer(2)
        assert e.spent == 7
    assert e.spent == 7 and os.listdir(tmp_path) == ["e"]


@pytest.mark.parametrize("disk", ["read-only", "full"])
@pytest.mark.parametrize("state", ["closed", "journal", "WAL mode", "wal", "wal and shm"])
def test_status_and_export_need_not_write(disk, state):
    def look(path):
        for command in ("status", "export"):
            result = CliRunner().invoke(main, ["experiment", command, str(path), "--format", "csv"])
            assert result.exit_code == 0, result.output
        return len(result.stdout.splitlines()) - 1

    def work():
        if disk == "full":
            limit_files_to(0)
        elif not os.getuid():
            os.setuid(65534)
        assert look(path) == kept
        with pytest.raises(br.BayesrankError, match="cannot be written"):
            br.Experiment.open(path).tell(99, "left")

    with tempfile.TemporaryDirectory() as folder:  # which another user can reach
        path, kept = started(Path(folder, "e"), 5).path, 40 if "wal" in state else 5
        look(path)  # imports and compiles
        before = path.read_bytes()
        if state == "journal":
            crash_in_commit(path)
            path.write_bytes(before)
        elif state == "WAL mode":
            with contextlib.closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA journal_mode = WAL")
        elif state != "closed":
            crash_with_wal(path)
        if state == "wal":
            Path(f"{path}-shm").unlink()
        for file in [*Path(folder).iterdir(), Path(folder)] if disk == "read-only" else []:
            file.chmod(0o555)
        assert in_child(work) == 0
        for file in [*Path(folder).iterdir(), Path(folder)]:
            file.chmod(0o755)
        assert answers_in(path) == kept


@pytest.mark.parametrize("wal", [False, True])
def test_a_file_of_version_1_is_read_as_it_is_and_migrates_when_written(wal):
    def files():
        return {file.name: file.read_bytes() for file in path.parent.iterdir()}

    def look():
        results = [CliRunner().invoke(main, ["experiment", one, str(path)]) for one in ("status", "export")]
        assert not any(result.exit_code for result in results)
        return [result.stdout for result in results]

    def look_read_only():
        if not os.getuid():
            os.setuid(65534)
        assert look() == expected

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        with contextlib.closing(sqlite3.connect(Path(other, "e"), isolation_level=None)) as database:
            database.executescript(Path(__file__).with_name("version_1.sql").read_text())
            database.execute(f"PRAGMA journal_mode = {'WAL' if wal else 'DELETE'}")
            database.execute(
                "INSERT INTO log SELECT NULL, 'answer', time + 1, 7, left_item, right_item, 1, 1, 'old', "
                "0, '' FROM log WHERE question = 7 AND kind = 'ask'"
            )
            shutil.copytree(other, folder, dirs_exist_ok=True)
        path = Path(other, "e")
        expected, path = look(), Path(folder, "e")
        before = files()
        assert ("e-wal" in before) == wal and ",old" in expected[1]
        for file in [*path.parent.iterdir(), path.parent]:
            file.chmod(0o555)
        assert in_child(look_read_only) == 0 and files() == before
        for file in [*path.parent.iterdir(), path.parent]:
            file.chmod(0o755)
        e = br.Experiment.open(path)
        with pytest.raises(br.InputError):
            e.change(repeats=False, retire=["nobody"])
        assert look() == expected and path.read_bytes()[63] == 1
        e.change(contexts=["x"], repeats=False)
        assert path.read_bytes()[63] == 2 and os.listdir(folder) == ["e"]
        q = br.Experiment.open(path).ask("old")
        assert q.context == "x" and set(q.items) != set(e.question(7).items) and e.spent == 5
