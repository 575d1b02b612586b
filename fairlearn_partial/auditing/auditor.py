"""Measure a model's fairness on the true groups."""

from dataclasses import replace
from typing import Any

from fairlearn_partial._parameters import check_choice
from fairlearn_partial._types import Seed
from fairlearn_partial.auditing.report import AuditReport
from fairlearn_partial.auditing.rows import AuditRows, read_level
from fairlearn_partial.groups.reading import make_group_model


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    group_proba: Any = None,
    group_likelihood: Any = None,
    X: Any = None,
    clusters: Any = None,
    y_score: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    known_proba: Any = None,
    group_model: Any = None,
    missing_values: Any = None,
    proba_source: str | None = None,
    nonresponse: str = "random",
    missing_labels: str = "raise",
    infer_groups: bool = True,
    scope: str = "population",
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> AuditReport:
    """Estimate how any model's predictions differ between the true groups, with intervals.

    With some rows known, it uses cross-fitted augmented inverse probability weighting (AIPW), which
    is doubly robust. Groups must be missing at random: who is known may depend on X, the label and
    the prediction, but beyond those not on the group. With all rows known, the values are
    `MetricFrame`'s. With no known row, each figure is a range, which is no confidence interval.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or None
        Classes, or a continuous outcome. Selection rates need none.
    y_pred : array-like of shape (n_rows,)
        Decisions, or continuous predictions. Numbers count as continuous if some are not whole, or
        if more than 20 differ.
    sensitive_features, group_proba, group_likelihood
        The groups, as in `estimate_group_proba`. Beside known rows, probabilities are used only if
        those rows can test them, and so not if they were learnt from those rows.
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features), default=None
        Whatever may tell of a row's group, or of whether it is known. Without it, the intervals are
        about those of the known rows alone.
    clusters : array-like of shape (n_rows,), default=None
        Rows with one value belong together, such as a person's visits or an oversampled row's
        copies. They share a fold, and count once in a variance. Otherwise rows are independent.
    y_score : array-like of shape (n_rows,), default=None
        A score, or any other number, whose group means are wanted as `mean_score`.
    pos_label : label, default=None
        The positive class, unless it is plain, as with 0 and 1, booleans, or "no" and "yes".
    sample_weight : array-like of shape (n_rows,), default=None
        Sampling weights, whose scale does not matter. They are not counts of repeated rows.
    known_proba : array-like of shape (n_rows,), default=None
        Each row's chance of being known, such as a plan's. By default it is estimated. It is
        corrected if the data contradict it, as when some of those asked did not answer.
    group_model, missing_values, proba_source
        As in `estimate_group_proba`.
    nonresponse : {"random", "by_group"}, default="random"
        "by_group" lets not answering depend on the group itself. The unknown rows' groups then come
        from their `group_likelihood`, and each figure is a range. With "random", a likelihood tests
        the assumption, and if that fails, the report shows both answers.
    missing_labels : {"raise", "allow"}, default="raise"
        "allow" counts rows without a label in the metrics that need none, such as selection rates.
    infer_groups : bool, default=True
        If False, no group model is fitted, and the report gives worst-case bounds.
    scope : {"population", "rows"}, default="population"
        Whether the intervals are for the population that the rows were drawn from, or for these
        very rows. The latter shrink to nothing once every row is known.
    confidence_level : float, default=0.95
        The level of the two-sided intervals.
    n_jobs : int, default=None
        The number of learners fitted at a time.
    random_state : int, Generator, RandomState or None, default=0
        Draws the folds and seeds the learners.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> report = fp.audit(data.y, data.X[:, 0] > 0, sensitive_features=groups, X=data.X)
    >>> gap = report.gap("demographic_parity")
    >>> 0.4 < gap.low < gap.value < gap.high < 0.7
    True
    """
    level = read_level(confidence_level)
    check_choice(scope, "scope", ("population", "rows"))
    if not infer_groups and any(
        v is not None for v in (group_proba, group_likelihood, group_model)
    ):
        raise ValueError(
            "infer_groups is False. Leave out group_proba, group_likelihood and group_model."
        )
    rows = AuditRows(
        y_true,
        y_pred,
        y_score,
        X,
        sensitive_features,
        group_proba,
        group_likelihood,
        clusters,
        sample_weight,
        known_proba,
    )
    outcomes = rows.read_outcomes(pos_label, missing_labels)
    model = make_group_model(
        group_model,
        missing_values,
        n_jobs,
        random_state,
        proba_source=proba_source,
        nonresponse=nonresponse,
    )
    estimator = rows.fit_estimator(model, outcomes, infer=infer_groups, add_declared=True)
    estimator = replace(estimator, population=scope == "population")

    inferred = bool(infer_groups or estimator.known.all())
    method = estimator.methods[0] if inferred else "bounds"
    return AuditReport(estimator, outcomes, level, method, inferred)
