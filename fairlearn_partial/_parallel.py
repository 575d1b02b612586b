"""Run independent fits through joblib, on whichever backend the user has set."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed


def run_all[Result](jobs: Iterable[Callable[[], Result]], n_jobs: int | None) -> Iterator[Result]:
    """Yield each job's result in order. Jobs and results must be picklable.

    A job carries its own data. Given as arguments, Dask would keep the data on one worker alone,
    and lose it if that worker died.
    """
    if effective_n_jobs(n_jobs) == 1:
        return (job() for job in jobs)
    can_stream = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if can_stream else "list")
    return iter(parallel(delayed(partial(_on_worker, job))() for job in jobs))


def _on_worker[Result](job: Callable[[], Result]) -> Result:
    """Run a job, and keep its own jobs on this worker."""
    with parallel_config(backend="threading", n_jobs=1):
        return job()
