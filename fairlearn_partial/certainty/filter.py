"""Train on the rows whose group is certain, or on those whose group is not."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, TransformerTags, get_tags
from sklearn.utils.metaestimators import available_if

from fairlearn_partial._fitting import check_features, fresh_fit
from fairlearn_partial._format import Versioned
from fairlearn_partial._inputs import check_aligned
from fairlearn_partial._labels import positive_for_gap, read_classes
from fairlearn_partial._parameters import check_choice, check_number, draw_seed, make_rng
from fairlearn_partial._statistics import read_notion
from fairlearn_partial._tables import count_rows, is_documents, take_rows
from fairlearn_partial._types import Floats, Mask, Seed
from fairlearn_partial.certainty import handover
from fairlearn_partial.certainty.delegate import DelegateMixin
from fairlearn_partial.certainty.ensemble import entropy, fit_ensemble
from fairlearn_partial.certainty.judge import MEASURES, fit_judge, read_rows
from fairlearn_partial.certainty.mitigators import notion_of
from fairlearn_partial.certainty.plots import PlotsMixin
from fairlearn_partial.certainty.search import Trial, search
from fairlearn_partial.certainty.uncertainty import GroupUncertainty
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.membership import estimate_membership
from fairlearn_partial.groups.reading import make_group_model
from fairlearn_partial.groups.table import GroupTable


@dataclass(repr=False, eq=False)
class CertaintyFilter(Versioned, DelegateMixin, PlotsMixin, BaseEstimator):
    """Prune training rows by how sure an ensemble is of their group.

    With `estimator`, it is a classifier that trains on the rows kept and predicts every row.
    Without, it prunes for you: see `fit_resample`. In training, a known row counts as certain.

    Parameters
    ----------
    estimator : estimator, default=None
        Is fitted on the rows kept. It gets their likeliest groups if it takes groups, in `predict`
        too if it needs them there. In a Pipeline, that applies to the last step.
    threshold : float or "auto", default="auto"
        A row is certain below this many nats. With an estimator, "auto" tries keeping 20% to 100%
        of the unknown rows, and keeping all with groups drawn from calibrated probabilities. It
        takes the most accurate choice whose gap on the whole population is within 0.005 of the
        smallest, or of 0.01. Without an estimator, it is the unknown rows' median.
    keep : {"certain", "uncertain", "weighted"}, default="certain"
        "uncertain" hands on no groups. "weighted" ignores the threshold: it keeps every row, and
        weights it in the constraint by ``1 - entropy / ln K``.
    measure : {"entropy", "mutual_information", "conformal"}, default="entropy"
        The entropy of the members' mean; the part of it that comes from their disagreement; or
        whether a row's split-conformal set holds exactly one group, which needs no threshold.
    confidence_level : float, default=0.95
        How often a conformal set holds the true group. Half of the known rows calibrate them.
    group_model : classifier, default=None
        The ensemble, which sees X alone: `BaggedGroupClassifier` by default, another of ours, a
        forest, a bagging model, or any classifier as an ensemble of one. A `FrozenEstimator` is
        not refitted.
    constraints : str, default=None
        The notion whose gap "auto" measures: by default the estimator's, or demographic parity.
    pos_label : label, default=None
        The positive class of two, as in `FairClassifier`; by default the estimator's.
    missing_values : list, default=None
        Further values of `sensitive_features` that mean unknown, as in `estimate_group_proba`.
    n_jobs : int, default=None
        The number of models fitted at a time.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the ensemble, the search, and an estimator that has no seed of its own.

    Attributes
    ----------
    groups_ : list
        The names of the groups.
    threshold_ : float
        The threshold in use; infinite where all rows count as certain.
    share_kept_ : float
        The share of the training rows that stayed.
    search_ : DataFrame or None
        For each choice that "auto" tried: its `threshold`, whether its groups were `drawn`, its
        `share_kept`, `accuracy` and `gap`, and whether it was `chosen`.
    estimator_ : estimator
        The fitted estimator. fairlearn's mitigators know the labels as 0 and 1.
    classes_ : ndarray
        The labels.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(1000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> sieve = fp.CertaintyFilter(threshold=0.3).fit(data.X, sensitive_features=groups)
    >>> print(sieve.entropy(sieve.transform(data.X)).max() < 0.3)
    True
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sensitive_features", "group_proba", "control_features", "clusters"], True
    )

    estimator: Any = None
    _: KW_ONLY
    threshold: float | str = "auto"
    keep: str = "certain"
    measure: str = "entropy"
    confidence_level: float = 0.95
    group_model: Any = None
    constraints: str | None = None
    pos_label: Any = None
    missing_values: Any = None
    n_jobs: int | None = None
    random_state: Seed = 0

    def fit(
        self,
        X: Any,
        y: Any = None,
        sensitive_features: Any = None,
        *,
        group_proba: Any = None,
        clusters: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the ensemble, settle the threshold, and fit the estimator on the rows kept.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            The features.
        y : array-like of shape (n_rows,), default=None
            The labels, which an estimator needs.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
            The recorded groups, as in `estimate_group_proba`.
        group_proba : array-like of shape (n_rows,), (n_rows, K) or (n_rows, M, K), default=None
            Takes the place of the ensemble, as it is. Methods that judge other rows then need
            theirs.
        clusters : array-like of shape (n_rows,), default=None
            Rows with one value, such as a person's visits, are drawn and held out together. An
            estimator that takes `clusters` gets them too.
        sample_weight, control_features, **params
            For the estimator's `fit`. Those with an entry for each row are pruned with X.

        Returns
        -------
        self
        """
        named = {
            "clusters": clusters,
            "sample_weight": sample_weight,
            "control_features": control_features,
        }
        params |= {name: value for name, value in named.items() if value is not None}
        self._fit(X, y, sensitive_features, group_proba, params)
        return self

    def fit_resample(
        self,
        X: Any,
        y: Any = None,
        sensitive_features: Any = None,
        *,
        group_proba: Any = None,
        **params: Any,
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Fit, and return what to train on; the parameters are those of `fit`.

        Returns
        -------
        X, y
            The rows kept.
        params : dict
            The other arguments for those rows, ready for ``mitigator.fit(X, y, **params)``. The
            likeliest groups are `sensitive_features`, unless `keep` is "uncertain". "weighted"
            adds the `certainty` that our parity constraints take. fairlearn's own take neither that
            nor `clusters` or `sample_weight`.
        """
        kept, params = self._fit(X, y, sensitive_features, group_proba, params)
        rows = np.flatnonzero(kept)
        params = handover.select(rows, len(kept), params)
        return take_rows(X, rows), None if y is None else take_rows(y, rows), params

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the rows of X that are kept. With y, use `fit_resample`."""
        if y is not None:
            raise ValueError(
                "fit_transform cannot drop rows from y, so CertaintyFilter cannot stand in the "
                "middle of a plain Pipeline. Build it with fairlearn_partial.make_pipeline, make "
                "CertaintyFilter(estimator=...) its last step, or call fit_resample."
            )
        return self.fit_resample(X, **params)[0]

    def entropy(self, X: Any, *, group_proba: Any = None) -> Floats:
        """Return the entropy of the ensemble's mean prediction for each row, from 0 to ln K."""
        proba = self._judge(X, None, group_proba).proba
        return entropy(proba).clip(0, np.log(proba.shape[1]))

    def uncertainty(self, X: Any, *, group_proba: Any = None) -> Floats:
        """Return each row's `measure`. A conformal set gives 0 if it has one group, else ln K."""
        return self._judge(X, None, group_proba).uncertainty

    @available_if(lambda sieve: sieve.measure == "conformal")
    def group_sets(self, X: Any, *, group_proba: Any = None) -> Mask:
        """Return whether each of `groups_` is in each row's conformal set."""
        return self._judge(X, None, group_proba).proba >= self.judge_.cutoff

    def get_support(
        self, X: Any, *, sensitive_features: Any = None, group_proba: Any = None
    ) -> Mask:
        """Return whether each row is kept. Rows known in `sensitive_features` count as certain."""
        return self._judge(X, sensitive_features, group_proba).support(self.keep, self.threshold_)

    def transform(self, X: Any, *, sensitive_features: Any = None, group_proba: Any = None) -> Any:
        """Return the rows of X that `get_support` keeps."""
        X = check_features(self, X, reset=False)
        assessed = self.judge_.assess(X, sensitive_features, group_proba)
        return take_rows(X, np.flatnonzero(assessed.support(self.keep, self.threshold_)))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since `transform` returns rows of X in the form that they came in."""
        return self

    def _fit(
        self, X: Any, y: Any, sensitive_features: Any, group_proba: Any, params: dict[str, Any]
    ) -> tuple[Mask, dict[str, Any]]:
        """Fit, and return which rows are kept, and the next step's arguments for all rows."""
        with fresh_fit(self):
            self._check_parameters()
            groups = {"sensitive_features": sensitive_features, "group_proba": group_proba}
            check_aligned(X=X, y=y, **groups, **params)
            X = check_features(self, X, reset=True)
            seed, labels, model = draw_seed(make_rng(self.random_state)), None, None
            if y is not None or self.estimator is not None:
                self.classes_, codes = read_classes(y, count_rows(X))
                labels = self.classes_[codes]
            if self.estimator is not None:
                model = handover.prepare(
                    self.estimator, self.keep, self.classes_, self.pos_label, seed
                )
            ensemble = make_group_model(self.group_model, self.missing_values, self.n_jobs, seed)
            data = read_rows(X, ensemble, clusters=params.get("clusters"), **groups)
            if model is not None:
                model.check_size(len(data.recorded.intersections))
            self.judge_, assessed = fit_judge(
                X, ensemble, data, self.measure, self.confidence_level
            )
            self.groups_, self.search_ = assessed.recorded.names, None
            params = params | assessed.handed_on(self.keep)

            if self.keep == "weighted":
                self.threshold_ = np.inf
            elif self.measure == "conformal":
                self.threshold_ = np.log(len(self.groups_)) / 2
            elif not isinstance(self.threshold, str):
                self.threshold_ = float(self.threshold)
            elif model is None:
                self.threshold_ = assessed.quantile(self.keep, 0.5)
            else:
                self._check_support(assessed, assessed.quantile(self.keep, 1), labels)
                trial = Trial(model, X, labels, params)
                self.search_, params = self._search(trial, assessed, ensemble, data)
                self.threshold_ = self.search_["threshold"][self.search_["chosen"]].item()

            self._check_support(assessed, self.threshold_, labels)
            kept = assessed.support(self.keep, self.threshold_)
            self.share_kept_ = float(kept.mean())
            if model is not None:
                self.handover_ = Trial(model, X, labels, params).fit(np.flatnonzero(kept))
                self.estimator_ = self.handover_.estimator
        return kept, params

    def _check_parameters(self) -> None:
        check_choice(self.keep, "keep", ("certain", "uncertain", "weighted"))
        check_choice(self.measure, "measure", tuple(MEASURES))
        check_number(self.confidence_level, "confidence_level", 0.01, 1)
        if self.constraints is not None:
            read_notion(self.constraints)
        if self.threshold != "auto":
            if self.threshold != np.inf:
                check_number(self.threshold, "threshold, unless it is 'auto',")
            if self.measure == "conformal":
                raise ValueError("Conformal sets take no threshold. Set confidence_level instead.")

    def _check_support(self, assessed: GroupUncertainty, threshold: float, labels: Any) -> None:
        if (fault := assessed.fault(self.keep, threshold, labels)) is not None:
            setting = f"threshold={threshold:.3g}"
            if self.measure == "conformal":
                setting = f"confidence_level={self.confidence_level}"
            raise ValueError(
                f"keep={self.keep!r} with {setting} leaves {fault}. The {self.measure} ranges from "
                f"{assessed.uncertainty.min():.3g} to {assessed.uncertainty.max():.3g} nats, and "
                f"the {assessed.known.sum()} known rows count as certain. Keep more rows."
            )

    def _search(
        self,
        trial: Trial,
        assessed: GroupUncertainty,
        ensemble: GroupProbaEstimator,
        data: GroupData,
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        name, model = self.constraints, trial.handover
        notion = notion_of(model.estimator) if name is None else read_notion(name)
        positive = positive_for_gap(self.classes_, model.pos_label, notion)
        refit = partial(fit_ensemble, ensemble, trial.X, data) if data.external is None else None
        # The ensemble ignores y and is not calibrated, so its probabilities would misjudge a gap.
        reader = ensemble.estimator if is_documents(trial.X) and data.external is None else None
        stack = GroupProbaEstimator(reader, n_jobs=self.n_jobs, random_state=model.seed)
        data = replace(data, weights=trial.weights)
        table = GroupTable(trial.X, pd.Series(trial.y), data, trial.strata)
        membership = estimate_membership(stack, table)
        return search(trial, assessed, membership, self.keep, notion, positive, refit, self.n_jobs)

    def _judge(
        self, X: Any, sensitive_features: Any = None, group_proba: Any = None
    ) -> GroupUncertainty:
        X = check_features(self, X, reset=False)
        return self.judge_.assess(X, sensitive_features, group_proba)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.transformer_tags = TransformerTags()
        if self.estimator is not None:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
            tags.target_tags.required = True
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags
