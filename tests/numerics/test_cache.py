import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesrank

DRAW = "import bayesrank as br; print(br.Normal().sample(2, 1)[0, 0])"
DOUBLING = "from bayesrank.numerics.jit import kernel\n@kernel\ndef double(x):\n    return x + x\n"


@pytest.fixture
def run(tmp_path):
    """What a script prints in a new process, and whether that compiled."""
    shutil.copytree(Path(bayesrank.__file__).parent, tmp_path / "bayesrank")
    (tmp_path / "bayesrank" / "doubling.py").write_text(DOUBLING)

    def run(script, cache=tmp_path / "cache"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "-c", f"from bayesrank.doubling import double\n{script}"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), "Compiling" in done.stderr

    return run


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_cache_serves_other_processes_until_a_kernel_in_another_file_changes(run, tmp_path):
    first, compiled = run(DRAW)
    assert compiled
    assert run(DRAW) == (first, False)
    callee = tmp_path / "bayesrank" / "numerics" / "streams.py"
    callee.write_text(callee.read_text().replace("return radius *", "return -radius *"))
    assert run(DRAW) == (str(-float(first)), True)
    assert run(DRAW, cache=callee / "nothing can be written under a file") == (str(-float(first)), True)


def test_the_users_own_jitclass_compiles_and_brings_no_notice(run):
    run("double(1)")
    script = """
import numba
double(1)
@numba.experimental.jitclass([("n", numba.int64)])
class Box:
    def __init__(self, n):
        self.n = n
print(Box(3).n)
"""
    assert run(script) == ("3", False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b".text", b".tixt"),  # still unpickles
    ],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_file_costs_one_recompile(run, tmp_path, damage):
    run("double(1)")
    for file in files_in(tmp_path / "cache"):
        file.write_bytes(damage(file.read_bytes()))
    assert [run("print(double(2))") for _ in range(2)] == [("4", True), ("4", False)]


def test_a_full_disk_costs_a_recompile_and_leaves_no_litter(run, tmp_path):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert run(f"{full}; print(double(2))") == ("4", True)
    assert files_in(tmp_path / "cache") == []


def test_processes_that_compile_at_once_keep_each_their_own_code(run):
    overtaken = """
import os, subprocess, sys
def after_another_process(*paths):
    os.replace = replace
    subprocess.run([sys.executable, "-c", "from bayesrank.doubling import double; double(0.5)"], check=True)
    replace(*paths)
replace, os.replace = os.replace, after_another_process
double(1)
assert os.replace is replace
"""
    run(overtaken)
    assert run("print(double(1), double(0.25))") == ("2 0.5", False)


def test_only_idle_files_of_other_versions_are_removed(run, tmp_path):
    run("double(1)")
    root, released = tmp_path / "cache" / "bayesrank", f"core_{'0' * 40}"
    current = files_in(root)
    old = [root / ("a" * 16) / f"{'1' * 32}.kernel", root / ("b" * 16) / released / "links.cdf-9.py311.nbi"]
    theirs = [root / ("c" * 16) / "notes.txt", root / "mine" / old[0].name, tmp_path / "far" / old[0].name]
    in_use = root / ("d" * 16) / old[0].name
    for file in (*old, *theirs, in_use):
        file.parent.mkdir(parents=True)
        file.write_text("x")
    (root / ("b" * 16) / f"never_used_{'0' * 40}").mkdir()
    (root / ("e" * 16)).symlink_to(tmp_path / "far")
    for path in {*root.rglob("*"), theirs[-1]} - {in_use}:
        os.utime(path, (1e9, 1e9))
    run("double(0.5)")
    assert not any((root / (letter * 16)).exists() for letter in "ab")
    assert all(file.exists() for file in (*current, *theirs, in_use))
