"""What the ensembles of group classifiers share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from fairlearn_partial._inputs import Floats, Ints, count_rows, read_weights
from fairlearn_partial.groups.recorded import read_recorded


class GroupEnsembleMixin(ClassifierMixin):
    """A classifier whose target is a partly known group, and whose members each predict it."""

    missing_values: Any

    def predict_member_proba(self, X: Any) -> Floats:
        """Return each member's probabilities, of shape (n_rows, n_members, n_groups)."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Floats:
        """Return the mean of the members' probabilities, of shape (n_rows, n_groups)."""
        return self.predict_member_proba(X).mean(axis=1)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest group."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy among the rows whose group is known."""
        recorded = read_recorded(y, count_rows(X), "y", self.missing_values)
        known = recorded.group >= 0
        if not known.any():
            raise ValueError("y has no known row to score. Pass some.")
        hits = np.array(recorded.names, dtype=object)[recorded.group] == self.predict(X)
        return float(
            np.average(hits[known], weights=read_weights(sample_weight, len(known))[known])
        )

    def _read_groups(self, y: Any, n_rows: int) -> Ints:
        """Set `classes_`, and return each row's position in it, or -1 where it is unknown."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Pass groups.")
        recorded = read_recorded(y, n_rows, "y", self.missing_values)
        if len(recorded.names) < 2:
            raise ValueError(
                f"y has known rows for {len(recorded.names)} class(es) of people. Record some "
                "rows of each of at least two groups."
            )
        mixed = len(set(map(type, recorded.names))) > 1
        self.classes_ = np.array(recorded.names, dtype=object if mixed else None)
        return recorded.group


def bootstrap(group: Ints, rng: np.random.Generator) -> Ints:
    """Return a sample in which each row is replaced by a random one of its group."""
    counts = np.bincount(group)
    first = (np.cumsum(counts) - counts)[group]
    return np.argsort(group, kind="stable")[first + rng.integers(counts[group])]
