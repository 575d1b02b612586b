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


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.ndarray.tolist,
        sparse.coo_matrix,
        pl.DataFrame,
        lambda X: np.where(X > 2, np.nan, X),
        lambda X: X[:, :4].reshape(-1, 2, 2),
        lambda X: [str(row) for row in X[:, 0]],
        lambda X: [{"first": row} for row in X[:, 0]],
        lambda X: pd.DataFrame({"lists": X.tolist(), "kind": "text"}, index=ROWS),
    ],
)
def test_copies_are_found_in_any_container(convert):
    np.testing.assert_array_equal(find_originals(convert(DATA.X[ROWS]), DATA.y[ROWS]), ROWS)


@pytest.mark.parametrize(
    ("X", "y"),
    [(DATA.X.round(), DATA.y), (DATA.X > 0, 1 * (DATA.X[:, 0] > 0))],
    ids=["noisy", "few"],
)
def test_people_who_look_alike_are_no_copies(X, y):
    np.testing.assert_array_equal(find_originals(X, y), np.arange(2000))


def test_held_out_rows_have_no_copy_in_training():
    X, y, groups = DATA.X[ROWS], DATA.y[ROWS], DATA.sensitive_features[ROWS]
    found = fp.fairness_frontier(DecisionTreeClassifier(), X, y, sensitive_features=groups)
    new = fp.datasets.make_grouped(10_000, random_state=1)
    loosest = found.models[-1]
    assert loosest.accuracy_ == pytest.approx(loosest.score(new.X, new.y), abs=0.04)
