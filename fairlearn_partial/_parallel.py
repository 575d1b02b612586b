"""Run independent fits through joblib, on whichever backend the user has set."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from sklearn import config_context, get_config

Result = TypeVar("Result")


def run_all(jobs: Iterable[Callable[[], Result]], n_jobs: int | None) -> Iterator[Result]:
    """Yield each job's result in order.

    A job carries its own data. Given as arguments, Dask would keep the data on one worker alone,
    and lose it if that worker died.
    """
    if effective_n_jobs(n_jobs) == 1:
        return (job() for job in jobs)
    config = get_config()
    calls = (delayed(partial(_on_worker, job, config))() for job in jobs)
    return Parallel(n_jobs, return_as="generator")(calls)


def _on_worker(job: Callable[[], Result], config: dict[str, Any]) -> Result:
    """Run a job under the caller's scikit-learn settings, and keep its own jobs on this worker."""
    with config_context(**config), parallel_config(backend="threading", n_jobs=1):
        return job()
