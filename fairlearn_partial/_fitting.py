"""What every estimator's `fit` promises."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def fresh_fit(estimator: Any) -> Iterator[None]:
    """Forget the last fit, and this one too if it fails or is interrupted."""

    def forget() -> None:
        for name in [name for name in vars(estimator) if name.endswith("_")]:
            delattr(estimator, name)

    forget()
    try:
        yield
    except BaseException:
        forget()
        raise
