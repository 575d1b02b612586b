"""Folds, hold-outs and bootstrap samples keep units whole and strata balanced."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fairlearn_partial._split import bootstrap, find_units, hold_out, make_folds

tables = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=120).map(
    lambda rows: np.array(rows).T
)
X = np.random.default_rng(0).normal(size=(400, 4))
ROWS = np.r_[:400, np.random.default_rng(0).choice(400, 201)]


def is_whole(side, units):
    return pd.Series(side).groupby(units).nunique().max() == 1


@given(tables, st.integers(2, 6))
def test_folds_keep_units_whole_and_none_is_empty(table, n_folds):
    strata, units = table
    fold = make_folds(strata, units, n_folds, np.random.default_rng(0))
    assert is_whole(fold, units)
    by_row = make_folds(strata, np.arange(len(units)), n_folds, np.random.default_rng(0))
    assert (
        pd.Series(by_row).groupby(strata).nunique()
        == pd.Series(strata).value_counts().sort_index().clip(upper=n_folds)
    ).all()
    assert set(fold) == set(range(min(n_folds, len(set(units)))))


@given(tables, st.floats(0, 0.9))
def test_a_hold_out_keeps_units_whole_and_empties_no_stratum(table, share):
    (strata, units), rows = table, np.arange(table.shape[1])
    _, held = hold_out(rows, strata, units, share, np.random.default_rng(0))
    assert is_whole(np.isin(rows, held), units)
    assert len(set(units[held])) <= share * len(set(units)) + 1e-6
    kept, held = hold_out(rows, strata, rows, share, np.random.default_rng(0))
    assert set(strata[kept]) == set(strata)
    assert sorted([*kept, *held]) == rows.tolist()


def test_strata_are_balanced():
    strata, rows = np.repeat([0, 1, 2], [10, 50, 940]), np.arange(1000)
    fold = make_folds(strata, rows, 5, np.random.default_rng(0))
    assert (pd.crosstab(fold, strata) == [2, 10, 188]).all(axis=None)
    held = hold_out(rows, strata, rows // 2, 0.2, np.random.default_rng(0))[1]
    assert np.bincount(strata[held]).tolist() == [2, 10, 188]


def test_a_bootstrap_draws_as_many_whole_units_from_each_stratum():
    units = np.arange(300) // 3
    counts = bootstrap(1 * (units < 4), units, np.random.default_rng(0))
    assert is_whole(counts, units)
    assert (counts[:12].sum(), counts.sum()) == (12, 300)
    assert 0.25 < (counts == 0).mean() < 0.5


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.ndarray.tolist,
        sparse.coo_matrix,
        pl.DataFrame,
        lambda X: np.where(X > 1, np.nan, X),
        lambda X: X.reshape(-1, 2, 2),
        lambda X: [str(row) for row in X[:, 0]],
        lambda X: [{"first": row} for row in X[:, 0]],
        lambda X: pd.DataFrame({"lists": X.tolist(), "kind": "text"}, index=ROWS),
    ],
)
def test_copies_are_one_unit_in_any_container(convert):
    np.testing.assert_array_equal(find_units(convert(X[ROWS]), ROWS % 2, np.arange(601)), ROWS)


def test_rows_that_must_be_different_people_stay_apart_and_clusters_win():
    rows = np.arange(400)
    assert find_units(X[rows // 2], rows % 2, rows).tolist() == rows.tolist()
    assert find_units(X[rows % 3], 0 * rows, rows).tolist() == rows.tolist()
    assert find_units(X[rows % 200], 0 * rows, rows // 2).tolist() == (rows // 2).tolist()
