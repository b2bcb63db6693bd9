import os
import shutil
import subprocess
import sys
from pathlib import Path

import bayesrank

DRAW = "import bayesrank as br; print(br.Normal().sample(2, 1)[0, 0])"


def test_cache_serves_other_processes_until_a_kernel_in_another_file_changes(tmp_path):
    shutil.copytree(Path(bayesrank.__file__).parent, tmp_path / "bayesrank")

    def draw(cache=tmp_path / "cache"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "-c", DRAW],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        return float(done.stdout), "Compiling" in done.stderr

    first, compiled = draw()
    assert compiled
    assert draw() == (first, False)
    callee = tmp_path / "bayesrank" / "numerics" / "streams.py"
    callee.write_text(callee.read_text().replace("return radius *", "return -radius *"))
    assert draw() == (-first, True)
    assert draw(cache=callee / "nothing can be written under a file") == (-first, True)
