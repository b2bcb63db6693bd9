import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pandas as pd
import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

distributed = pytest.importorskip("distributed")
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_the_command_gives_the_same_table_on_a_cluster(client, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('replications = 60\nitems = [3, 4]\ncost = 0.4\nprior = {}\n[policies.p]\nkind = "paper"')
    result = CliRunner().invoke(main, ["simulate", str(path), "--scheduler", client.scheduler.address])
    assert result.exit_code == 0
    pd.testing.assert_frame_equal(
        br.load_runs(tmp_path / "study_results").table, br.read_study(path).run().table
    )


def test_a_worker_killed_mid_study_changes_nothing(client, tmp_path):
    release, support = tmp_path / "release", br.Support()

    def held_until_released(state):
        if not release.exists():
            (tmp_path / f"{os.getpid()}.pid").touch()
        while not release.exists():
            time.sleep(0.01)
        return state.comparisons >= 20

    policies = {
        "paper": br.paper_policy(support, 0.3),
        "own": br.Policy(br.Uniform(), held_until_released, support),
    }
    study = br.Study(policies, items=3, replications=100)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(study.run, tmp_path / "out", executor=client.get_executor(), workers=2)
        try:
            while not (busy := list(tmp_path.glob("*.pid"))) and not running.done():
                time.sleep(0.01)
            os.kill(int(busy[0].stem), signal.SIGKILL)
        finally:
            release.touch()
        pd.testing.assert_frame_equal(running.result().table, study.run().table)


def test_a_lost_scheduler_is_a_clear_error_and_finished_runs_are_kept(tmp_path):
    (tmp_path / "rules.py").write_text("import time\nslow = lambda state: time.sleep(0.01)")
    (tmp_path / "study.toml").write_text(
        "replications = 1000000\nitems = 3\nprior = {}\n"
        '[policies.p]\nkind = "paper"\nbudget = 3\nstopping = "rules.py:slow"'
    )
    serve = f"""
import distributed, sys
cluster = distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **{LOCAL})
print(cluster.scheduler_address, flush=True)
sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", serve], stdin=PIPE, stdout=PIPE, text=True) as cluster:
        arguments = ["simulate", tmp_path / "study.toml", "--scheduler", cluster.stdout.readline().strip()]
        with subprocess.Popen(
            [sys.executable, "-m", "bayesrank", *arguments], stderr=PIPE, text=True
        ) as study:
            try:
                while not list(tmp_path.glob("study_results/parts/*.parquet")) and study.poll() is None:
                    time.sleep(0.05)
                cluster.kill()
                said = study.communicate(timeout=120)[1]
            finally:
                study.kill()
    assert "Error: The executor broke" in said
    assert "Traceback" not in said, said
    assert len(br.load_runs(tmp_path / "study_results").table) > 0


def test_a_closed_client_is_a_clear_error(client):
    with distributed.Client(client.scheduler.address, set_as_default=False) as closed:
        executor = closed.get_executor()
    with pytest.raises(br.BayesrankError, match="The executor broke"):
        br.simulate(br.paper_policy(br.Support(), 0.3), br.Support(), 3, 5, executor=executor)
