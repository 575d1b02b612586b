"""Add a linear function to the plain fit, within what that fit itself does with each column."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from fairlearn_partial._estimator_utils import split_steps, transform
from fairlearn_partial._tables import column_labels, is_table, take_columns
from fairlearn_partial._types import Floats
from fairlearn_partial.mitigation.blending import Guide, Part
from fairlearn_partial.mitigation.directions import Directions
from fairlearn_partial.mitigation.effects import Probe
from fairlearn_partial.mitigation.orders import Order, with_orders
from fairlearn_partial.mitigation.rule import Correction, Rule

_PROBED_PAIRS = 128


class Correcting:
    """Probes a plain fit, and turns directions into corrections of it.

    Attributes
    ----------
    table : object or None
        The columns that move the fit's scores, or None if there are none. They are those of X, or
        of what a Pipeline makes of an X that is no table. Categories in whose order the fit is
        monotone have become numbers.
    """

    def __init__(self, plain: Part, X: Any, rng: np.random.Generator) -> None:
        self._plain, [scorer], self._steps = plain, plain.rule.scorers, list[Any]()
        if not is_table(X):
            self._steps, last = split_steps(scorer.model)
            X, scorer = transform(self._steps, X), replace(scorer, model=last)
        probe = Probe(X, _PROBED_PAIRS, rng)
        changes = probe.changes(scorer)
        moves, labels = changes.any(axis=(0, 2)), column_labels(X)
        self._columns = probe.columns[moves]
        is_named = 0 < len(labels) == len(set(labels))
        self._labels = [labels[j] for j in self._columns] if is_named else None
        # More than two classes have no order in which an effect could be monotone.
        self._slope_limits, self._orders, self.table = None, dict[int, Order](), None
        if len(changes) == 1:
            orders = probe.adopt_orders(changes[0], split_steps(scorer.model)[0])
            self._orders = {self._columns.tolist().index(j): order for j, order in orders.items()}
            self._slope_limits = probe.slope_limits(changes[0])[:, moves]
        if moves.any():
            self.table = with_orders(X, take_columns(X, self._columns), self._orders)

    def is_limited(self, directions: Directions) -> bool:
        """Return whether some slope of the directions could reverse a monotone effect."""
        is_read = directions.linear.coef.any(axis=1)
        return bool(np.isfinite(self._limits(directions)[:, is_read]).any())

    def unlimited(self, directions: Directions) -> Part:
        """Return the directions themselves."""
        correction, scores = self._of_X(directions.linear), directions.scores
        return Part(Rule([], [], np.zeros((len(scores), 1)), correction), scores)

    def nearest(self, directions: Directions, guide: Guide) -> Part:
        """Return the multiple of the plain fit and the allowed slopes that are closest to a guide.

        An effect that may not be turned can still be outweighed: by less of the fit, and more of
        its other effects as lines.
        """
        gram, used = directions.gram_with(self._plain.scores[0])
        low, high = self._limits(directions)[:, used]
        # Measured from their limits, which grow with the fit's weight, slopes have a fixed sign.
        basis = np.eye(len(gram))
        basis[:-1, -1] = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
        signs = np.c_[np.r_[low, 0], np.r_[high, np.inf]]
        wanted = np.r_[directions.linear.coef[used] @ guide.on_directions, guide.on_own]
        found = basis @ _nearest_in_box(
            basis.T @ gram @ basis,
            np.linalg.solve(basis, wanted),
            np.where(np.isinf(signs), signs, 0),
        )
        coef = np.zeros((len(directions.linear.coef), 1))
        coef[used, 0], weight = found[:-1], found[-1:, None]
        correction = replace(directions.linear, coef=coef)
        rule = replace(self._plain.rule, weights=[weight], correction=self._of_X(correction))
        return Part(rule, weight @ self._plain.scores + correction(self.table))

    def _limits(self, directions: Directions) -> Floats:
        """Return each encoded column's lowest and highest slope, on top of the plain fit."""
        encoder = directions.linear.encoder
        limits = np.tile([[-np.inf], [np.inf]], len(directions.linear.coef))
        if self._slope_limits is not None:
            numbers, scale = encoder.sources()[: len(encoder.scale_)], encoder.scale_
            limits[:, : len(scale)] = self._slope_limits[:, numbers] * scale
        return limits

    def _of_X(self, correction: Correction) -> Correction:
        """Return a function of `table` as a function of X."""
        read: dict[str, Any] = {"columns": self._columns, "labels": self._labels}
        return replace(correction, steps=self._steps, orders=self._orders, **read)


def _nearest_in_box(gram: Floats, wanted: Floats, bounds: Floats) -> Floats:
    """Minimise ``(x - wanted) @ gram @ (x - wanted)`` within bounds that are zero or infinite."""
    scale = np.sqrt(gram.diagonal() / (wanted @ gram @ wanted + 1e-100))
    correlation = gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))

    def distance(x: Floats) -> tuple[Any, Floats]:
        gradient = correlation @ (x - wanted * scale)
        return (x - wanted * scale) @ gradient / 2, gradient

    options = {"gtol": 1e-6, "ftol": 1e-10, "maxiter": 300}
    return minimize(distance, wanted * scale, jac=True, bounds=bounds, options=options).x / scale
