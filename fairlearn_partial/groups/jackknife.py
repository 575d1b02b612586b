"""What the group model would have said without each fold of its known rows."""

from dataclasses import dataclass, field, replace

from fairlearn_partial._types import Floats, Ints, Mask


@dataclass(frozen=True)
class Jackknife:
    """Collects, while a group model is fitted, each fold's probabilities for a sample of rows.

    Attributes
    ----------
    rows : ndarray
        The sample.
    folds : list of (ndarray, ndarray, ndarray)
        The known rows that a fold's model did not see, some rows of the sample, and that model's
        probabilities for the latter.
    """

    rows: Ints
    folds: list[tuple[Ints, Ints, Floats]] = field(default_factory=list)

    def among(self, served: Mask) -> Jackknife:
        """Return one that adds to the same folds, for a model that serves only some rows."""
        return replace(self, rows=self.rows[served[self.rows]])
