"""The fitted state of a `GroupProbaEstimator` that learns from likelihoods, such as those of names.

If evidence e bears on X and y only through the group, then P(e | X, y) = sum_k f_k(X, y) L_k(e),
with the prior f = P(group | X, y) and the likelihood L. Maximising that over all rows identifies f
(McCartan, Fisher, Goldin, Ho and Imai, 2023), and a row's probabilities are f L, normalised. What
is recorded of a row is evidence too: it multiplies L by 0 or 1.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairlearn_partial._clusters import effective_size
from fairlearn_partial._matrices import normalised
from fairlearn_partial._types import Floats, Ints, Matrix
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.design import GroupDesign
from fairlearn_partial.groups.external import ExternalProba
from fairlearn_partial.groups.likelihood import floored, mean_proba
from fairlearn_partial.groups.quality import out_of_fold_quality
from fairlearn_partial.groups.softmax import Softmax, fit_softmax
from fairlearn_partial.groups.stacking import CrossFit, Stack, canonical_order
from fairlearn_partial.groups.table import GroupTable

_MAX_ROWS = 40_000
_TEMPERATURE_SD, _MIXING_SD, _CONTEXT_SD, _INTERCEPT_SD = 0.3, 0.1, 0.25, 1.0


@dataclass(frozen=True)
class Evidence:
    """Each row's out-of-fold `prior`, and its `likelihood`, without what is recorded of it."""

    prior: Floats
    likelihood: Floats


@dataclass
class MarginalModel:
    """A stack that is fitted by marginal likelihood. It holds nothing about any row.

    Attributes
    ----------
    design : GroupDesign
        Makes its input.
    classifier : classifier or None
        The user's base learner, unfitted.
    reads_external : bool
        Whether it was fitted with probabilities too. Less the likelihood, such as a place's
        shares, they are the offset of the stack.
    shares : ndarray of shape (n_groups,)
        The offset of a row that has no probabilities.
    localisation : Softmax or None
        Turns the log likelihoods into those of this population, by its known rows.
    stack : Stack
        Gives the prior.
    calibration : Softmax
        Weighs the logs of the prior and the likelihood, given the context.
    quality : dict or None
        The quality of the result on the known rows.
    """

    design: GroupDesign = field(init=False)
    classifier: Any = None
    reads_external: bool = False
    shares: Floats = field(init=False)
    localisation: Softmax | None = None
    stack: Stack = field(init=False)
    calibration: Softmax = field(init=False)
    quality: dict[str, float] | None = None

    def fit_predict(self, table: GroupTable, cross_fit: CrossFit) -> tuple[Floats, Evidence]:
        """Fit the model, and return out-of-fold probabilities and what they are made of."""
        data, (self.design, matrix) = table.data, table.encoded
        assert data.likelihood is not None
        self.classifier, self.reads_external = cross_fit.classifier, data.external is not None
        self.localisation = _fit_localisation(data)
        likelihood, allowed = self._localised(data.likelihood), data.recorded.allowed()
        evidence = normalised(likelihood * allowed)
        teaches = (data.likelihood.given | ~allowed.all(axis=1)) & (data.weights > 0)

        # The prior leaves out what groups will be compared by, so it is the same for all models.
        design = replace(matrix, context=matrix.context[:, : self.design.n_label_columns])
        design = design.for_classifier(self.classifier, table.X)
        if data.external is not None:
            self.shares = mean_proba(data.external)
        offsets = self._offsets(data.external, data.likelihood)
        design = replace(design, offsets=offsets, marginal=True)
        rows = np.flatnonzero(teaches)
        if len(rows) > _MAX_ROWS:
            order = canonical_order(
                design.take(rows), evidence[rows], data.weights[rows], cross_fit.rng
            )
            rows = rows[order[:_MAX_ROWS]]
        self.stack, prior = cross_fit.serving(None).fit(table, design, rows, evidence[rows])
        found = Evidence(prior + 1e-9, likelihood)

        # Known rows test the whole model, but they speak for the others only if missing at random.
        is_tested = bool(data.annotated.any()) and not data.is_by_group
        rows = np.flatnonzero(data.annotated if is_tested else teaches & ~data.known)
        self.calibration = _fit_calibration(data, matrix.context, found, evidence, rows, is_tested)
        proba = self._calibrated(matrix.context, found, is_tested)
        known, group = np.flatnonzero(data.annotated), data.recorded.group
        if len(np.unique(group[known])) > 1 and is_tested:
            self.quality = out_of_fold_quality(proba[known], group[known])
        if (jackknife := cross_fit.jackknife) is not None and is_tested:
            # The model rests on all rows, so it would be much the same without any known ones.
            jackknife.folds.append((known, jackknife.rows, proba[jackknife.rows]))
        return proba, found

    def predict_proba(
        self,
        X: Any,
        y: pd.Series | None,
        external: ExternalProba | None,
        likelihood: ExternalProba | None,
    ) -> Floats:
        """Return the probabilities of new rows. Without a likelihood, that is their prior."""
        design = self.design.transform(X, y).for_classifier(self.classifier, X)
        shape = design.features.shape[0], 1, len(self.calibration.intercept)
        blank = ExternalProba(np.zeros(shape), np.zeros(shape[0], dtype=bool), None)
        offsets = self._offsets(external or blank, likelihood or blank)
        prior = self.stack.predict_proba(replace(design, offsets=offsets))
        found = Evidence(prior + 1e-9, self._localised(likelihood or blank))
        return self._calibrated(design.context, found, len(self.calibration.base_weights) == 2)

    def _offsets(self, external: ExternalProba | None, likelihood: ExternalProba) -> list[Floats]:
        """Return the logits of the probabilities less the evidence, where that can be undone."""
        if external is None or not self.reads_external:
            return []
        is_ruled_out = (likelihood.mean < 1e-7) & likelihood.given[:, None]
        ratios = external.mean / np.where(likelihood.mean < 1e-7, 1, likelihood.mean)
        rest = normalised(ratios + 1e-12) * (1 - is_ruled_out @ self.shares)[:, None]
        rest = np.where(is_ruled_out | ~external.given[:, None], self.shares, rest)
        return [np.log(rest + 1e-4)]

    def _localised(self, likelihood: ExternalProba) -> Floats:
        values = floored(likelihood)
        if self.localisation is not None:
            logs = _centred_logs(values[likelihood.given])
            values[likelihood.given] = softmax(self.localisation.logits(logs, [logs]), axis=1)
        return values

    def _calibrated(self, context: Matrix, found: Evidence, is_tested: bool) -> Floats:
        logs = [np.log(found.prior), np.log(found.likelihood)]
        if is_tested:
            return softmax(self.calibration.logits(context, logs), axis=1)
        return softmax(self.calibration.logits(context, logs[:1]) + logs[1], axis=1)


def _fit_localisation(data: GroupData) -> Softmax | None:
    """Regress the known rows' groups on their log likelihoods, and divide by the groups' shares.

    By Bayes' rule that is the likelihood among those rows. It holds for the unknown ones too, even
    if some group answers less often.
    """
    assert data.likelihood is not None
    rows = np.flatnonzero(data.annotated & data.likelihood.given)
    if len(np.unique(data.recorded.group[rows])) < 2:
        return None
    logs = _centred_logs(floored(data.likelihood)[rows])
    targets = np.eye(logs.shape[1])[data.recorded.group[rows]]
    sd, weights = np.r_[np.full(logs.shape[1], _MIXING_SD), 10], _weights(data, rows, targets)
    model = fit_softmax(logs, sd, targets, weights, [logs], [1], _TEMPERATURE_SD)
    shares = weights @ softmax(model.logits(logs, [logs]), axis=1)
    return replace(model, intercept=model.intercept - np.log(shares))


def _fit_calibration(
    data: GroupData, context: Matrix, found: Evidence, evidence: Floats, rows: Ints, is_tested: bool
) -> Softmax:
    """Refit the context and the intercepts. Only known rows can also temper the likelihood."""
    logs = [np.log(found.prior[rows]), np.log(found.likelihood[rows])][: 1 + is_tested]
    sd = np.r_[np.full(context.shape[1], _CONTEXT_SD), _INTERCEPT_SD]
    weights, targets = _weights(data, rows, evidence[rows]), evidence[rows]
    return fit_softmax(
        context[rows], sd, targets, weights, logs, [1] * len(logs), _TEMPERATURE_SD, marginal=True
    )


def _weights(data: GroupData, rows: Ints, targets: Floats) -> Floats:
    """Return some rows' weights, scaled to sum to their effective sample size."""
    weights = data.weights[rows]
    if not len(rows):
        return weights
    return weights / weights.sum() * effective_size(targets, data.clusters[rows])


def _centred_logs(likelihood: Floats) -> Floats:
    logs = np.log(likelihood)
    return logs - logs.mean(axis=1, keepdims=True)
