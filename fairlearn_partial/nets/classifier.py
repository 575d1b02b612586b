"""The base of the networks that predict the label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fairlearn_partial._inputs import Floats, Ints, check_number, read_column
from fairlearn_partial.nets.base import Net
from fairlearn_partial.nets.batches import hold_out
from fairlearn_partial.nets.inputs import Inputs, is_dataset


@dataclass(kw_only=True, repr=False, eq=False)
class NetClassifier(ClassifierMixin, Net):
    """A network whose first outputs are the logits of `classes_`."""

    validation_fraction: float = 0.1

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, of shape (n_rows, n_classes)."""
        return self._run(X, lambda x: self.module_(x)[:, : len(self.classes_)].softmax(dim=1))

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _read_labels(self, y: Any, inputs: Inputs) -> Ints:
        """Set `classes_`, and return each row's position in it."""
        if y is None and is_dataset(inputs.X) and isinstance(inputs.X[0], tuple | list):
            y = [np.asarray(inputs.X[row][-1]).item() for row in range(len(inputs))]
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Pass labels.")
        column = read_column(column_or_1d(y, warn=True), len(inputs), "y")
        labels = np.asarray(column.astype(object).infer_objects())
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class only, {labels[0]!r}. Pass rows of two or more.")
        return codes

    def _split(self, weights: Floats, cells: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return the training and the validation rows, among those that have any weight."""
        share = check_number(self.validation_fraction, "validation_fraction", 0, 0.9)
        return hold_out(np.flatnonzero(weights), cells, 0 if self.patience is None else share, rng)
