"""The base of the networks that predict the label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlearn_partial._fitting import Classifier
from fairlearn_partial._labels import read_classes
from fairlearn_partial._parameters import check_number
from fairlearn_partial._split import hold_out
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.nets.base import Net
from fairlearn_partial.nets.inputs import Inputs, is_dataset

_MIN_HELD_OUT = 20


@dataclass(kw_only=True, repr=False, eq=False)
class NetClassifier(Classifier, Net):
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
        first = inputs.X[0] if y is None and is_dataset(inputs.X) else None
        if isinstance(first, tuple | list) and len(first) == 2:
            y = [np.asarray(inputs.X[row][1]).item() for row in range(len(inputs))]
        self.classes_, codes = read_classes(y, len(inputs))
        return codes

    def _split(
        self, weights: Floats, cells: Ints, clusters: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Return the training and the validation rows, among those that have any weight."""
        share = check_number(self.validation_fraction, "validation_fraction", 0, 0.9)
        rows = np.flatnonzero(weights)
        can_stop = self.patience is not None and share * len(rows) >= _MIN_HELD_OUT
        return hold_out(rows, cells, clusters, share * can_stop, rng)
