"""Read a fitted learner's scores and its cut-off, from its behaviour alone.

Scores have the shape (n_classes - 1, n_rows): each class's margin over the first. For a learner
with probabilities, those are its log odds. A regressor's are its predictions, in a single row.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fairlearn_partial._tables import count_rows, spread_evenly, take_rows
from fairlearn_partial._types import Floats, Ints

_ASKED_ROWS = 500


def _decision(model: Any, X: Any) -> Floats:
    scores = np.atleast_2d(np.asarray(model.decision_function(X), dtype=float).T)
    return scores if len(scores) == 1 else scores[1:] - scores[0]


def _pairs(model: Any, X: Any) -> Floats:
    """Count the votes of one-against-one scores, and let their sums break the ties."""
    scores, unit = model.decision_function(X).T, np.eye(len(model.classes_))
    signs = np.array([first - second for first, second in combinations(unit, 2)]).T
    votes = signs @ np.sign(scores) / 2 + np.tanh(signs @ scores) / 3
    return votes[1:] - votes[0]


def _probabilities(model: Any, X: Any) -> Floats:
    return np.asarray(model.predict_proba(X), dtype=float).T


def _raw(model: Any, X: Any) -> Floats:
    """Read a `predict_proba` that gives margins, as a booster's does under some objectives."""
    scores = np.atleast_2d(_probabilities(model, X))
    return scores[-1:] if len(scores) <= 2 else scores[1:] - scores[0]


def _labels(model: Any, X: Any) -> Floats:
    return 1.0 * (np.ravel(model.predict(X)) == np.asarray(model.classes_)[:, None])


def _values(model: Any, X: Any) -> Floats:
    return np.asarray(model.predict(X), dtype=float).reshape(1, -1)


_RESPONSES: dict[str, Callable[[Any, Any], Floats]] = {
    "decision": _decision,
    "pairs": _pairs,
    "probabilities": _probabilities,
    "raw": _raw,
    "labels": _labels,
    "values": _values,
}


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted learner, and how its scores are read.

    Attributes
    ----------
    model : estimator
        The learner.
    response : {"decision", "pairs", "probabilities", "raw", "labels", "values"}
        Which of its outputs is read, and as what.
    floor : float
        Stands in for a probability of zero.
    """

    model: Any
    response: str
    floor: float = 1e-15

    def __call__(self, X: Any) -> Floats:
        """Return the scores of X."""
        return self._as_margins(_RESPONSES[self.response](self.model, X))

    def adapt(self, X: Any) -> tuple[Scorer, Floats]:
        """Return the scores of X, and a scorer whose floor is just below its other probabilities.

        A forest's zero then lies one step beyond its last vote, and does not swamp a blend.
        """
        output, scorer = _RESPONSES[self.response](self.model, X), self
        if self._gives_probabilities and not output.all():
            scorer = replace(self, floor=float(output[output > 0].min() / math.e))
        return scorer, scorer._as_margins(output)

    @property
    def _gives_probabilities(self) -> bool:
        return self.response in ("probabilities", "labels")

    def _as_margins(self, output: Floats) -> Floats:
        if not self._gives_probabilities:
            return output
        logs = np.log(np.maximum(output, self.floor, order="C"))
        return logs[1:] - logs[0]


def choose_response(model: Any, X: Any) -> str:
    """Return the first of a fitted learner's outputs that best explains its `predict`."""
    X, best = take_rows(X, spread_evenly(count_rows(X), _ASKED_ROWS)), (-1.0, "labels")
    decisions = _decisions(model, X)
    for response in _offered(model, X):
        if decisions is None:
            return response
        scores = Scorer(model, response)(X)
        if len(scores) > 1:
            agreement = np.mean(decide(scores) == decisions)
        else:  # at any cut-off
            agreement = np.mean(np.sort(decisions) == decisions[np.lexsort([decisions, scores[0]])])
        if agreement == 1:
            return response
        best = max(best, (agreement, response), key=lambda pair: pair[0])
    return best[1]


def _offered(model: Any, X: Any) -> Iterator[str]:
    """Yield the responses that fit the shape and the range of a model's outputs."""
    n_classes = len(model.classes_)
    if hasattr(model, "decision_function"):
        width = np.shape(model.decision_function(X))[1:] if n_classes > 2 else (n_classes,)
        yield from ["decision"] * (width == (n_classes,))
        yield from ["pairs"] * (width == (n_classes * (n_classes - 1) // 2,))
    if hasattr(model, "predict_proba"):
        output = _probabilities(model, X)
        are_shares = output.ndim == 2 and output.min() >= 0 and abs(output.sum(0) - 1).max() < 1e-3
        yield "probabilities" if are_shares else "raw"


def find_cutoff(model: Any, X: Any, scores: Floats) -> float:
    """Return the score above which a fitted learner predicts the second of two classes.

    That is 0 unless its `predict` shows otherwise. It is asked about rows that are spread over the
    scores, and then about those between which it changed its mind.
    """
    order, low, high = np.argsort(scores), -np.inf, np.inf
    for _ in range(2):
        rows = order[spread_evenly(len(order), _ASKED_ROWS)]
        if (decisions := _decisions(model, take_rows(X, rows))) is None:
            return 0.0
        low = float(scores[rows[decisions == 0]].max(initial=low))
        high = float(scores[rows[decisions == 1]].min(initial=high))
        if min(low, high) <= 0 < max(low, high):
            return 0.0
        if not len(order := order[(low < scores[order]) & (scores[order] < high)]):
            break
    return (max(low, float(scores.min()) - 1) + min(high, float(scores.max()) + 1)) / 2


def _decisions(model: Any, X: Any) -> Ints | None:
    """Return the position of each row's predicted class, or None if `predict` gives no classes."""
    predicted = np.asarray(model.predict(X))
    matches = predicted.reshape(-1, 1) == np.asarray(model.classes_)
    return matches.argmax(axis=1) if matches.sum() == len(matches) == len(predicted) else None


def decide(margins: Floats) -> Ints:
    """Return the position of each row's winning class."""
    if len(margins) == 1:
        return (margins[0] > 0).astype(int)
    return np.where(margins.max(axis=0) > 0, margins.argmax(axis=0) + 1, 0)


def to_proba(margins: Floats) -> Floats:
    """Return the softmax of the margins, of shape (n_classes, n_rows)."""
    logits = np.vstack([np.zeros(margins.shape[1]), margins])
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def doubt(margins: Floats) -> Floats:
    """Return 1 - sum p^2 for each row, which is largest where the decision could go either way."""
    return 1 - (to_proba(margins) ** 2).sum(axis=0)


def constant_error(y: Ints, weights: Floats | None = None) -> float:
    """Return the mean of `squared_errors` for the best constant."""
    totals = np.bincount(y, weights)
    return 1 - totals @ totals / totals.sum() ** 2


def squared_errors(margins: Floats, y: Ints) -> Floats:
    """Return each row's squared error in probability, summed over the classes."""
    return ((to_proba(margins) - np.eye(len(margins) + 1)[:, y]) ** 2).sum(axis=0)
