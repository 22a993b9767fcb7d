import os
import signal
import subprocess
import sys

import dask
import pytest

import semstan
from semstan.simulation.workers import on_dask, on_processes

SMALL = {"model": "f =~ a + 1*b + 1*c", "n": [100, 120], "replications": 2, "chains": 2, "draws": 100, "seed": 1}


def deadly(folder):
    """Task 1 kills its worker the first time, and task 3 every time."""

    def work(task):
        if task == 3 or (task == 1 and not (folder / "died").exists()):
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return task * task

    return work


def local_cluster(**options):
    from distributed import LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    return LocalCluster(n_workers=1, **loopback, **options)


def test_a_killed_process_loses_nothing_and_a_deadly_task_is_given_up(tmp_path):
    assert dict(on_processes(deadly(tmp_path), range(5), 2)) == {0: 0, 1: 1, 2: 4, 3: None, 4: 16}


def test_workers_end_with_an_interrupted_run():
    finished = on_processes(lambda task: os.getpid(), range(50), 2)
    _, pid = next(finished)
    finished.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from semstan.simulation.workers import on_processes\nprint(dict(on_processes(abs, [-1], 1)))")
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "{-1: 1}\n"


@pytest.mark.slow
def test_a_killed_dask_worker_loses_nothing(tmp_path):
    with local_cluster(threads_per_worker=1) as cluster:
        assert dict(on_dask(deadly(tmp_path), range(3), cluster)) == {0: 0, 1: 1, 2: 4}
        assert dict(on_dask(deadly(tmp_path), [3], cluster)) == {3: None}


def test_results_do_not_depend_on_where_they_are_computed():
    with local_cluster(threads_per_worker=3) as cluster:
        on_cluster = semstan.study(**SMALL, dask=cluster.scheduler_address)
    assert len(on_cluster.estimates) == 36
    assert on_cluster.estimates.equals(semstan.study(**SMALL, workers=2).estimates)


@pytest.mark.slow
def test_dask_workers_may_be_threads_of_this_process():
    with local_cluster(processes=False, protocol="tcp://", threads_per_worker=2) as cluster:
        on_cluster = semstan.study(**SMALL, dask=cluster)
    assert on_cluster.runs.error.dropna().tolist() == []
    assert on_cluster.estimates.equals(semstan.study(**SMALL, workers=1).estimates)


def test_a_scheduler_that_is_gone_is_named():
    with local_cluster(processes=False, protocol="tcp://") as cluster:
        address = cluster.scheduler_address
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "0.1s"})
    with impatient, pytest.raises(semstan.SemstanError, match=f"No Dask scheduler answers at {address}"):
        list(on_dask(abs, [1], address))
