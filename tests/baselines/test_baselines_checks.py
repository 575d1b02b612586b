"""The input that users bring, for every baseline."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import made_quick
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score

import fairlearn_partial as fp


def quick(name):
    return made_quick(getattr(fp.baselines, name)())


@pytest.mark.parametrize("name", fp.baselines.__all__)
def test_any_table_and_text_labels_give_the_clean_result(name, data):
    X, y, groups = np.asarray(data.X)[:500], np.asarray(data.y)[:500], data.recorded[:500]
    wanted = quick(name).fit(X, y, groups).predict(X)
    assert 0 < wanted.mean() < 1
    words = np.array(["no", "yes"])
    frame = pd.DataFrame(X, index=np.zeros(500)).add_prefix("x")
    for table in frame, pl.from_pandas(frame), sparse.csr_array(X):
        model = quick(name).fit(table, words[y], sensitive_features=pd.Categorical(groups))
        decisions = pickle.loads(pickle.dumps(model)).predict(table)
        assert (decisions == words[wanted]).mean() > 0.97


@pytest.mark.parametrize("name", fp.baselines.__all__)
def test_raw_adult_and_a_failed_refit(name):
    adult = fp.datasets.load_adult()
    X, y = adult.X[:800], adult.y[:800]
    sex = fp.datasets.hide_groups(adult.sensitive_features[:800], 0.3, random_state=0)
    model = quick(name).fit(X, y, sex)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.6  # A constant has 0.5.
    np.testing.assert_array_equal(clone(model).fit(X, y, sex).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="length"):
        model.fit(X, y[1:], sex)
    with pytest.raises(NotFittedError):
        model.predict(X)
