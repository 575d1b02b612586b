"""The base of the networks that predict the label."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from fairlearn_partial._fitting import Classifier
from fairlearn_partial._labels import read_classes, read_labels
from fairlearn_partial._parameters import check_number, preview
from fairlearn_partial._split import hold_out
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.nets.base import Net
from fairlearn_partial.nets.devices import seeded
from fairlearn_partial.nets.inputs import Inputs, is_dataset
from fairlearn_partial.nets.parameters import net_parameters

_MIN_HELD_OUT = 20


@net_parameters
class NetClassifier(Classifier, Net):
    """A network that gives the logits of `classes_`."""

    validation_fraction: float = 0.1

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, of shape (n_rows, n_classes)."""
        return self._predict(X)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _read_labels(self, y: Any, inputs: Inputs, classes: Any = None) -> Ints:
        """Return each row's position in `classes_`, which is set unless training goes on."""
        if y is None and is_dataset(inputs.X):
            with seeded(0, torch.device("cpu")):  # for a Dataset that augments its items
                if isinstance(first := inputs.X[0], tuple | list) and len(first) == 2:
                    y = [np.asarray(inputs.X[row][1]).item() for row in range(len(inputs))]
        if y is None or (classes is None and not self._is_trained):
            self.classes_, codes = read_classes(y, len(inputs))
            return codes
        if classes is not None:
            stated = read_classes(classes, len(classes))[0]
            if self._is_trained and not np.array_equal(stated, self.classes_):
                raise ValueError(
                    f"classes is {preview(stated.tolist())}, but the network was fitted on "
                    f"{preview(self.classes_.tolist())}. Call fit to start again."
                )
            self.classes_ = stated
        labels = np.asarray(read_labels(y, len(inputs)))
        codes = pd.Index(self.classes_, dtype=object).get_indexer(labels.astype(object))
        if codes.min() < 0:
            raise ValueError(
                f"y holds {labels[codes < 0].tolist()[0]!r}, but the classes are "
                f"{preview(self.classes_.tolist())}. Name all classes in the first partial_fit."
            )
        return codes

    def _split(
        self,
        weights: Floats,
        cells: Ints,
        clusters: Ints,
        rng: np.random.Generator,
        *,
        for_gap: bool = False,
    ) -> tuple[Ints, Ints]:
        """Return the training and the validation rows, among those that have any weight."""
        share = check_number(self.validation_fraction, "validation_fraction", 0, 0.9)
        rows = np.flatnonzero(weights)
        is_useful = (for_gap or self.patience is not None) and share * len(rows) >= _MIN_HELD_OUT
        return hold_out(rows, cells, clusters, share * is_useful, rng)
