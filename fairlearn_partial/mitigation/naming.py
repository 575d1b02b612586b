"""Tell which of the user's columns each output of a Pipeline's transformers comes from."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fairlearn_partial._tables import column_labels, is_table


def own_names(X: Any) -> list[str]:
    """Return the names of the columns of X, or none if it is no table."""
    if not is_table(X):
        return []
    return [*map(str, column_labels(X))] or [f"x{j}" for j in range(np.shape(X)[1])]


def output_names(steps: list[Any], X: Any, n_outputs: int) -> list[str] | None:
    """Return the names of what some transformers make of X, or None if they cannot be told."""
    names = _through(steps, own_names(X) or None, n_outputs)
    if names is None and not is_table(X):
        return [f"input {j} of the last step" for j in range(n_outputs)]
    return names


def _through(steps: list[Any], names: list[str] | None, n_outputs: int | None) -> list[str] | None:
    """Follow names through some steps. Whatever is made of one column alone is named after it."""
    given = names
    for step in steps:
        names = _of_step(step, names)
        if names is None and given is not None:
            break
    if names is None and n_outputs is not None and len(given or ()) == 1:
        return (given or []) * n_outputs
    return names if names is None or n_outputs in (None, len(names)) else None


def _of_step(step: Any, names: list[str] | None) -> list[str] | None:
    with suppress(AttributeError, ValueError):
        return [*map(str, step.get_feature_names_out(names))]
    if isinstance(step, Pipeline):
        return _through([part for _, part in step.steps if hasattr(part, "transform")], names, None)
    if not isinstance(step, ColumnTransformer) or names is None:
        with suppress(AttributeError, ValueError):  # It may have been fitted under other names.
            return [*map(str, step.get_feature_names_out())]
        return None
    found: list[str] = []
    for name, part, _ in step.transformers_:
        outputs = step.output_indices_[name]
        if width := outputs.stop - outputs.start:
            fitted = getattr(step, "feature_names_in_", names)
            inputs = [str(fitted[j]) for j in step._transformer_to_input_indices[name]]
            if (made := _through([part], inputs, width)) is None:
                return None
            found += made
    return found


def source(name: str, columns: list[str]) -> str:
    """Return the column that a transformer's output is named after, or else its own name.

    scikit-learn names the outputs for a column "city" as in "onehot__city_Paris".
    """
    for start in range(name.count("__") + 1):
        stem = name.split("__", start)[-1].removeprefix("missingindicator_")
        while stem and stem not in columns:
            stem = stem.rpartition("_")[0]
        if stem:
            return stem
    return name
