"""The soft-regularised network."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from fairlearn_partial._fitting import fresh_fit
from fairlearn_partial._inputs import check_aligned, read_clusters, read_weights
from fairlearn_partial._labels import positive_for_gap
from fairlearn_partial._parameters import check_choice, draw_seed
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.diagnostics import check_two_groups
from fairlearn_partial.groups.external import read_external
from fairlearn_partial.groups.membership import Membership, estimate_membership
from fairlearn_partial.groups.reading import make_group_model, read_group_table
from fairlearn_partial.inference.proxy import overall_attenuation
from fairlearn_partial.nets.base import Net
from fairlearn_partial.nets.batches import balanced, shuffled
from fairlearn_partial.nets.classifier import NetClassifier
from fairlearn_partial.nets.ensemble import BaggedGroupNetClassifier
from fairlearn_partial.nets.inputs import Inputs, is_dataset
from fairlearn_partial.nets.loss import CrossEntropy, SoftFairLoss
from fairlearn_partial.nets.training import Job

_N_GROUP_NETS = 8


@dataclass(kw_only=True, repr=False, eq=False)
class SoftFairNetClassifier(NetClassifier):
    """A neural network whose loss includes the gap between the true groups.

    It minimises `SoftFairLoss` with Adam. Unknown rows count towards each group by their
    probability of belonging there.

    Parameters
    ----------
    constraints : str, default="equalized_odds"
        "demographic_parity", "equalized_odds", "true_positive_rate_parity",
        "false_positive_rate_parity" or "error_rate_parity".
    fairness_weight : float, default=1.0
        The weight of the gap beside the cross-entropy. With 0, no groups are needed. It is raised
        where `group_proba` may hide part of the gap, and no known rows can tell.
    decision_weight : float, default=0.15
        The weight of the gap in decisions beside that in scores, as in `SoftFairLoss`.
    unknown_weight : float or None, default=None
        A number splits the penalty: that share goes to the gap among unknown rows, and the rest
        to the gap among known rows. None takes one gap over all rows.
    uncertainty : {None, "marginal", "bayesian"}, default="marginal"
        Whether to use one group model, the mean of an ensemble's probabilities, or the mean of
        its members' gaps. On a table, the default is one logistic regression for None, and
        otherwise the pooled learners of `estimate_group_proba`, with bootstrap members around
        them for "bayesian". With an ensemble of your own, None takes its mean too.
    group_model : classifier, default=None
        Estimates the unknown groups, as in `estimate_group_proba`. If X is not a table, the
        default is a `BaggedGroupNetClassifier` of 8 copies of this network.
    pos_label : label, default=None
        The positive class of two. Needed for true and false positive rate parity, unless it is
        plain, as with 0 and 1, booleans, or "no" and "yes".
    missing_values : list, default=None
        Further values of `sensitive_features` that mean unknown, as in `estimate_group_proba`.
    hidden_layer_sizes : sequence of int, default=(512, 64)
        The ReLU layers of the default network.
    module : torch module or class, default=None
        Takes the place of the default network, and gets X unscaled. An instance is copied with
        its weights. If it does not end in one logit for each class, it gets a last layer that does.
    max_epochs : int, default=100
        The most passes over the training rows.
    batch_size : int or "auto", default="auto"
        By default a thirtieth of the rows: at least 64, and 50 for each group; at most 1,000 for a
        table, and 128 otherwise.
    learning_rate : float, default=0.002
        Adam's step size.
    weight_decay : float, default=0.0001
        Adam's L2 penalty.
    patience : int or None, default=5
        Training stops after this many epochs without a better validation loss, penalty included,
        and keeps the best epoch. None trains on all rows for `max_epochs`.
    validation_fraction : float, default=0.1
        The share of rows held out. Where that is under 20 rows, the training loss decides.
    momentum : float, default=0.2
        The weight of the newest batch in the running gaps. 1 penalises each batch's own gap.
    balanced_batches : bool, default=False
        Draws equally many rows from each known group and from the unknown rows, for each label if
        the notion compares by label. The scores are then those of equally common classes.
    fitted_prior : bool, default=False
        Divides the unknown rows' weights by the groups' shares among the known rows, and not by
        their own sum. It needs a number as `unknown_weight`.
    callbacks : list, default=None
        skorch callbacks.
    device : str or torch.device, default="auto"
        "auto" takes a GPU if there is one. "accelerate" trains in all the processes of
        ``accelerate launch``.
    n_jobs : int, default=None
        The number of group learners fitted at a time, and of processes that read a Dataset.
    verbose : bool, default=False
        Shows a progress bar.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the group model, the weights and the batches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    groups_ : list
        The names of the groups.
    group_quality_ : dict or None
        The group model's held-out quality, as in `estimate_group_proba`.
    module_ : torch module
        The trained network, which gives logits.
    encoder_ : object or None
        Turns a table into the default network's input.
    history_ : skorch.history.History
        `train_loss`, `valid_loss` and whatever callbacks record, for each epoch.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> net = fp.SoftFairNetClassifier(constraints="demographic_parity", hidden_layer_sizes=[32])
    >>> scores = net.fit(data.X, data.y, sensitive_features=groups).predict_proba(data.X)[:, 1]
    >>> in_a = data.sensitive_features == "A"
    >>> print(abs(scores[in_a].mean() - scores[~in_a].mean()) < 0.05)
    True
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sensitive_features", "group_proba", "clusters"], True
    )

    constraints: str = "equalized_odds"
    fairness_weight: float = 1.0
    decision_weight: float = 0.15
    unknown_weight: float | None = None
    uncertainty: str | None = "marginal"
    group_model: Any = None
    pos_label: Any = None
    missing_values: Any = None
    momentum: float = 0.2
    balanced_batches: bool = False
    fitted_prior: bool = False

    def fit(
        self,
        X: Any,
        y: Any = None,
        sensitive_features: Any = None,
        *,
        group_proba: Any = None,
        clusters: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Estimate the unknown groups, and train the network.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or torch Dataset
            A table, which may hold text categories and missing values unless there is a `module`;
            an array of images; or a Dataset of tensors, or of tuples that start with one.
        y : array-like of shape (n_rows,)
            The labels. They may be left out where a Dataset yields pairs of input and label.
        sensitive_features, group_proba : array-like, default=None
            The groups, as in `estimate_group_proba`. With neither, the network warns and trains
            without the penalty.
        clusters : array-like of shape (n_rows,), default=None
            Rows with one value, such as a person's visits, share a fold of the group model, and a
            side of the validation split.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights each row in the cross-entropy and in the group means.

        Returns
        -------
        self
        """
        with fresh_fit(self):
            check_choice(self.uncertainty, "uncertainty", (None, "marginal", "bayesian"))
            loss = SoftFairLoss(
                self.constraints,
                fairness_weight=self.fairness_weight,
                decision_weight=self.decision_weight,
                unknown_weight=self.unknown_weight,
                momentum=self.momentum,
            )
            groups = {"sensitive_features": sensitive_features, "group_proba": group_proba}
            groups |= {"clusters": clusters, "sample_weight": sample_weight}
            given = sensitive_features is not None or group_proba is not None
            if given:  # As a mitigator's learner, it gets no groups, and y with a new index.
                check_aligned(X=X, y=y, **groups)
            X, inputs, rng = self._start(X)
            labels = self._read_labels(y, inputs)
            weights = read_weights(sample_weight, len(labels))
            extras: dict[str, Any] = {"sample_weight": weights}
            group = np.full(len(labels), -1)
            self.groups_, self.group_quality_ = [], None

            if given and (self.fairness_weight > 0 or self.balanced_batches):
                loss.positive = positive_for_gap(self.classes_, self.pos_label, loss.notion)
                membership = self._read_groups(X, labels, inputs, rng, groups)
                self._suit(loss, membership, weights, X if inputs.is_table else None, labels)
                self.groups_, self.group_quality_ = membership.groups, membership.quality
                extras |= {"group_proba": membership.members, "known": membership.known}
                group = np.where(membership.known, membership.proba.argmax(axis=1), -1)
            elif self.fairness_weight > 0:
                warnings.warn(
                    "No groups were given, so the network is trained without its fairness penalty. "
                    "Pass sensitive_features or group_proba to fit, or set fairness_weight=0.",
                    stacklevel=2,
                )

            cells = (group + 1) * len(self.classes_) + labels
            rows, held_out = self._split(weights, cells, read_clusters(clusters, len(labels)), rng)
            size = self._batch_size(inputs, len(rows), least=50 * len(self.groups_))
            sampler = shuffled(rows, size)
            if self.balanced_batches:
                cells = cells if loss.notion.is_by_label else group + 1
                sampler = balanced(rows, cells, size, -(-len(rows) // size))
                weights[held_out] /= np.bincount(cells[held_out])[cells[held_out]]

            def make_job() -> Job:
                module = self._network(inputs, len(self.classes_))
                if "group_proba" not in extras:
                    return Job(module, CrossEntropy(), labels, extras, sampler, held_out)
                # Few validation rows can show a small gap by chance before the penalty has acted.
                return Job(module, loss, labels, extras, sampler, held_out, warm_up_steps=150)

            self._train(make_job, inputs, rng)
        return self

    def _read_groups(
        self, X: Any, labels: Ints, inputs: Inputs, rng: np.random.Generator, groups: dict[str, Any]
    ) -> Membership:
        """Read the groups. Group networks are recalibrated on their out-of-bag predictions."""
        classifier, seed = self.group_model, draw_seed(rng)
        if classifier is None and inputs.is_table and self.uncertainty is None:
            classifier = LogisticRegression(max_iter=1000)
        elif classifier is None and not inputs.is_table:
            shared = {field.name: getattr(self, field.name) for field in fields(Net)}
            n_nets = 1 if self.uncertainty is None else _N_GROUP_NETS
            classifier = BaggedGroupNetClassifier(n_estimators=n_nets, **shared)
            classifier.set_params(callbacks=None, random_state=seed)
        model = make_group_model(classifier, self.missing_values, self.n_jobs, seed)
        are_nets = isinstance(model.estimator, BaggedGroupNetClassifier)
        if is_dataset(X) and not are_nets:
            raise ValueError(
                "Only a BaggedGroupNetClassifier can be the group_model of a Dataset. Pass one, or "
                "pass your own model's probabilities as group_proba."
            )
        features = np.zeros((len(labels), 1)) if are_nets and not inputs.is_table else X
        table, group_columns = read_group_table(model, features, self.classes_[labels], **groups)
        group_columns.refuse()

        data = table.data
        if are_nets:
            if data.external is None and data.recorded.group.min() < 0 < data.recorded.group.max():
                members = read_external(model._fit_once(X, data, out_of_bag=True), len(labels))
                table = replace(table, data=replace(data, external=members))
            model.set_params(estimator=None)
        return estimate_membership(model, table, ensemble=self.uncertainty == "bayesian")

    def _suit(
        self, loss: SoftFairLoss, membership: Membership, weights: Floats, table: Any, labels: Ints
    ) -> None:
        """Tell the loss how the probabilities turn into a gap."""
        check_two_groups(membership.groups)
        if not self.fitted_prior:
            loss.fairness_weight /= overall_attenuation(membership, weights, table, labels)
            return
        if self.unknown_weight is None or not membership.known.any():
            raise ValueError(
                "fitted_prior needs known rows, and a number as unknown_weight, such as 0.5."
            )
        counted = loss.notion.tables(len(self.classes_), loss.positive)[1]
        mass = counted[:, labels] * (weights * membership.known) @ membership.proba + 0.5
        loss.group_prior = torch.tensor(mass / mass.sum(axis=1, keepdims=True))
