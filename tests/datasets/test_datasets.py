import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fairlearn_partial.datasets import hide_groups, load_adult, make_grouped


def test_adult_has_its_published_counts_and_credit():
    adult = load_adult(["race", "sex"])
    assert adult.sensitive_features["sex"].value_counts().tolist() == [32_650, 16_192]
    assert adult.X["workclass"].isna().sum() == 2799
    assert not {"race", "sex", "income", "fnlwgt"} & set(adult.X)
    assert "Kohavi" in adult.DESCR


def test_the_generators_probabilities_are_exact():
    data = make_grouped(200_000, n_groups=3, random_state=0)
    residual = pd.get_dummies(data.sensitive_features) - data.group_proba
    cells = [data.y, data.X[:, 0] > 0, data.X[:, 1] > 0]
    assert_allclose(residual.groupby(cells).mean(), 0, atol=0.012)


@pytest.mark.parametrize(
    ("depends_on", "by_label", "by_group"),
    [(None, False, False), ("features", True, False), ("group", False, True)],
)
def test_hiding_depends_on_what_was_asked(depends_on, by_label, by_group):
    data = make_grouped(40_000, separation=0, bias=0, random_state=0)
    hidden = hide_groups(
        data.sensitive_features, 0.1, depends_on=depends_on, X=data.X, y=data.y, random_state=0
    )
    known = hidden.notna()
    assert known.mean() == pytest.approx(0.1, abs=0.005)
    assert (hidden == data.sensitive_features)[known].all()
    assert (np.ptp(known.groupby(data.y).mean()) > 0.02) == by_label
    assert (np.ptp(known.groupby(data.sensitive_features).mean()) > 0.02) == by_group


def test_hiding_keeps_the_index_and_hides_whole_rows():
    groups = pd.DataFrame({"race": list("ab") * 20, "sex": [1, 2] * 20}, index=[7] * 40)
    hidden = hide_groups(groups, 0.5, random_state=0)
    assert hidden.index.equals(groups.index)
    assert set(hidden.isna().sum(axis=1)) == {0, 2}
    assert groups.notna().all(axis=None)
    with pytest.raises(ValueError, match="share_known is 5"):
        hide_groups(groups, 5)
