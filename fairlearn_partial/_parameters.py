"""Check parameters.

scikit-learn's `check_scalar` is not used, as it lets NaN through and names no remedy.
"""

from typing import Any

import numpy as np

from fairlearn_partial._types import Seed

MAX_MEMBERS = 1000


def check_number(value: Any, name: str, low: float = 0, high: float = np.inf) -> float:
    """Return a parameter that must be a finite number in a range."""
    if not (isinstance(value, int | float | np.number) and low <= value <= high and value < np.inf):
        allowed = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise ValueError(f"{name} is {value!r}. Pass a number {allowed}.")
    return float(value)


def check_count(value: Any, name: str) -> int:
    """Return a parameter that must be a positive integer."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} is {value!r}. Pass a positive integer.")
    return int(value)


def check_ensemble_size(value: Any, name: str) -> int:
    """Return a number of members, which must be within the limit."""
    if check_count(value, name) > MAX_MEMBERS:
        raise ValueError(f"{name} is {value}, and the limit is {MAX_MEMBERS}. Use fewer members.")
    return int(value)


def check_choice(value: Any, name: str, choices: tuple[str | None, ...]) -> None:
    """Refuse a parameter that is none of its choices."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} is {value!r}. Pass one of {preview(choices)}.")


def make_rng(random_state: Seed) -> np.random.Generator:
    """Return a generator, leaving numpy's global one alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed that any library accepts."""
    return int(rng.integers(2**31 - 1))


def preview(values: Any, limit: int = 8) -> str:
    """List the first few values for an error message."""
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown + ", ..." * (len(values) > limit)
