"""Whatever a column holds, the reader answers or raises an error of its own."""

import traceback
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import fairlearn_partial as fp

N_ROWS = 24
X = np.arange(N_ROWS)[:, None] % 5
values = st.one_of(
    st.sampled_from([None, np.nan, pd.NA, pd.NaT, "", " ", "a", "A", "b", 0, 1, 1.0, "1", -1]),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=4),
    st.binary(max_size=2),
    st.dates(),
    st.decimals().filter(lambda value: not value.is_snan()),  # which pandas cannot hold
    st.complex_numbers(),
    st.lists(st.integers(0, 1), max_size=2),
    st.tuples(st.integers(0, 1)),
    st.dictionaries(st.text(max_size=1), st.integers(), max_size=1),
)
columns = st.lists(values, min_size=1, max_size=4).map(lambda few: (few * N_ROWS)[:N_ROWS])
arguments = st.one_of(
    values,
    columns,
    columns.map(lambda column: pd.Series(column, dtype=object)),
    st.tuples(columns, columns).map(lambda two: pd.DataFrame(dict(enumerate(two)), dtype=object)),
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(["sensitive_features", "group_proba"]), arguments)
def test_any_argument_gets_an_answer_or_our_own_error(keyword, argument):
    try:
        proba = fp.estimate_group_proba(X, **{keyword: argument})
    except ValueError as error:
        raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        assert raised_in.is_relative_to(Path(fp.__file__).parent)
        assert keyword in str(error)  # noqa: PT017
    else:
        np.testing.assert_allclose(proba.sum(axis=1), np.ones(N_ROWS))
        assert proba.columns.is_unique
