import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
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
