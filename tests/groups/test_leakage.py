"""A partly recorded group column in X is refused by name wherever a model would read it."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.reductions import ExponentiatedGradient, GridSearch
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairlearn_partial as fp

DATA = fp.datasets.make_grouped(1500, n_groups=3, random_state=0)
GROUPS = fp.datasets.hide_groups(DATA.sensitive_features, 0.2, random_state=0)
CLEAN = pd.DataFrame(DATA.X).add_prefix("x")
CODES = GROUPS.map({"A": 1, "B": 2, "C": 3}).fillna(0)
LEAKY, ROWS = CLEAN.assign(race=CODES), {"y": DATA.y, "sensitive_features": GROUPS}
BLIND = make_pipeline(make_column_transformer(("passthrough", list(CLEAN))), LogisticRegression())
refused = partial(pytest.raises, ValueError, match="copy of sensitive_features.*'race")
audit = partial(fp.audit, DATA.y, DATA.X[:, 0] > 0, sensitive_features=GROUPS)


@pytest.mark.parametrize(
    "columns",
    [
        {"race": GROUPS},
        {"race": GROUPS.astype("category")},
        {"race": CODES.where(CODES > 0)},
        {"race": GROUPS.fillna("A")},
        {"race": GROUPS.fillna(pd.Series(["Declined", "Unknown"] * 750))},
        {"race": CODES.mask(CODES == 0, np.resize([0, 9, np.nan], 1500))},
        {"race": GROUPS + np.array(["1", "2"] * 750)},
        {"race": (CODES - CODES.mean()) / CODES.std()},
        {"race_is_c": GROUPS == "C"},
        {"race_given": GROUPS.notna()},
        pd.get_dummies(GROUPS, prefix="race", drop_first=True),
    ],
)
def test_any_coding_is_found_and_no_other_column(columns):
    with refused() as error:
        audit(
            X=CLEAN.assign(x_rare=np.where(np.arange(1500) < 300, GROUPS, None)).assign(**columns)
        )
    assert "'x" not in str(error.value)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda X: X.to_numpy().tolist()])
def test_a_table_without_names_gives_the_position(convert):
    with pytest.raises(ValueError, match=r"in the column\(s\) 5:"):
        audit(X=convert(LEAKY))


@pytest.mark.parametrize("share_known", [0.001, 0.999])
def test_it_is_found_in_a_long_table_however_few_rows_tell(share_known):
    rng = np.random.default_rng(0)
    groups = np.where(rng.random(60_000) < share_known, rng.integers(2, size=60_000), np.nan)
    with refused():
        fp.audit(None, groups == 1, sensitive_features=groups, X=pl.DataFrame({"race": groups}))


@pytest.mark.parametrize(
    "model",
    [
        fp.FairClassifier(LogisticRegression()),
        fp.FairClassifier(HistGradientBoostingClassifier(max_iter=9), method="postprocess"),
        ExponentiatedGradient(LogisticRegression(), fp.SoftDemographicParity()),
        GridSearch(LogisticRegression(), fp.SoftEqualizedOdds(), grid_size=5),
        fp.SoftFairNetClassifier(),
        fp.CertaintyFilter(),
        fp.GroupProbaEstimator(),
        fp.baselines.PseudoLabelClassifier(),
        fp.baselines.FairDAClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_reads_it_is_refused(model):
    with refused():
        model.fit(LEAKY, **ROWS)


def test_the_functions_refuse_it_too():
    for call in (
        partial(fp.estimate_group_proba, LEAKY, **ROWS),
        partial(fp.fairness_frontier, LogisticRegression(), LEAKY, **ROWS),
        partial(fp.plan_annotation, None, DATA.y, budget=9, X=LEAKY, sensitive_features=GROUPS),
        partial(fp.BaggedGroupClassifier().fit, LEAKY, GROUPS),
    ):
        with refused():
            call()


@pytest.mark.parametrize(
    "model",
    [
        fp.FairClassifier(BLIND),
        GridSearch(
            BLIND,
            fp.SoftDemographicParity(),
            grid_size=3,
            sample_weight_name="logisticregression__sample_weight",
        ),
    ],
    ids=["classifier", "moment"],
)
def test_a_learner_that_drops_it_trains_as_without_it(model):
    expected = model.fit(CLEAN, **ROWS).predict(CLEAN)
    assert np.mean(model.fit(LEAKY, **ROWS).predict(LEAKY) == expected) > 0.93


def test_the_scorer_refuses_only_a_model_that_reads_it():
    score = partial(fp.make_gap_scorer("demographic_parity"), **ROWS)
    blind = BLIND.fit(CLEAN, DATA.y)
    assert score(blind, LEAKY) == pytest.approx(score(blind, CLEAN.assign(race=0.0)))
    with refused():
        score(LogisticRegression().fit(LEAKY, DATA.y), LEAKY)


def test_a_fully_recorded_column_and_one_unknown_person_are_no_leak():
    assert audit(X=CLEAN.assign(race=DATA.sensitive_features)).gap("selection_rate").reason == ""
    rows = np.r_[np.zeros(40, int), 1:1500]
    groups = np.where(rows > 0, DATA.sensitive_features[rows], None)
    report = fp.audit(None, DATA.y[rows], sensitive_features=groups, X=DATA.X[rows], clusters=rows)
    assert report.gap("selection_rate").n_unknown == 40


def test_a_column_that_decides_who_is_asked_is_no_leak_beside_a_small_group():
    online = np.arange(1500) % 7 == 1
    groups = np.where(np.arange(1500) % 140 == 0, "small", DATA.sensitive_features)
    groups[online & (np.arange(1500) % 2 == 0)] = None
    report = audit(X=CLEAN.assign(online=online), sensitive_features=groups)
    assert report.rate("selection_rate", "A").reason == ""


def test_the_scorer_does_not_take_random_decisions_for_reading_it():
    mitigator = ExponentiatedGradient(LogisticRegression(), fp.SoftDemographicParity())
    model = make_pipeline(BLIND[0], mitigator)
    model.fit(CLEAN, DATA.y, exponentiatedgradient__sensitive_features=GROUPS)
    assert fp.make_gap_scorer("demographic_parity")(model, LEAKY, **ROWS) > -0.3
