"""Jobs on this machine's cores, and on a Dask cluster of processes on loopback."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

from hcci.base import parallel
from hcci.base.parallel import cluster, run_jobs
from hcci.identify import InputError, fit

distributed = pytest.importorskip("distributed")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def two_workers():
    with local_cluster(2) as running:
        yield running


def kill_a_worker(running):
    kill = signal.SIGTERM if os.name == "nt" else signal.SIGKILL
    os.kill(next(iter(running.workers.values())).pid, kill)


def test_results_keep_their_order_and_each_is_counted():
    seen = []
    assert run_jobs(abs, [-3, 2, -1], "signs", lambda *call: seen.append(call)) == [3, 2, 1]
    assert seen == [("signs", done, 3) for done in range(4)]


def test_a_jobs_error_reaches_the_caller():
    with pytest.raises(ValueError, match="seven"):
        run_jobs(int, ["1", "seven", "3"])


def test_large_jobs_run_on_the_workers_and_outlive_one(two_workers):
    jobs = [np.full(1000, number) for number in range(40)]

    def progress(stage, done, total):
        if done == 5:
            kill_a_worker(two_workers)

    with cluster(two_workers.scheduler_address):
        results = run_jobs(lambda job: (job.mean(), os.getpid()), jobs, "", progress)
    means, processes = zip(*results, strict=True)
    assert means == tuple(range(40))
    assert os.getpid() not in processes


def test_a_search_that_loses_a_worker_finds_the_same_model(two_workers):
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(-1, 1, 50), 8)
    log = pd.DataFrame({"u": u, "y": np.tanh(2 * np.convolve(u, [0.5, 0.3, 0.2])[:400])})
    log["y"] += 0.05 * random.normal(size=400)
    killed = []

    def progress(stage, done, total):
        if done == 20 and not killed:
            killed.append(stage)
            kill_a_worker(two_workers)

    two_workers.wait_for_workers(2)
    options = {"inputs": ["u"], "outputs": ["y"], "model": "svr", "delay": 0}
    there = fit(log, **options, scheduler=two_workers.scheduler_address, progress=progress)
    assert killed
    pd.testing.assert_frame_equal(there.predict(log), fit(log, **options).predict(log))


def test_a_cluster_without_workers_or_a_scheduler_that_is_gone_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "TIMEOUT_S", 1)
    with local_cluster(0) as running:
        address = running.scheduler_address
        with pytest.raises(InputError, match="has no worker"), cluster(address):
            pass
    with pytest.raises(InputError, match="No Dask scheduler answers"), cluster(address):
        pass


def test_a_worker_with_another_version_is_named(two_workers, monkeypatch):
    def version(package, here=os.getpid()):  # noqa: B008
        return "2.0" if os.getpid() == here else "1.0"

    monkeypatch.setattr(parallel.metadata, "version", version)
    with pytest.raises(InputError, match=r"lacks hcci 2\.0"), cluster(two_workers.scheduler_address):
        pass
