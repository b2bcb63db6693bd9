import contextlib
import sys
import tracemalloc

import psutil
import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

# Starts a sleeper that inherits the pipes, and notes its number.
CHILD = """import subprocess, sys, time
sleeper = subprocess.Popen([sys.executable, '-Sc', 'import time; time.sleep(300)'], start_new_session=True)
print(sleeper.pid, file=open('pid', 'w'), flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sleeper(tmp_path):
    def process():
        return psutil.Process(int((tmp_path / "pid").read_text()))

    yield process
    with contextlib.suppress(psutil.NoSuchProcess):
        process().kill()


def run(code, *options, names=("é", "b")):
    e = br.Experiment(names, br.Policy(br.Uniform(), br.Budget(1)), "e.db")
    words = ["experiment", "run", "e.db", "--retries", "0", *options, "--", sys.executable, "-Sc", code]
    said = CliRunner().invoke(main, words, catch_exceptions=False).stderr
    return [row[row["winner"]] for _, row in e.comparisons.iterrows()], said


@pytest.mark.parametrize(
    "code", [CHILD, f"import subprocess, sys, time; subprocess.run([sys.executable, '-Sc', {CHILD!r}])\n"]
)
def test_a_timeout_ends_children_and_orphans(code, sleeper):
    assert "took over" in run(code + "time.sleep(300)", "--timeout", "3")[1]
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.wait_procs([sleeper()], 2)
        assert sleeper().status() == psutil.STATUS_ZOMBIE


def test_an_answer_is_kept_while_a_child_holds_the_pipe(sleeper):
    assert run(CHILD + "print('b')", "--timeout", "20")[0] == ["b"]
    assert sleeper().status() != psutil.STATUS_ZOMBIE  # it may be a server for later calls


def test_a_child_may_pass_the_answer_on_after_the_program_has_ended():
    late = "import time; time.sleep(1.5); print('b')"
    assert run(f"import subprocess, sys; subprocess.Popen([sys.executable, '-Sc', {late!r}])")[0] == ["b"]


def test_only_the_end_of_a_flood_of_output_is_kept():
    run("print('b')")  # imports and compiles
    br.Experiment.open("e.db").path.unlink()
    flood = "import sys\nfor _ in range(100): print('x' * 10**6); print('x' * 10**6, file=sys.stderr)\n"
    tracemalloc.start()
    try:
        assert run(flood + "print('b')")[0] == ["b"]
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_output_is_utf_8_whatever_the_locale(monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "cp1252")
    assert run(r"import os; os.write(1, b'\xef\xbb\xbf\xc3\xa9\r\n')")[0] == ["é"]


@pytest.mark.parametrize("file", ["judge.bat", "JUDGE.CMD", "cmd.exe"])
def test_no_name_that_a_shell_would_act_on_reaches_a_batch_file(monkeypatch, file):
    from bayesrank.experiment.program import Program

    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda name: f"C:\\tools\\{file}")
        patch.setattr("sys.platform", "win32")
        program = Program(["judge"], 5, False)
    program.require_safe(["essay 1.txt", "é"])
    for name in ("a&b", "%PATH%", 'a"b', "a\nb"):
        with pytest.raises(br.InputError, match="in a shell"):
            program(name, "b")
