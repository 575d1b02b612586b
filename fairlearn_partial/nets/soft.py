"""The soft-regularised network."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from fairlearn_partial._fitting import fresh_fit
from fairlearn_partial._inputs import check_aligned, read_clusters, read_weights
from fairlearn_partial._labels import positive_for_gap
from fairlearn_partial._parameters import check_choice, draw_seed
from fairlearn_partial._statistics import read_notion
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.diagnostics import check_two_groups
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.external import read_external
from fairlearn_partial.groups.membership import Membership, estimate_membership
from fairlearn_partial.groups.reading import make_group_model, read_group_table
from fairlearn_partial.groups.table import GroupTable
from fairlearn_partial.inference.fitting import fit_mean_estimator
from fairlearn_partial.inference.intervals import Estimate
from fairlearn_partial.inference.proxy import overall_attenuation
from fairlearn_partial.nets.base import Net
from fairlearn_partial.nets.batches import balanced, shuffled
from fairlearn_partial.nets.classifier import NetClassifier
from fairlearn_partial.nets.devices import seeded
from fairlearn_partial.nets.ensemble import BaggedGroupNetClassifier
from fairlearn_partial.nets.gap import expected_gap
from fairlearn_partial.nets.inputs import Inputs, is_dataset
from fairlearn_partial.nets.loss import CrossEntropy, SoftFairLoss
from fairlearn_partial.nets.modules import Adapted
from fairlearn_partial.nets.parameters import net_parameters
from fairlearn_partial.nets.training import Job

_N_GROUP_NETS = 8
_IN_SAMPLE = "no rows were held out, so this is the gap that training saw"


@net_parameters
class SoftFairNetClassifier(NetClassifier):
    """A neural network whose loss includes the gap between the true groups.

    It minimises `SoftFairLoss`. Unknown rows count towards each group by their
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
    proba_source : {None, "features", "outside"}, default=None
        Where `group_proba` came from, as in `estimate_group_proba`.
    nonresponse : {"random", "by_group"}, default="random"
        Whether not answering may depend on the group itself. That needs `group_likelihood`.
    hidden_layer_sizes : sequence of int, default=(512, 64)
        The ReLU layers of the default network.
    module : torch module or class, default=None
        Takes the place of the default network, and gets X unscaled. An instance is copied with
        its weights, and no layer of it is changed. A part whose parameters are all frozen runs in
        evaluation mode.
    module_output : {"auto", "logits", "probabilities", "features"}, default="auto"
        What `module` gives. Logits and probabilities come one for each class, or as a single one
        for the second of two. A linear layer is trained after features. "auto" reads probabilities
        where the module ends in a sigmoid or a softmax, or its rows sum to one, and otherwise
        logits. It reads any other number of outputs as features, but refuses them from a trainable
        linear layer or a softmax.
    max_epochs : int, default=100
        The most passes over the training rows.
    batch_size : int or "auto", default="auto"
        By default a thirtieth of the rows: at least 64, and 50 for each group; at most 1,000 for a
        table, and 128 otherwise.
    optimizer : class of torch.optim, default=torch.optim.Adam
        The optimizer.
    learning_rate : float, default=0.002
        Its step size.
    weight_decay : float, default=0.0001
        Its `weight_decay`, if it takes one.
    patience : int or None, default=5
        Training stops after this many epochs without a better validation loss, penalty included,
        and keeps the best epoch. None trains for `max_epochs`.
    validation_fraction : float, default=0.1
        The share of rows that is held out, if stopping or `gap_` needs any. Where that is under 20
        rows, none are, and the training loss decides.
    warm_start : bool, default=False
        Makes `fit` go on from the last fit, as `partial_fit` does.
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
        Shows skorch's progress bar and table of epochs.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the group model, the weights, the batches, and a Dataset's draws from torch.
    **prefixed
        As in skorch, `module__*`, `optimizer__*` and `callbacks__*` are passed on to those.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    gap_ : Estimate or None
        The gap in decisions on the true groups, with `value`, `low` and `high`. The interval is at
        95%. It is measured on the held-out rows, and is None if no groups were given.
    groups_ : list
        The names of the groups.
    group_quality_ : dict or None
        The group model's held-out quality, as in `estimate_group_proba`.
    module_ : torch module
        The trained network: a copy of `module`, or, if that gives features, the copy as `body` and
        the layer after it as `head`.
    encoder_ : object or None
        Turns a table into the default network's input.
    history_ : skorch.history.History
        `train_loss`, `valid_loss` and whatever callbacks record, for each epoch.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> net = fp.SoftFairNetClassifier(constraints="demographic_parity", max_epochs=4)
    >>> scores = net.fit(data.X, data.y, sensitive_features=groups).predict_proba(data.X)[:, 1]
    >>> in_a = data.sensitive_features == "A"
    >>> print(abs(scores[in_a].mean() - scores[~in_a].mean()) < 0.05)
    True
    >>> net.gap_.low
    0.0
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sensitive_features", "group_proba", "group_likelihood", "clusters"], True
    )
    __metadata_request__partial_fit: ClassVar = __metadata_request__fit

    constraints: str = "equalized_odds"
    fairness_weight: float = 1.0
    decision_weight: float = 0.15
    unknown_weight: float | None = None
    uncertainty: str | None = "marginal"
    group_model: Any = None
    pos_label: Any = None
    missing_values: Any = None
    proba_source: str | None = None
    nonresponse: str = "random"
    momentum: float = 0.2
    balanced_batches: bool = False
    fitted_prior: bool = False
    warm_start: bool = False

    def fit(
        self,
        X: Any,
        y: Any = None,
        sensitive_features: Any = None,
        *,
        group_proba: Any = None,
        group_likelihood: Any = None,
        clusters: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Estimate the unknown groups, and train the network.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, torch Dataset or dict
            A table, which may hold text categories and missing values unless there is a `module`;
            an array of images; a dict of arrays, which `module` gets as keywords; or a Dataset of
            tensors, of such dicts, or of tuples that start with either.
        y : array-like of shape (n_rows,)
            The labels. They may be left out where a Dataset yields pairs of input and label.
        sensitive_features, group_proba, group_likelihood : array-like, default=None
            The groups, as in `estimate_group_proba`. With none, the network warns and trains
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
        groups = {"sensitive_features": sensitive_features, "group_proba": group_proba}
        groups["group_likelihood"] = group_likelihood
        rows = {"clusters": clusters, "sample_weight": sample_weight}
        with self._resumed() if self.warm_start and self._is_trained else fresh_fit(self):
            self._fit(X, y, None, groups, rows)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sensitive_features: Any = None,
        *,
        classes: Any = None,
        group_proba: Any = None,
        group_likelihood: Any = None,
        clusters: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train for up to `max_epochs` more epochs, as skorch does.

        The weights, the optimizer's state, the encoder and the history go on. The groups and `gap_`
        are estimated from this call's rows alone. A call that fails leaves the network as it was.

        Parameters
        ----------
        X, y, sensitive_features, group_proba, group_likelihood, clusters, sample_weight
            As in `fit`.
        classes : array-like, default=None
            All labels, in case the first call's rows lack some.

        Returns
        -------
        self
        """
        groups = {"sensitive_features": sensitive_features, "group_proba": group_proba}
        groups["group_likelihood"] = group_likelihood
        rows = {"clusters": clusters, "sample_weight": sample_weight}
        with self._resumed() if self._is_trained else fresh_fit(self):
            self._fit(X, y, classes, groups, rows)
        return self

    @contextmanager
    def _resumed(self) -> Iterator[None]:
        """Go on with a copy of the module, and return to the last fit if this one fails."""
        before = dict(vars(self))
        self.module_ = copy.deepcopy(self.module_)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(
        self, X: Any, y: Any, classes: Any, groups: dict[str, Any], rows: dict[str, Any]
    ) -> None:
        check_choice(self.uncertainty, "uncertainty", (None, "marginal", "bayesian"))
        loss = SoftFairLoss(
            self.constraints,
            fairness_weight=self.fairness_weight,
            decision_weight=self.decision_weight,
            unknown_weight=self.unknown_weight,
            momentum=self.momentum,
        )
        given = any(value is not None for value in groups.values())
        if given:  # As a mitigator's learner, it gets no groups, and y with a new index.
            check_aligned(X=X, y=y, **groups, **rows)
        elif self.fairness_weight > 0:
            warnings.warn(
                "No groups were given, so the network is trained without its fairness penalty. "
                "Pass sensitive_features, group_proba or group_likelihood to fit, or set "
                "fairness_weight=0.",
                stacklevel=3,
            )
        X, inputs, rng = self._start(X)
        labels = self._read_labels(y, inputs, classes)
        weights = read_weights(rows["sample_weight"], len(labels))
        clusters = read_clusters(rows["clusters"], len(labels))
        self.groups_, self.group_quality_ = [], None
        self.gap_: Estimate | None = None
        if not given:
            split = self._split(weights, labels, clusters, rng)
            self._train_on(inputs, labels, np.full(len(labels), -1), weights, split, rng)
            return

        loss.positive = positive_for_gap(self.classes_, self.pos_label, loss.notion)
        model, table = self._read_groups(X, labels, inputs, rng, groups | rows)
        group, n_classes = table.data.recorded.group, len(self.classes_)
        cells = (group + 1) * n_classes + labels
        train, held_out = self._split(weights, cells, clusters, rng, for_gap=True)
        table, membership, reads_X = self._estimate_groups(
            model, X, table, held_out, inputs.is_table
        )
        self.groups_, self.group_quality_ = membership.groups, membership.quality
        unmodelled = replace(membership, evidence=None, quality=None)
        self._suit(loss, membership if reads_X else unmodelled, weights, labels)
        penalty = (loss, membership) if self.fairness_weight > 0 else None
        self._train_on(inputs, labels, group, weights, (train, held_out), rng, penalty)

        # A network memorises its rows, and leans towards the known ones, which would mislead AIPW.
        tested = held_out if len(held_out) else train
        with seeded(0, inputs.device):  # for a Dataset that augments its items
            decisions = self._predict_rows(inputs, tested).argmax(axis=1)
        estimator = fit_mean_estimator(model, table, membership).take(tested)
        outcomes = labels[tested], decisions, n_classes, loss.positive
        self.gap_ = expected_gap(estimator, loss.notion, *outcomes)
        if tested is train:
            self.gap_ = replace(self.gap_, low=np.nan, high=np.nan, reason=_IN_SAMPLE)

    def _train_on(
        self,
        inputs: Inputs,
        labels: Ints,
        group: Ints,
        weights: Floats,
        split: tuple[Ints, Ints],
        rng: np.random.Generator,
        penalty: tuple[SoftFairLoss, Membership] | None = None,
    ) -> None:
        """Train on the first rows of `split`, and validate on the others."""
        train, held_out = split
        size = self._batch_size(inputs, len(train), least=50 * len(self.groups_))
        sampler, extras = shuffled(train, size), {"sample_weight": weights.copy()}
        if self.balanced_batches:
            is_by_label = read_notion(self.constraints).is_by_label
            cells = (group + 1) * len(self.classes_) + labels * is_by_label
            sampler = balanced(train, cells, size, -(-len(train) // size))
            extras["sample_weight"][held_out] /= np.bincount(cells[held_out])[cells[held_out]]

        def make_job() -> Job:
            if not self._is_trained:
                module = self._network(inputs, len(self.classes_))
            elif self.module_output_ is None:
                module = self.module_
            else:
                module = Adapted(self.module_, self.module_output_)
            if penalty is None:
                return Job(module, CrossEntropy(), labels, extras, sampler, held_out)
            loss, membership = penalty
            of_rows = extras | {"group_proba": membership.members, "known": membership.known}
            # Few validation rows can show a small gap by chance before the penalty has acted.
            return Job(module, loss, labels, of_rows, sampler, held_out, warm_up_steps=150)

        self._train(make_job, inputs, rng)

    def _read_groups(
        self, X: Any, labels: Ints, inputs: Inputs, rng: np.random.Generator, groups: dict[str, Any]
    ) -> tuple[GroupProbaEstimator, GroupTable]:
        """Return the group model, unfitted, and the rows for it."""
        classifier, seed = self.group_model, draw_seed(rng)
        if classifier is None and inputs.is_table and self.uncertainty is None:
            classifier = LogisticRegression(max_iter=1000)
        elif classifier is None and not inputs.is_table:
            classifier = self._group_nets(inputs).set_params(random_state=seed)
        stated: Any = {"proba_source": self.proba_source, "nonresponse": self.nonresponse}
        model = make_group_model(classifier, self.missing_values, self.n_jobs, seed, **stated)
        are_nets = isinstance(model.estimator, BaggedGroupNetClassifier)
        if is_dataset(X) and not are_nets:
            raise ValueError(
                "Only a BaggedGroupNetClassifier can be the group_model of a Dataset. Pass one, or "
                "pass your own model's probabilities as group_proba."
            )
        features = np.zeros((len(labels), 1)) if are_nets and not inputs.is_table else X
        table, group_columns = read_group_table(model, features, self.classes_[labels], **groups)
        group_columns.refuse()
        return model, table

    def _group_nets(self, inputs: Inputs) -> BaggedGroupNetClassifier:
        """Return copies of this network, which train in the same way, to learn the groups."""
        shared = {field.name: getattr(self, field.name) for field in fields(Net)}
        shared |= self._prefixed("optimizer__") | {"callbacks": None}
        if self.module is not None:
            shared |= {"module": self._new_trunk(inputs), "module_output": "features"}
            shared["optimizer__param_groups"] = [
                ("*.body.module." + pattern.removeprefix("body."), settings)
                for pattern, settings in shared.get("optimizer__param_groups", [])
            ]
        n_nets = 1 if self.uncertainty is None else _N_GROUP_NETS
        return BaggedGroupNetClassifier(n_estimators=n_nets, **shared)

    def _estimate_groups(
        self, model: GroupProbaEstimator, X: Any, table: GroupTable, held_out: Ints, is_table: bool
    ) -> tuple[GroupTable, Membership, bool]:
        """Fit the group model without the held-out rows, and return the table and its membership.

        Group networks are recalibrated on their out-of-bag predictions, which join the table. The
        last result is whether any model of the groups has read X.
        """
        data, weights, reads_X = table.data, table.data.weights.copy(), True
        weights[held_out] = 0
        if isinstance(model.estimator, BaggedGroupNetClassifier):
            taught = replace(data.recorded, group=np.where(weights > 0, data.recorded.group, -1))
            if data.external is None and not data.known.all() and taught.group.max() > 0:
                members = model._fit_once(X, replace(data, recorded=taught), out_of_bag=True)
                if data.likelihood is not None:  # which probabilities beside it must include
                    members = members * np.nan_to_num(data.likelihood.members, nan=1)
                    members /= members.sum(axis=2, keepdims=True).clip(min=1e-30)
                data = replace(data, external=read_external(members, len(weights)))
            model.set_params(estimator=None)
            reads_X = is_table or data.external is not None
        # Likelihoods that no model of X adds to are like probabilities from outside it. They show a
        # fixed part of a gap, unless the label enters them.
        steering = replace(
            table, y=table.y if reads_X else None, data=replace(data, weights=weights)
        )
        membership = estimate_membership(model, steering, ensemble=self.uncertainty == "bayesian")
        return replace(table, data=data), membership, reads_X

    def _suit(
        self, loss: SoftFairLoss, membership: Membership, weights: Floats, labels: Ints
    ) -> None:
        """Tell the loss how the probabilities turn into a gap."""
        check_two_groups(membership.groups)
        if not self.fitted_prior:
            loss.fairness_weight /= overall_attenuation(membership, weights)
            return
        if self.unknown_weight is None or not membership.known.any():
            raise ValueError(
                "fitted_prior needs known rows, and a number as unknown_weight, such as 0.5."
            )
        counted = loss.notion.tables(len(self.classes_), loss.positive)[1]
        mass = counted[:, labels] * (weights * membership.known) @ membership.proba + 0.5
        loss.group_prior = torch.tensor(mass / mass.sum(axis=1, keepdims=True))
