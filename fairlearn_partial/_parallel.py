"""Run independent fits through joblib, on whichever backend the user has set."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from joblib import Parallel, delayed

Result = TypeVar("Result")


def run_all(jobs: Iterable[Callable[[], Result]], n_jobs: int | None) -> Iterator[Result]:
    """Yield each job's result in order.

    A job carries its own data. Given as arguments, Dask would keep the data on one worker alone,
    and lose it if that worker died.
    """
    return Parallel(n_jobs, return_as="generator")(delayed(job)() for job in jobs)
