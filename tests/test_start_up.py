import subprocess
import sys

import pytest

from bayesrank.cli import COMMANDS


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stderr.split()
    )


def test_only_a_posterior_loads_pymc_and_only_a_plot_matplotlib():
    assert not loaded_by("from bayesrank import *") & {"pymc", "arviz", "pytensor", "matplotlib"}


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_loads_no_numerical_library(command):
    modules = loaded_by(
        f"from bayesrank.cli import main\nmain({[*command, '--help']}, standalone_mode=False)"
    )
    assert "click" in modules
    assert not modules & {"numpy", "pandas", "numba"}
