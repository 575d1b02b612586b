"""Copies of rows are told from different people with equal features."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp
from fairlearn_partial._copies import find_originals

DATA = fp.datasets.make_grouped(2000, random_state=0)
ROWS = np.r_[:2000, np.random.default_rng(0).choice(2000, 1001)]
COARSE = DATA.X[:, :4].round()
GROUP = pd.factorize(DATA.sensitive_features)[0]
LUCK = np.random.default_rng(1).random(2000)


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.ndarray.tolist,
        sparse.coo_matrix,
        pl.DataFrame,
        lambda X: np.where(X > 2, np.nan, X),
        lambda X: sparse.csr_array(np.c_[X, np.full(len(X), np.nan)]),
        lambda X: X[:, :4].reshape(-1, 2, 2),
        lambda X: [str(row) for row in X[:, 0]],
        lambda X: [{"first": row} for row in X[:, 0]],
        lambda X: pd.DataFrame({"lists": X.tolist(), "kind": "text"}, index=ROWS),
    ],
)
def test_copies_are_found_in_any_container(convert):
    found = find_originals(convert(DATA.X[ROWS]), DATA.y[ROWS], 0 * ROWS)
    np.testing.assert_array_equal(found, ROWS)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (DATA.X.round(), DATA.y),
        (DATA.X > 0, 1 * (DATA.X[:, 0] > 0)),
        (1.7e9 + 20 * np.arange(2000)[:, None], np.arange(2000) // 1000),
    ],
    ids=["noisy", "few", "timestamps"],
)
def test_people_who_look_alike_are_no_copies(X, y):
    np.testing.assert_array_equal(find_originals(X, y, 0 * y), np.arange(2000))


@pytest.mark.parametrize(
    "rows",
    [
        np.r_[:2000, np.random.default_rng(0).choice(np.flatnonzero(DATA.y), 2000)],
        np.r_[:2000, np.flatnonzero(DATA.y)],
        np.random.default_rng(0).integers(2000, size=2000),
    ],
    ids=["oversampled", "one class twice", "bootstrap"],
)
def test_people_are_counted_among_look_alikes(rows):
    y, group = DATA.y[rows], np.where(LUCK < 0.2, GROUP, -1)[rows]
    found = np.unique(find_originals(COARSE[rows], y, group))
    assert np.bincount(y[found]) == pytest.approx(np.bincount(DATA.y[np.unique(rows)]), rel=0.3)


def test_copies_are_found_if_groups_were_recorded_after_the_copying():
    rows = np.tile(np.arange(2000), 3)
    group = np.where(np.random.default_rng(0).random(6000) < 0.2, GROUP[rows], -1)
    np.testing.assert_array_equal(find_originals(COARSE[rows], DATA.y[rows], group), rows)


@pytest.mark.parametrize("asked", [True, COARSE[:, 0] > 0, (COARSE[:, 0] > 0) & (DATA.y == 1)])
def test_look_alikes_who_are_asked_together_are_no_copies(asked):
    group = np.where(np.where(asked, 0.9, 0.05) > LUCK, GROUP, -1)
    np.testing.assert_array_equal(find_originals(COARSE, DATA.y, group), np.arange(2000))


@pytest.mark.parametrize(("X", "n_copies"), [(DATA.X, 2), (DATA.X, 30), (COARSE, 3)])
def test_copies_count_as_one_person(X, n_copies):
    groups = fp.datasets.hide_groups(DATA.sensitive_features, 0.3, random_state=0)
    once, often = (
        fp.FairClassifier(DecisionTreeClassifier()).fit(
            X[rows], DATA.y[rows], sensitive_features=groups[rows]
        )
        for rows in (np.arange(2000), np.tile(np.arange(2000), n_copies))
    )
    assert often.gap_ == once.gap_


def test_held_out_rows_have_no_copy_in_training():
    X, y, proba = DATA.X[ROWS], DATA.y[ROWS], DATA.group_proba.iloc[ROWS]
    found = fp.fairness_frontier(DecisionTreeClassifier(), X, y, group_proba=proba)
    new = fp.datasets.make_grouped(10_000, random_state=1)
    loosest = found.models[-1]
    assert loosest.accuracy_ == pytest.approx(loosest.score(new.X, new.y), abs=0.04)
