import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairlearn_partial as fp


@settings(max_examples=16, derandomize=True, deadline=None)
@given(
    st.integers(0, 999),
    st.integers(2, 5),
    st.sampled_from([0.05, 1, 50]),
    st.sampled_from(["entropy", "mutual_information"]),
)
def test_kept_sets_are_nested_and_split_the_unknown_rows(seed, n_groups, spread, measure):
    rng = np.random.default_rng(seed)
    members, X = rng.dirichlet(np.full(n_groups, spread), (400, 3)), np.zeros((400, 1))
    recorded = pd.Series(members.mean(axis=1).argmax(axis=1)).where(rng.random(400) < 0.2)
    groups = {"sensitive_features": recorded, "group_proba": members}
    sieve = fp.CertaintyFilter(measure=measure).fit(X, **groups)

    entropy = stats.entropy(members.mean(axis=1), axis=1)
    expected = entropy - (measure != "entropy") * stats.entropy(members, axis=2).mean(axis=1)
    np.testing.assert_allclose(sieve.entropy(X, group_proba=members), entropy, atol=1e-9)
    doubt = sieve.uncertainty(X, group_proba=members)
    np.testing.assert_allclose(doubt, expected, atol=1e-9)
    assert 0 <= doubt.min() <= doubt.max() <= np.log(n_groups)

    previous = recorded.notna().to_numpy()
    for threshold in np.quantile(doubt, [0.2, 0.4, 0.6]):
        certain, uncertain = (
            sieve.set_params(keep=keep, threshold=threshold)
            .fit(X, **groups)
            .get_support(X, **groups)
            for keep in ("certain", "uncertain")
        )
        assert (certain != uncertain).all()
        assert (certain >= previous).all()
        previous = certain


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.coo_array])
def test_fit_resample_keeps_every_argument_in_step(data, wrap):
    ids = np.arange(len(data.y))
    sieve, rows = fp.CertaintyFilter(threshold=0.4), wrap(np.c_[data.X, ids])
    X, y, params = sieve.fit_resample(
        rows,
        pd.Series(data.y, index=ids[::-1] + 5),
        sensitive_features=data.recorded,
        sample_weight=ids.tolist(),
        pairs=np.c_[ids, ids],
        option="text",
    )
    kept = ids[sieve.get_support(rows, sensitive_features=data.recorded)]
    assert 0.2 < sieve.share_kept_ == len(kept) / len(ids) < 0.9
    last = (X.toarray() if sparse.issparse(X) else np.asarray(X))[:, -1]
    for values in last, params["sample_weight"], params["pairs"][:, 1]:
        np.testing.assert_array_equal(values, kept)
    np.testing.assert_array_equal(y, data.y[kept])
    assert params["option"] == "text"
    known = data.recorded.notna().to_numpy()[kept]
    right = params["sensitive_features"] == np.asarray(data.sensitive_features)[kept]
    assert right[known].all()
    assert right[~known].mean() > 0.85


def test_what_each_variant_hands_on(data):
    def resample(keep):
        sieve = fp.CertaintyFilter(keep=keep)
        return sieve, *sieve.fit_resample(data.X, data.y, sensitive_features=data.recorded)

    known = data.recorded.notna().to_numpy()
    _, X, _, params = resample("uncertain")
    assert params == {}
    assert len(X) == pytest.approx((~known).sum() / 2, abs=1)
    sieve, X, _, params = resample("weighted")
    assert len(X) == len(data.X)
    expected = np.where(known, 1, 1 - sieve.entropy(data.X) / np.log(2))
    np.testing.assert_allclose(params["certainty"], expected)


@pytest.mark.parametrize(
    "model",
    [
        None,
        RandomForestClassifier(20, min_samples_leaf=5),
        BaggingClassifier(LogisticRegression(), max_features=0.8),
        make_pipeline(StandardScaler(), RandomForestClassifier(20, min_samples_leaf=5)),
        fp.MeanTeacherClassifier(max_epochs=20),
        fp.BaggedGroupNetClassifier(n_estimators=4),
    ],
)
def test_any_ensemble_is_surer_where_the_group_is_plainer(data, model):
    sieve = fp.CertaintyFilter(group_model=model, measure="mutual_information")
    entropy = sieve.fit(data.X, sensitive_features=data.recorded).entropy(data.X)
    assert stats.spearmanr(entropy, stats.entropy(data.group_proba, axis=1))[0] > 0.5
    assert 0 < sieve.uncertainty(data.X).mean() < entropy.mean()
    sieve.set_params(measure="entropy").fit(data.X, 1 - data.y, sensitive_features=data.recorded)
    np.testing.assert_allclose(sieve.entropy(data.X), entropy, atol=1e-6)


def test_a_frozen_forest_is_its_own_probabilities(data):
    forest = RandomForestClassifier(10, random_state=0).fit(data.X, data.sensitive_features)
    X = np.tile(data.X + 0.5, (15, 1))  # more than one chunk
    sieve = fp.CertaintyFilter(group_model=FrozenEstimator(forest)).fit(X)
    assert sieve.groups_ == ["A", "B"]
    np.testing.assert_allclose(sieve.entropy(X), stats.entropy(forest.predict_proba(X), axis=1))


def test_probabilities_are_matched_by_name_and_never_stored(data):
    sieve = fp.CertaintyFilter(threshold=0.4).fit(data.X, group_proba=data.group_proba)
    assert len(pickle.dumps(sieve)) < len(data.y)
    with pytest.raises(ValueError, match="Pass their group_proba"):
        sieve.entropy(data.X)
    with pytest.raises(ValueError, match="the groups are 'A', 'B'"):
        sieve.entropy(data.X, group_proba=data.group_proba.add_prefix("p"))
    likeliest = data.group_proba.idxmax(axis=1).to_numpy()
    for proba in data.group_proba[["B", "A"]], data.group_proba["A"]:
        sieve.set_params(threshold=1)
        handed = sieve.fit_resample(data.X, None, data.recorded, group_proba=proba)[2]
        expected = data.recorded.astype(object).fillna(pd.Series(likeliest))
        np.testing.assert_array_equal(handed["sensitive_features"], expected)


def test_a_partly_known_row_keeps_its_known_column(data):
    table = pd.DataFrame({"group": data.recorded, "side": np.where(data.X[:, 1] > 0, "r", "l")})
    handed = fp.CertaintyFilter(threshold=2).fit_resample(data.X, None, table)[2]
    assert [name[-1] for name in handed["sensitive_features"]] == table["side"].tolist()


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_conformal_sets_cover_at_their_level(level):
    covered = []
    for seed in range(30):
        data = fp.datasets.make_grouped(1000, n_groups=3, random_state=seed)
        truth = np.asarray(data.sensitive_features)
        sieve = fp.CertaintyFilter(
            measure="conformal", confidence_level=level, group_model=LogisticRegression()
        ).fit(data.X[:300], sensitive_features=truth[:300])
        sets = sieve.group_sets(data.X[300:])
        covered.append(sets[truth[300:, None] == sieve.groups_].mean())
        np.testing.assert_array_equal(sieve.get_support(data.X[300:]), sets.sum(axis=1) == 1)
    margin = 3 * np.std(covered) / np.sqrt(30)
    assert level - margin < np.mean(covered) < level + 1 / 151 + margin


def test_a_threshold_that_empties_something_gives_the_range(data):
    def fit(y=data.y, **settings):
        fp.CertaintyFilter(**settings).fit(data.X, y, group_proba=proba)

    proba = np.where(data.y == 1, 0.99, np.where(data.X[:, 0] > 0, 0.6, 0.4))
    with pytest.raises(ValueError, match=r"leaves no rows\. .* from 0.056 to 0.673"):
        fit(threshold=0.01)
    with pytest.raises(ValueError, match="no rows of group 0"):
        fit(threshold=0.3)
    with pytest.raises(ValueError, match="no rows of class 'yes'"):
        fit(np.where(data.y, "yes", "no"), threshold=0.3, keep="uncertain")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": "sure"}, "uncertain"),
        ({"threshold": "median"}, "auto"),
        ({"threshold": -1}, "at least 0"),
        ({"measure": "conformal", "threshold": 0.3}, "no threshold"),
        ({"measure": "conformal", "confidence_level": 0.999}, "more known rows"),
        ({"measure": "mutual_information", "group_model": LogisticRegression()}, "members"),
    ],
)
def test_a_bad_setting_is_an_error_and_no_model(data, settings, message):
    sieve = fp.CertaintyFilter(**settings)
    with pytest.raises(ValueError, match=message):
        sieve.fit(data.X, sensitive_features=data.recorded)
    assert not [name for name in vars(sieve) if name.endswith("_")]


def test_plots_show_the_figures_and_keep_names_as_text(data):
    groups = data.recorded.astype(object).replace({"A": r"$\oops$", "B": "_b"})
    sieve = fp.CertaintyFilter(LogisticRegression(), keep="uncertain").fit(data.X, data.y, groups)
    figure = Figure()
    entropy, kept, search = figure.subplots(3)
    sieve.plot_entropy(data.X, ax=entropy)
    sieve.plot_kept(data.X, sensitive_features=groups, ax=kept)
    sieve.plot_search(ax=search)
    figure.draw_without_rendering()
    assert [t.get_text() for t in kept.get_legend().get_texts()] == [r"$\oops$", "_b", "Threshold"]
    assert entropy.patches[0].get_data().values.sum() == pytest.approx(1)
    assert kept.lines[0].get_ydata()[[0, -1]] == pytest.approx([0.8, 0], abs=0.05)
    np.testing.assert_array_equal(search.lines[0].get_ydata(), sieve.search_["accuracy"])


def test_large_data_is_thinned_only_where_it_holds_numbers():
    data = fp.datasets.make_grouped(60_000, random_state=0)
    groups = fp.datasets.hide_groups(data.sensitive_features, 0.005, random_state=0)
    table = pd.DataFrame(data.X).add_prefix("x").assign(note=None)
    table.loc[groups.index[1::2][groups[1::2].isna()][0], "note"] = "the only text"
    thinned, whole = (
        fp.CertaintyFilter().fit(X, sensitive_features=groups).entropy(X) for X in (data.X, table)
    )
    np.testing.assert_allclose(thinned, whole, atol=1e-3)


def test_rows_tied_at_the_median_are_kept(data):
    sure = pd.get_dummies(data.sensitive_features)
    assert fp.CertaintyFilter().fit(data.X, group_proba=sure).share_kept_ == 1
