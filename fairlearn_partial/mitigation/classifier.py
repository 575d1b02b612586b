"""Any scikit-learn classifier, made fair on the true groups."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.compose import ColumnTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlearn_partial._fitting import Classifier, check_column_order, fresh_fit
from fairlearn_partial._format import Versioned
from fairlearn_partial._types import Floats, Seed
from fairlearn_partial.mitigation.assessment import Assessor
from fairlearn_partial.mitigation.certification import certify
from fairlearn_partial.mitigation.rule import decide, to_proba
from fairlearn_partial.mitigation.settings import read_confidence, read_goal, read_task
from fairlearn_partial.mitigation.solver import Answer
from fairlearn_partial.mitigation.training import train


class FairClassifier(Versioned, MetaEstimatorMixin, Classifier, BaseEstimator):
    """The most accurate version of a classifier whose gap between the true groups is small.

    Groups are needed in `fit`, for some rows or as probabilities, and never afterwards. Decisions
    are not random: they weigh the scores of one or two fits of `estimator`, plus a linear
    correction in the features that it does not drop.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier or Pipeline. To keep one as it was fitted, wrap it in
        `FrozenEstimator`, pass ``method="postprocess"``, and fit on rows that it has not seen.
    constraints : str or SoftParity, default="demographic_parity"
        That, "equalized_odds", "true_positive_rate_parity", "false_positive_rate_parity" or
        "error_rate_parity"; or a soft constraint, whose own bounds and options then hold too.
    max_gap : float, default=None
        The most that the largest group rate may exceed the smallest; 0.01 if no bound is given.
    min_ratio : float, default=None
        The least that the smallest group rate may be, as a share of the largest.
    method : {"reduction", "postprocess"}, default="reduction"
        The reduction refits the learner to favour fair decisions. Post-processing only corrects
        one fit, and also takes more than two classes.
    confidence_level : float, default=None
        Certifies the true gap at this level, on a held-out half of the rows, or raises a
        `CertificationError`.
    costs : dict, default=None
        The costs of the two errors, as in ``{"fp": 1, "fn": 3}``. By default, the learner's
        class weights.
    selection_rate : float, default=None
        Gives this share of the rows the positive class.
    pos_label : label, default=None
        The positive class of two. Needed where the goal depends on it, unless it is plain, as with
        0 and 1, booleans, or "no" and "yes".
    n_folds : "auto", int or None, default="auto"
        The folds in which the learner is refitted, so that the gap is set on scores like those of
        new rows. "auto" uses three for a learner that overfits, and otherwise none.
    group_model : classifier, default=None
        Estimates the unknown groups, as in `estimate_group_proba`.
    missing_values : list, default=None
        Further values of `sensitive_features` that mean unknown, as in `estimate_group_proba`.
    n_jobs : int, default=None
        The number of folds, and of group learners, fitted at a time.
    verbose : bool, default=False
        Whether to show the progress of the learner's fits.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the group model, the folds, and a learner that has no seed.

    Attributes
    ----------
    gap_, ratio_ : Estimate
        The gap and the ratio on the true groups, each with `value`, `low` and `high`. The
        interval is at 95%; in a certified model, each of its ends is at `confidence_level`.
    unconstrained_gap_ : Estimate
        The gap of the plain learner.
    accuracy_, accuracy_given_up_ : float
        The accuracy, and how much higher the plain learner's is.
    classes_ : ndarray
        The labels.
    groups_ : list
        The names of the groups.
    group_quality_ : dict or None
        The group model's held-out quality, as in `estimate_group_proba`.
    rule_ : Rule
        The fitted learners and their weights.
    n_fits_ : int
        How often the learner was fitted.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = fp.datasets.make_grouped(5000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> fair = fp.FairClassifier(LogisticRegression(), max_gap=0.02)
    >>> fair = fair.fit(data.X, data.y, sensitive_features=groups)
    >>> fair.gap_.value < 0.05 and fair.unconstrained_gap_.value > 0.2
    True
    >>> fair.predict(data.X[:3]).shape
    (3,)
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sensitive_features", "group_proba", "control_features", "clusters"], True
    )

    def __init__(
        self,
        estimator: Any,
        constraints: Any = "demographic_parity",
        *,
        max_gap: float | None = None,
        min_ratio: float | None = None,
        method: str = "reduction",
        confidence_level: float | None = None,
        costs: Mapping[str, float] | None = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        n_folds: str | int | None = "auto",
        group_model: Any = None,
        missing_values: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.method = method
        self.confidence_level = confidence_level
        self.costs = costs
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.n_folds = n_folds
        self.group_model = group_model
        self.missing_values = missing_values
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        group_proba: Any = None,
        control_features: Any = None,
        clusters: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit the learner, and find the most accurate decisions within the bounds.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            The features, in any form that `estimator` takes.
        y : array-like of shape (n_rows,)
            The labels, of any type.
        sensitive_features, group_proba : array-like, default=None
            The groups, as in `estimate_group_proba`. At least one is needed.
        control_features : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
            Groups are compared only among rows that agree in these.
        clusters : array-like of shape (n_rows,), default=None
            Rows with one value belong together, such as a person's visits or an oversampled row's
            copies. They share folds, and count once in the intervals.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights each row in the learner, the group rates and the accuracy.

        Returns
        -------
        self
        """
        with fresh_fit(self):
            goal = read_goal(self)
            level = read_confidence(self, goal)
            task = read_task(
                self,
                goal,
                X,
                y,
                sensitive_features=sensitive_features,
                group_proba=group_proba,
                control_features=control_features,
                clusters=clusters,
                sample_weight=sample_weight,
            )
            if level is None:
                assessor, answer = train(self, task, goal, held_out=0, level=0.95)
            else:  # one end of an interval is wrong half as often as the whole
                assessor, answer = train(self, task, goal, held_out=0.5, level=2 * level - 1)
                answer = certify(assessor, answer)
            self._adopt(assessor, answer)
            if np.ptp(assessor.decisions(answer)) == 0:
                warnings.warn(
                    "The most accurate model within the bounds gives every training row the same "
                    "decision. Loosen the bounds, or set costs or selection_rate.",
                    stacklevel=2,
                )
        return self

    def _adopt(self, assessor: Assessor, answer: Answer) -> Self:
        """Keep an answer and its figures, and nothing about the rows."""
        solver, task = assessor.solver, assessor.task
        if not answer.met:
            raise ValueError(
                "No decisions were found that meet the bounds. Loosen them, merge small groups, or "
                "give the learner features that tell more rows apart."
            )
        validate_data(self, task.X, skip_check_array=True)
        check_column_order(self, task.X, reset=True)
        decisions = assessor.decisions(answer)
        self.gap_, self.ratio_ = assessor.disparity(decisions)
        self.accuracy_ = task.accuracy(decisions)
        self.unconstrained_gap_, plain_accuracy = assessor.baseline
        self.accuracy_given_up_ = plain_accuracy - self.accuracy_
        self.classes_, self.groups_ = task.classes, assessor.estimator.groups
        self.group_quality_, self.n_fits_ = assessor.quality, solver.learner.n_fits
        self.rule_ = solver.rule(answer)
        task.group_columns.refuse_if_read(self.rule_.margins)
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's class. It depends on that row alone, and is the same on every call."""
        margins = self._margins(X)
        return self.classes_[decide(margins)]

    def decision_function(self, X: Any) -> Floats:
        """Return the scores that `predict` cuts at 0, or with more classes takes the largest of.

        They rank the rows after the correction for fairness. The bounds hold at that cut only.
        """
        margins = self._margins(X)
        return margins[0] if len(margins) == 1 else np.c_[np.zeros(margins.shape[1]), margins.T]

    def predict_proba(self, X: Any) -> Floats:
        """Return `decision_function` on a scale of 0 to 1, where the largest is `predict`'s class.

        It is neither a calibrated risk nor a chance with which to draw the decision.
        """
        return to_proba(self._margins(X)).T

    def _margins(self, X: Any) -> Floats:
        check_is_fitted(self, "rule_")
        check_column_order(self, X, reset=False)
        # A single column is for the learner to take or refuse. A ColumnTransformer finds its
        # columns by name, and does without those that it drops, such as the group.
        by_name = any(isinstance(step, ColumnTransformer) for step in self.rule_.steps[:1])
        if getattr(X, "ndim", 2) > 1 and not by_name:
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.rule_.margins(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_class = self.method == "postprocess"
        return tags
