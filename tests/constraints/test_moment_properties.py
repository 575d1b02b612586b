"""The algebra of the constraints, against stock fairlearn and against itself."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fairlearn import reductions
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fairlearn_partial as fp

PARITIES = [
    "DemographicParity",
    "EqualizedOdds",
    "TruePositiveRateParity",
    "FalsePositiveRateParity",
    "ErrorRateParity",
]
LOSS = reductions.SquareLoss(0, 1)
names = st.sampled_from([*PARITIES, "BoundedGroupLoss"])
bounds = st.sampled_from(
    [{}, {"difference_bound": 0.05}, {"ratio_bound": 0.8, "ratio_bound_slack": 0.02}]
)


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, n_groups = draw(st.integers(4, 40)), draw(st.integers(2, 4))
    return SimpleNamespace(
        rng=rng,
        X=rng.random((n, 1)),
        y=np.r_[0, 1, rng.integers(2, size=n - 2)],
        groups=rng.choice(list("abcd")[:n_groups], n),
        proba=rng.dirichlet(np.ones(n_groups), n),
        control=rng.choice(draw(st.sampled_from([["x", "Unknown"], [0.5, 1.5]])), n),
    )


def predictor(X):
    return X[:, 0]


def load(name, X, y, options=None, *, stock=False, **rows):
    kind = getattr(reductions, name) if stock else getattr(fp, f"Soft{name}")
    moment = kind(**options or {}) if name in PARITIES else kind(LOSS, upper_bound=0.1)
    moment.load_data(X, y, **rows)
    return moment


def multipliers(moment, rng):
    return pd.Series(rng.random(len(moment.index)), index=moment.index)


@given(problems(), names, bounds, st.booleans(), st.booleans())
def test_known_groups_give_stock_fairlearn(p, name, options, controlled, intersect):
    groups = np.c_[p.groups, p.rng.choice(["u", "v,w"], len(p.y))] if intersect else p.groups
    rows = {"sensitive_features": groups}
    if controlled and name in PARITIES:
        rows["control_features"] = p.control
    ours = load(name, p.X, p.y, options, **rows)
    stock = load(name, p.X, p.y, options, stock=True, **rows)

    # Under control features, fairlearn also constrains the rows that a notion leaves out.
    spurious = {key for key in stock.index if name in PARITIES and key[1].endswith(",nan")}
    assert set(ours.index) == set(stock.index) - spurious
    assert ours.index.names == stock.index.names
    assert_allclose(ours.gamma(predictor), stock.gamma(predictor)[ours.index], atol=1e-12)
    assert_allclose(ours.bound(), stock.bound()[ours.index])
    lam = multipliers(ours, p.rng)
    expected = stock.signed_weights(lam.reindex(stock.index, fill_value=0))
    assert_allclose(ours.signed_weights(lam.sample(frac=1, random_state=0)), expected, atol=1e-10)


@given(problems(), st.sampled_from(PARITIES[:4]), st.floats(0, 1))
def test_a_constant_predictor_has_no_gap(p, name, constant):
    weights = p.rng.random(len(p.y))
    moment = load(
        name, p.X, p.y, group_proba=p.proba, control_features=p.control, sample_weight=weights
    )
    assert_allclose(moment.gamma(lambda X: np.full(len(X), constant)), 0, atol=1e-12)


@given(problems(), names, bounds)
def test_row_order_and_group_names_change_nothing(p, name, options):
    order = p.rng.permutation(len(p.y))
    proba = pd.DataFrame(p.proba)
    renamed = proba.iloc[order].rename(columns=lambda k: f"group {9 - k}")
    first = load(name, p.X, p.y, options, group_proba=proba)
    second = load(name, p.X[order], p.y[order], options, group_proba=renamed)
    assert_allclose(first.gamma(predictor), second.gamma(predictor), atol=1e-12)
    lam = multipliers(first, p.rng)
    assert_allclose(
        first.signed_weights(lam).to_numpy()[order],
        second.signed_weights(lam.set_axis(second.index)),
        atol=1e-10,
    )


@given(problems(), names, bounds)
def test_a_weight_equals_repeating_the_row(p, name, options):
    counts = np.r_[2, 1, p.rng.integers(3, size=len(p.y) - 2)]
    rows = np.repeat(np.arange(len(p.y)), counts)
    weighted = load(name, p.X, p.y, options, group_proba=p.proba, sample_weight=counts)
    repeated = load(name, p.X[rows], p.y[rows], options, group_proba=p.proba[rows])
    assert_allclose(weighted.gamma(predictor), repeated.gamma(predictor), atol=1e-12)
    lam = multipliers(weighted, p.rng)
    summed = np.bincount(rows, repeated.signed_weights(lam), minlength=len(p.y))
    assert_allclose(weighted.signed_weights(lam) / len(p.y), summed / len(rows), atol=1e-10)

    first, second = weighted.default_objective(), repeated.default_objective()
    first.load_data(p.X, p.y, sample_weight=counts)
    second.load_data(p.X[rows], p.y[rows])
    assert_allclose(first.gamma(predictor), second.gamma(predictor))


@given(problems(), st.sampled_from(PARITIES), bounds)
def test_signed_weights_are_the_slope_of_gamma(p, name, options):
    ensemble = p.rng.dirichlet(np.ones(3), (len(p.y), 4))
    moment = load(
        name,
        p.X,
        p.y,
        options | {"uncertainty": "robust"},
        group_proba=ensemble,
        control_features=p.control,
        sample_weight=p.rng.random(len(p.y)),
    )
    lam = multipliers(moment, p.rng)
    change = lam @ (moment.gamma(predictor) - moment.gamma(lambda X: 0 * X))
    assert change == pytest.approx(-(moment.signed_weights(lam) * p.X[:, 0]).mean(), abs=1e-10)


@given(problems(), st.sampled_from(PARITIES), bounds)
def test_projection_keeps_the_weights_and_shrinks_the_multipliers(p, name, options):
    moment = load(name, p.X, p.y, options, group_proba=p.proba)
    lam = multipliers(moment, p.rng)
    projected = moment.project_lambda(lam)
    assert_allclose(moment.signed_weights(projected), moment.signed_weights(lam), atol=1e-10)
    assert projected.between(0, lam).all()


@given(problems(), st.sampled_from(PARITIES))
def test_marginal_constrains_the_mean_and_robust_every_member(p, name):
    ensemble = p.rng.dirichlet(np.ones(3), (len(p.y), 4))

    def gamma(proba, **options):
        return load(name, p.X, p.y, options, group_proba=proba).gamma(predictor)

    assert_allclose(gamma(ensemble), gamma(ensemble.mean(axis=1)), atol=1e-12)
    robust = gamma(ensemble, uncertainty="robust")
    for m in range(4):
        assert_allclose(robust.xs(m, level="member"), gamma(ensemble[:, m]), atol=1e-10)


@given(problems())
def test_costs_give_the_stock_objective(p):
    costs = {"fp": 0.3, "fn": 2}
    ours, stock = (
        fp.SoftEqualizedOdds(costs=costs).default_objective(),
        reductions.ErrorRate(costs=costs),
    )
    for objective in (ours, stock):
        objective.load_data(p.X, p.y, sensitive_features=p.groups)
    assert_allclose(ours.gamma(predictor), stock.gamma(predictor))
    assert_allclose(ours.signed_weights(), stock.signed_weights())


@pytest.mark.parametrize("name", [*PARITIES, "BoundedGroupLoss"])
def test_soft_rates_converge_on_the_true_ones(name):
    def error(n, seed):
        data = fp.datasets.make_grouped(n, n_groups=3, random_state=seed)
        soft = load(name, data.X, data.y, group_proba=data.group_proba)
        true = load(name, data.X, data.y, sensitive_features=data.sensitive_features)
        return (soft.gamma(lambda X: X[:, 0] > 0) - true.gamma(lambda X: X[:, 0] > 0)).abs().max()

    small, large = (np.mean([error(n, seed) for seed in range(3)]) for n in (500, 100_000))
    assert large < min(small / 4, 0.007)
