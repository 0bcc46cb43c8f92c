"""Many independent fits at once, on this machine's cores or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from hcci.base.errors import InputError, import_extra
from hcci.base.progress import Progress, silent

Job = TypeVar("Job")
Result = TypeVar("Result")

TIMEOUT_S = 10
"""Seconds to wait for a scheduler, and then for its first worker."""

_thread = threading.local()


def run_jobs(
    function: Callable[[Job], Result], jobs: Sequence[Job], stage: str = "", progress: Progress = silent
) -> list[Result]:
    """Apply `function` to every job, in order. Threads suffice, since kernels release the lock.

    The jobs of a job run one after the other, as the cores are taken already.
    """
    if getattr(_thread, "in_job", False):
        return [function(job) for job in jobs]
    results: list[Result] = []
    progress(stage, 0, len(jobs))
    pool = joblib.Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)
    with threadpool_limits(1, "blas"):
        # A large argument would be stored on one Dask worker and lost with it, so a job carries its own.
        for result in pool(joblib.delayed(partial(_run_job, function, job))() for job in jobs):
            results.append(result)
            progress(stage, len(results), len(jobs))
    return results


def _run_job(function: Callable[[Job], Result], job: Job) -> Result:
    _thread.in_job = True
    try:
        return function(job)
    finally:
        _thread.in_job = False


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Send the searches inside this block to the Dask scheduler at that address, if one is given."""
    if scheduler is None:
        yield
        return
    distributed = import_extra("distributed", "dask", "A search on a cluster")
    try:
        client = distributed.Client(scheduler, timeout=TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}. Check its address.") from error
    with client, joblib.parallel_config(backend="dask"):
        _check_workers(client, scheduler)
        yield


def _check_workers(client: Any, scheduler: str) -> None:
    version = metadata.version("hcci")
    try:
        client.wait_for_workers(1, timeout=TIMEOUT_S)
    except TimeoutError as error:
        raise InputError(f"The Dask cluster has no worker. Start one: dask worker {scheduler}") from error
    found = client.run(metadata.version, "hcci", on_error="return")
    others = [address for address, theirs in found.items() if theirs != version]
    if others:
        raise InputError(f"The Dask worker at {others[0]} lacks hcci {version}. Install it on every worker.")
