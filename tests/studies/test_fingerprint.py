"""Which edits to a user's code set stored runs aside."""

import importlib
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesrank as br

LAB = {
    "lab/__init__.py": "",
    "lab/numbers.py": "LIMIT = 5\nUNUSED = 1",
    "lab/settings.py": "from lab import numbers\ndef limit():\n    return numbers.LIMIT",
    "lab/relative.py": "def limit():\n    from .numbers import LIMIT\n    return LIMIT",
    "lab/space/inner.py": "from lab.numbers import LIMIT",
    "lab/lazy.py": "import lab.numbers\ndef __getattr__(name):\n    return getattr(lab.numbers, name)",
    "sched.py": "from lab.numbers import LIMIT",  # hides a module of the standard library
    "alone.py": "import os\nLIMIT = int(os.environ.get('LAB_LIMIT', 5))",
}
STOP = "\ndef stop(state):\n    return state.comparisons >= limit()"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a study of a rule as a new process would, with the files of ``LAB`` on the path."""
    home = tmp_path / "my-site-packages-notes"
    for name, text in LAB.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "sched", raising=False)

    def run(source, edit=("", ""), **options):
        (home / "lab" / "numbers.py").write_text(LAB["lab/numbers.py"].replace(*edit))
        (home / "rules.py").write_text(source + STOP)
        importlib.invalidate_caches()
        try:
            policy = br.Policy(br.Uniform(), runpy.run_path(str(home / "rules.py"))["stop"], br.Support())
            runs = br.Study({"own": policy}, items=3, replications=2).run(tmp_path / "out", **options)
            return set(runs.table["comparisons"])
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "sched", "alone")]:
                del sys.modules[name]

    run.home = home
    return run


ROUTES = {
    "dotted": "import lab.settings\nlimit = lambda: lab.settings.limit()",
    "namespace package": "import lab.space.inner\nlimit = lambda: lab.space.inner.LIMIT",
    "submodule inside": "def limit():\n    from lab import numbers\n    return numbers.LIMIT",
    "import's import": "def limit():\n    import lab.settings\n    return lab.settings.limit()",
    "relative": "from lab.relative import limit",
    "closure": "import lab.numbers\nlimit = (lambda module: lambda: module.LIMIT)(lab.numbers)",
    "default": "import lab.numbers\nlimit = lambda module=lab.numbers: module.LIMIT",
    "argument": "from lab import numbers\nread = lambda m: m.LIMIT\nlimit = lambda: read(numbers)",
    "container": "import lab.numbers\nALL = {'a': lab.numbers}\nlimit = lambda: ALL['a'].LIMIT",
    "object": "import lab.numbers\nclass A:\n    m = lab.numbers\nlimit = lambda: A().m.LIMIT",
    "getattr": "from lab import numbers\nlimit = lambda: getattr(numbers, 'limit'.upper())",
    "import_module": "import importlib\nlimit = lambda: importlib.import_module('lab.numbers').LIMIT",
    "lazy module": "from lab import lazy\nlimit = lambda: lazy.LIMIT",
    "standard name": "import sched\nlimit = lambda: sched.LIMIT",
    "function's attribute": "import lab.numbers\nlimit = lambda: limit.n\nlimit.n = lab.numbers.LIMIT",
    "dict's method": "from lab.numbers import LIMIT\nclass D(dict):\n    n = lambda _: LIMIT\n"
    "d = D()\nlimit = lambda: d.n()",
    "wrapper's state": "import functools\nfrom lab.numbers import LIMIT\nclass Plus:\n"
    "    __call__ = lambda self: self.n\n"
    "limit = functools.update_wrapper(Plus(), lambda: 0)\nlimit.n = LIMIT",
    "set": "from lab.numbers import LIMIT\nALL = {lambda: LIMIT}\nlimit = lambda: max(f() for f in ALL)",
}


@pytest.mark.parametrize("source", ROUTES.values(), ids=ROUTES)
def test_an_edited_helper_is_noticed_however_the_rule_gets_at_it(run, source):
    assert run(source) == run(source) == {5}
    with pytest.raises(br.InputError, match="differs"):
        run(source, ("5", "7"))
    assert run(source, ("5", "7"), discard_changed=True) == {7}


def test_the_changed_helper_is_named_and_an_unused_one_does_not_count(run):
    assert run(ROUTES["dotted"]) == run(ROUTES["dotted"], ("UNUSED = 1", "UNUSED = 2"))
    with pytest.raises(br.InputError, match=r"lab\.settings\.limit differs"):
        run(ROUTES["dotted"], ("5", "7"))


def install(folder, package, *files, local=False):
    about = folder / f"{package}-1.0.dist-info"
    about.mkdir(exist_ok=True)
    (about / "METADATA").write_text(f"Name: {package}\nVersion: 1.0")
    (about / "RECORD").write_text("\n".join(files))
    if local:
        (about / "direct_url.json").write_text('{"url": "file:///lab", "dir_info": {}}')


def test_a_library_is_known_by_name_wherever_it_is_installed(run, tmp_path):
    libraries = tmp_path / "dist-packages"
    libraries.mkdir()
    (libraries / "library.py").write_text("CALLS = []\ndef limit():\n    CALLS.append(1)\n    return 5")
    install(libraries, "library", "library.py,sha256=a,1")
    sys.path.append(str(libraries))
    assert run("from library import limit") == run("from library import limit") == {5}
    assert sys.modules.pop("library").CALLS


def test_a_helper_under_a_librarys_decorator_counts(run):
    (run.home / "decorators.py").write_text("def guarded(function):\n    return lambda: function()")
    install(run.home, "decorators", "decorators.py,sha256=a,1")
    source = "from decorators import guarded\nfrom lab.numbers import LIMIT\nlimit = guarded(lambda: LIMIT)"
    assert run(source) == run(source)
    with pytest.raises(br.InputError, match="differs"):
        run(source, ("5", "7"))


def test_an_editable_install_is_the_users_code(run):
    install(run.home, "lab", "lab.pth,sha256=a,1", local=True)
    run(ROUTES["dotted"])
    with pytest.raises(br.InputError, match="limit differs"):
        run(ROUTES["dotted"], ("5", "7"))


def test_a_package_installed_again_from_its_folder_counts_as_a_change(run):
    install(run.home, "lab", "lab/numbers.py,sha256=five,1", local=True)
    assert run(ROUTES["dotted"]) == run(ROUTES["dotted"])
    install(run.home, "lab", "lab/numbers.py,sha256=seven,1", local=True)
    with pytest.raises(br.InputError, match="lab differs"):
        run(ROUTES["dotted"], ("5", "7"))


def test_helpers_that_all_call_each_other_do_not_hang_the_digest():
    script = """

from bayesrank.studies import fingerprint
fingerprint._MOST_REPEATS = 1000
everyone = ", ".join(f"f{i}" for i in range(20))
for i in range(20):
    exec(f"def f{i}(): return {everyone}, LIMIT")
for LIMIT in (5, 5, 7):
    print(fingerprint.digest(f0))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    first, again, changed = done.stdout.split()
    assert first == again != changed


RELEASED = Path(__file__).parents[1] / "data" / "study_format_1_own_rule"
RELEASED_RULE = """
import functools, math
import numpy as np
from lab import numbers
class Floor:
    least = np.arange(3)
@functools.cache
def limit():
    from alone import LIMIT
    return math.floor(max(LIMIT, numbers.LIMIT, Floor().least[0]))
"""


@pytest.mark.filterwarnings("ignore:.*begun with other versions")
def test_a_released_study_of_an_own_rule_keeps_its_id_and_then_answers_for_more(run, tmp_path, monkeypatch):
    stored = json.loads((RELEASED / "study.json").read_text())
    if not stored["versions"][0]["python"].startswith("{}.{}.".format(*sys.version_info)):
        pytest.skip("another Python compiles the rule differently")
    shutil.copytree(RELEASED, tmp_path / "out")
    assert run(RELEASED_RULE) == run(RELEASED_RULE) == {5}
    assert set(br.load_runs(tmp_path / "out").table["cell_id"]) == set(stored["cells"])
    monkeypatch.setenv("LAB_LIMIT", "7")
    with pytest.raises(br.InputError, match=r"alone\.LIMIT differs"):
        run(RELEASED_RULE)
    assert run(RELEASED_RULE, discard_changed=True) == {7}


def test_helpers_that_a_released_study_did_not_record_are_not_said_to_differ(run, tmp_path):
    run(ROUTES["dotted"])
    path = tmp_path / "out" / "study.json"
    manifest = json.loads(path.read_text())
    (cell,) = manifest["cells"].values()
    del cell["helpers"]
    path.write_text(json.dumps(manifest | {"cells": {"0" * 16: cell}}, indent=1))
    with pytest.raises(br.InputError, match="helpers that its rules reach were not recorded"):
        run(ROUTES["dotted"])
