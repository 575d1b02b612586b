"""Each baseline does what its definition says."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_samples
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairlearn_partial as fp
from fairlearn_partial.baselines import (
    ARLClassifier,
    CGLClassifier,
    ChiSquareDROClassifier,
    CVaRDROClassifier,
    FairDAClassifier,
    FairRFClassifier,
    KSMOTEClassifier,
    PseudoLabelClassifier,
    arl,
    dro,
    fairrf,
    ksmote,
    pseudo,
)
from fairlearn_partial.nets.loss import row_losses

NET = {"hidden_layer_sizes": (16,), "max_epochs": 8, "patience": None, "learning_rate": 0.02}
FAIR = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=5)


class Spy(BaseEstimator):
    def fit(self, X, y, sensitive_features):
        self.groups_ = np.asarray(sensitive_features)
        return self

    def predict(self, X):
        return np.zeros(len(X))


def filled(kind, data, groups=None, **settings):
    groups = data.recorded if groups is None else groups
    return kind(Spy(), **settings).fit(data.X, data.y, groups).estimator_.groups_


def plain(data):
    net = fp.SoftFairNetClassifier(fairness_weight=0, **NET)
    return net.fit(data.X, data.y).predict_proba(data.X)


def gap(scores, data):
    return np.ptp(pd.Series(scores).groupby(np.asarray(data.sensitive_features)).mean())


@pytest.fixture
def apart(data):
    """The groups form two distant clusters."""
    data.X = np.c_[data.X, 50 * (data.sensitive_features == "A")]
    return data


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(200, 2, generator=generator, dtype=torch.float64)
    return logits.requires_grad_(), torch.randint(2, (200,), generator=generator)


def test_a_perfect_group_model_reproduces_full_annotation(apart):
    X = np.c_[apart.X[:, :2], apart.X[:, -1]]
    model = PseudoLabelClassifier(FAIR, group_model=make_pipeline(KNeighborsClassifier(3)))
    model.fit(X, np.where(apart.y, "yes", "no"), apart.recorded)
    full = ExponentiatedGradient(
        **FAIR.get_params(deep=False) | {"constraints": DemographicParity()}
    )
    full.fit(X, apart.y, sensitive_features=apart.sensitive_features)
    chances = full._pmf_predict(X)[:, 1]
    np.testing.assert_allclose(model.estimator_._pmf_predict(X)[:, 1], chances)
    decisions = pd.Series(model.predict(X) == "yes").groupby(chances.round(6))
    for chance, drawn in decisions:
        assert abs(drawn.mean() - chance) <= 3 * np.sqrt(chance * (1 - chance) / len(drawn))
    assert decisions.ngroups > 2
    assert model.uncertainty_model_ is None  # the neighbours are training rows


def test_proxy_dnn_is_the_filter_without_consistency_or_pruning(data):
    network = fp.MeanTeacherClassifier(consistency_weight=0, teacher_decay=0, max_epochs=3)
    sieve = fp.CertaintyFilter(Spy(), threshold=0.7, group_model=network)
    np.testing.assert_array_equal(
        filled(PseudoLabelClassifier, data, group_model=network),
        sieve.fit(data.X, data.y, data.recorded).estimator_.groups_,
    )


@pytest.mark.parametrize("kind", [PseudoLabelClassifier, CGLClassifier])
def test_the_group_model_may_see_the_label(kind, data):
    data.y = np.random.default_rng(0).integers(2, size=len(data.y))
    groups = pd.Series(data.y).where(data.recorded.notna().to_numpy())
    run = partial(filled, kind, data, groups, group_model=LogisticRegression())
    assert (run(use_y=True) == data.y).all()
    if kind is PseudoLabelClassifier:
        assert (run() == data.y).mean() < 0.7


def test_cgl_lies_between_pseudo_labels_and_the_prior(data):
    run = partial(filled, data=data, group_model=LogisticRegression())
    np.testing.assert_array_equal(run(CGLClassifier, threshold=0), run(PseudoLabelClassifier))
    drawn, known = run(CGLClassifier, threshold=1.1), data.recorded.notna().to_numpy()
    np.testing.assert_array_equal(drawn[known], data.recorded[known])
    np.testing.assert_array_equal(run(CGLClassifier)[known], data.recorded[known])
    for label in 0, 1:
        shares = [(drawn[rows & (data.y == label)] == "A").mean() for rows in (known, ~known)]
        assert shares[0] == pytest.approx(shares[1], abs=0.06)
    assert (drawn == data.sensitive_features)[~known].mean() < 0.65


@pytest.mark.parametrize("seed", range(5))
def test_cgl_threshold_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    proba, group = rng.dirichlet([1, 1, 1], 40).round(1), rng.integers(3, size=40)

    def merit(threshold):
        return ((proba.max(axis=1) >= threshold) == (proba.argmax(axis=1) == group)).sum()

    assert merit(pseudo.best_threshold(proba, group)) == max(map(merit, np.arange(0, 1.1, 0.01)))


def test_a_learner_that_predicts_by_group_gets_inferred_ones(apart):
    fair = make_pipeline(StandardScaler(), ThresholdOptimizer(estimator=LogisticRegression()))
    model = PseudoLabelClassifier(fair, group_model=LogisticRegression())
    assert gap(model.fit(apart.X, apart.y, apart.recorded).predict(apart.X), apart) < 0.03
    with pytest.raises(ValueError, match="use_y=False"):
        model.set_params(use_y=True).fit(apart.X, apart.y, apart.recorded)


def test_the_default_learner_takes_several_classes(data):
    y = data.y + (data.X[:, 2] > 0)
    assert set(PseudoLabelClassifier().fit(data.X, y, data.recorded).predict(data.X)) == {0, 1, 2}


def test_the_positive_class_reaches_fairlearns_mitigators_as_1(data):
    words = np.array(["denied", "approved"])
    fair = ThresholdOptimizer(
        estimator=LogisticRegression(), constraints="true_positive_rate_parity"
    )
    with pytest.raises(ValueError, match="Pass pos_label"):
        PseudoLabelClassifier(fair).fit(data.X, words[data.y], data.recorded)
    named, plain = (
        PseudoLabelClassifier(fair, pos_label=positive)
        .fit(data.X, y, data.recorded)
        .predict(data.X)
        for y, positive in ((words[data.y], "approved"), (data.y, None))
    )
    np.testing.assert_array_equal(named, words[plain])


def test_without_groups_the_plain_learner_is_trained(data):
    with pytest.warns(UserWarning, match="No groups"):
        model = CGLClassifier(make_pipeline(FAIR)).fit(data.X, data.y)
    wanted = LogisticRegression().fit(data.X, data.y).predict(data.X)
    np.testing.assert_array_equal(model.predict(data.X), wanted)
    for net in FairDAClassifier(**NET), FairRFClassifier(**NET):
        with pytest.warns(UserWarning, match="trained without"):
            net.fit(data.X, data.y)
        np.testing.assert_allclose(net.predict_proba(data.X), plain(data), atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        ARLClassifier(warm_up=1),
        ChiSquareDROClassifier(radius=0),
        CVaRDROClassifier(share=1),
        FairDAClassifier(fairness_weight=0),
        FairRFClassifier(related_features=[0], fairness_weight=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_switched_off_each_network_trains_plainly(model, data):
    model.set_params(**NET).fit(data.X, data.y, data.recorded)
    np.testing.assert_allclose(model.predict_proba(data.X), plain(data), atol=1e-3)


def test_arl_weights_and_who_climbs(batch):
    logits, y = batch
    scores = (5 * logits.flip(0)).detach().requires_grad_()
    weights = arl.row_weights(scores[range(200), y])
    assert weights.min() >= 1
    assert weights.mean().item() == pytest.approx(2)
    learner, adversary = torch.autograd.grad(
        (weights * row_losses(*batch)).mean(), [logits, scores]
    )
    arl.ReweightedLoss(0)(torch.cat([logits, scores], dim=1), y).backward()
    torch.testing.assert_close([logits.grad, scores.grad], [learner, -adversary])


def test_chi_square_loss_is_the_dual_minimum(batch):
    losses, levels = row_losses(*batch).detach().numpy(), np.linspace(-5, 5, 5001)
    values = [
        dro.WorstCaseLoss(partial(dro.chi_square_weights, radius=radius))(*batch).item()
        for radius in (1e-8, 0.1, 1, 1000)
    ]
    excess = np.sqrt((np.maximum(losses - levels[:, None], 0) ** 2).mean(axis=1))
    duals = [(levels + np.sqrt(1 + 2 * radius) * excess).min() for radius in (0.1, 1)]
    assert values == pytest.approx([losses.mean(), *duals, losses.max()], abs=1e-3)
    assert np.ptp(dro.chi_square_weights(np.ones(5), 1)) == 0


@pytest.mark.parametrize("share", [1, 0.5, 0.123, 0.001])
def test_cvar_loss_is_the_dual_minimum(share, batch):
    losses = row_losses(*batch).detach().numpy()
    dual = min(level + np.maximum(losses - level, 0).mean() / share for level in losses)
    loss = dro.WorstCaseLoss(partial(dro.cvar_weights, share=share))(*batch)
    assert loss.item() == pytest.approx(dual)


def test_fairrf_weights():
    assert fairrf.onto_simplex(torch.full((4,), -3.0)).tolist() == [0.25] * 4
    assert fairrf.onto_simplex(torch.tensor([-0.5, -9, 0])).tolist() == [0.25, 0, 0.75]


def test_fairrf_decorrelates_a_text_column(data):
    X = pd.DataFrame(np.asarray(data.X)).add_prefix("x")
    X["hint"] = np.asarray(data.sensitive_features)
    model = FairRFClassifier(related_features="hint", fairness_weight=1, **NET).fit(X, data.y)
    assert gap(model.predict_proba(X)[:, 1], data) < gap(plain(data)[:, 1], data) / 3


def test_fairda_narrows_the_gap(data):
    model = FairDAClassifier(fairness_weight=3, **NET).fit(data.X, data.y, data.recorded)
    assert gap(model.predict_proba(data.X)[:, 1], data) < 0.7 * gap(plain(data)[:, 1], data)


def test_ksmote_balances_each_cluster(apart):
    rng, X, y = np.random.default_rng(0), apart.X, np.asarray(apart.y)
    cluster = ksmote.find_clusters(X, 5, rng)
    assert pd.crosstab(cluster, apart.sensitive_features).gt(0).sum().tolist() == [1, 1]
    cluster[:100] = -1
    mixing, origin = ksmote.balance(X, y, cluster, 5, rng)
    counts = pd.crosstab(cluster[origin], y[origin])
    assert counts.index.tolist() == [0, 1]
    assert counts[0].tolist() == counts[1].tolist()
    np.testing.assert_allclose((mixing @ X)[:, -1], X[origin, -1])
    assert len(np.unique(mixing @ X, axis=0)) == len(origin)


def test_silhouettes_match_scikit_learn(data):
    X, rng = np.asarray(data.X), np.random.default_rng(0)
    cluster = np.digitize(X[:, 0], [-1, 1])
    for n_rows, tolerance in (300, 1e-6), (1500, 0.05):
        ours = ksmote.silhouettes(X[:n_rows], cluster[:n_rows], rng)
        wanted = silhouette_samples(X[:n_rows], cluster[:n_rows])
        np.testing.assert_allclose(ours, wanted, atol=tolerance)


def test_ksmote_on_identical_rows():
    model = KSMOTEClassifier().fit(np.ones((20, 2)), np.arange(20) < 5)
    assert model.predict_proba(np.ones((1, 2)))[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PseudoLabelClassifier(LogisticRegression()), "takes no sensitive_features"),
        (CGLClassifier(fp.FairClassifier(LogisticRegression(), confidence_level=0.9)), "guessed"),
        (CGLClassifier(threshold="high"), "threshold"),
        (FairRFClassifier(related_features=["nowhere"]), "'nowhere'"),
        (FairRFClassifier(related_features=[99]), "99"),
        (FairDAClassifier(hidden_layer_sizes=()), "needs a layer"),
        (CVaRDROClassifier(share=0), "share"),
        (KSMOTEClassifier(share_dropped=1), "share_dropped"),
    ],
)
def test_bad_settings_are_named(model, message, data):
    with pytest.raises(ValueError, match=message):
        model.fit(data.X, data.y, data.recorded)
