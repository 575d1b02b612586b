"""Every way of giving groups yields the clean result, or an error that names the cause."""

import io
import traceback

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import fairlearn_partial as fp

SEX = ["F", "M", None] * 8
NON_ANSWERS = [
    *("Prefer not to say", "NOT_PROVIDED", "Patient refused", "Race Not Available", "<missing>"),
    *("I don\N{RIGHT SINGLE QUOTATION MARK}t know", "Other/Unknown", "#N/A", b"?", -1, "-999", 0),
]
X = np.random.default_rng(0).normal(size=(24, 2))
PROBA = np.random.default_rng(0).dirichlet(np.ones(3), 24)


def read(sensitive_features=None, **options):
    return fp.estimate_group_proba(X, sensitive_features=sensitive_features, **options)


def spelled(female, male, unknown):
    return [female, male, unknown] * 8


@pytest.fixture(scope="module")
def clean():
    return read(SEX)


@pytest.mark.parametrize(
    "column",
    [
        *(spelled("F", "M", unknown) for unknown in (np.nan, pd.NA, pd.NaT, "", "  ")),
        spelled(" F", " M", " "),
        tuple(SEX),
        np.array(spelled(b"F", b"M", b"")),
        np.array(SEX, dtype=object),
        np.array(SEX, dtype=object)[:, None],
        np.array(spelled("F", "M", "")),
        np.ma.masked_equal(spelled("F", "M", "x"), "x"),
        pd.Series(SEX, index=np.arange(24)[::-1] // 2),
        pd.Series(SEX, dtype="string"),
        pd.Categorical(SEX, categories=["M", "unused", "F"]),
        pd.DataFrame({"sex": SEX}),
        pl.Series(SEX),
        pl.Series(SEX, dtype=pl.Categorical),
        pl.DataFrame({"sex": SEX}),
    ],
)
def test_every_container_gives_the_same_table(column, clean):
    assert_frame_equal(read(column).reset_index(drop=True), clean)


@pytest.mark.parametrize(
    ("column", "options", "groups"),
    [
        (spelled(1.0, 2.0, np.nan), {}, [1, 2]),
        (pd.Series(spelled(2, 10, None), dtype="Int8"), {}, [2, 10]),
        (pl.Series(spelled(-1, 1, None)), {}, [-1, 1]),
        (pd.Series(spelled(False, True, None), dtype="boolean"), {}, [False, True]),
        (spelled(0, 1, -1), {"missing_values": -1}, [0, 1]),
        (spelled("F", "M", " ?"), {"missing_values": "?"}, ["F", "M"]),
        (spelled("F", "M", "UNKNOWN"), {"missing_values": {"Unknown", "?"}}, ["F", "M"]),
        (spelled("Hindu", "None", None), {"missing_values": []}, ["Hindu", "None"]),
    ],
)
def test_codes_and_declared_non_answers(column, options, groups, clean):
    proba = read(column, **options)
    assert repr(proba.columns.tolist()) == repr(groups)
    assert_allclose(proba, clean)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (None, "No groups were given"),
        ([None] * 24, "sensitive_features has no known row"),
        (spelled("F", None, None), "one group only, 'F'"),
        (["X", "X", *SEX[2:]], r"too few known rows.*'X': 2"),
        (SEX[:-1], "sensitive_features has length 23, but X has 24 rows"),
        ("sex", "sensitive_features must be a column"),
        (PROBA, "fractions.*group_proba"),
        (PROBA[:, 0] * 100, "fractions.*continuous"),
        (spelled(1, "1", 2), "1 and '1'"),
        (spelled("F", "M", "Unknown"), r"missing_values=\['Unknown'\]"),
        (spelled("F", "M", " ?"), r"non-answer: '\?'"),
        *((spelled("F", "M", answer), "non-answer") for answer in NON_ANSWERS),
        (spelled("0.2", "0.8", None), "fractions"),
        ([1, 2, 98, 99] * 6, "non-answer: 98, 99"),
        ([1, 2, 4, -1] * 6, "non-answer: -1"),
        (pd.Series([("F", "a"), (None, "a")] * 12), "one value per cell"),
        ({"sex": ["F", "M", "F", None] * 6, "race": list("aabb") * 6}, r"\(6\) of 'b'.*empty"),
        (np.array(spelled("F", "M", np.nan)), "non-answer: 'nan'"),
        (spelled(0, 1, -1), "non-answer: -1"),
        (spelled(1, 2, 9), "non-answer: 9"),
        (pd.Series([["F"]] * 24), "one value per cell"),
        ({"sex": SEX, "race": spelled(None, None, "b")}, "no row known in every column"),
        ({"sex": SEX, "race": spelled("a", "a", "b")}, "too few known rows.*'b': 0"),
    ],
)
def test_bad_groups(column, message):
    with pytest.raises(ValueError, match=message):
        read(column)


@pytest.mark.parametrize(
    "names",
    [
        ("Not Hispanic", "Non-binary", "Other"),
        ("Native", "Nanai", "Unkar"),
        (1, 5, 9),
        ("A+", "A-", "O"),
    ],
)
def test_real_groups_are_not_taken_for_non_answers(names):
    assert set(read(names * 8)) == set(names)


def test_integer_column_names_are_names():
    for columns in ([1, 0], [1, 2]):
        proba = pd.DataFrame(dict(zip(columns, [PROBA[:, 0], 1 - PROBA[:, 0]], strict=True)))
        assert_frame_equal(read(group_proba=proba), proba)
    with pytest.raises(ValueError, match="3, without names"):
        read(spelled(1, 2, None), group_proba=PROBA)


def test_a_non_answer_left_off_the_list_is_still_refused():
    with pytest.raises(ValueError, match="non-answer: 'N/A'"):
        read(["?", "N/A", *SEX[2:]], missing_values=["?"])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (18 + np.arange(5000) % 70, "looks continuous"),
        (pd.get_dummies(["F", "M", None, None] * 1250), "looks one-hot encoded"),
        ([f"id{i}" for i in range(5000)], "more than 200 distinct values"),
        (np.random.default_rng(0).integers(5, size=(5000, 4)), "more than 200 intersections"),
    ],
)
def test_columns_that_are_not_groups(column, message):
    with pytest.raises(ValueError, match=message):
        fp.estimate_group_proba(np.zeros((5000, 1)), sensitive_features=column)


cells = st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text(max_size=3)


@given(st.lists(cells, min_size=1, max_size=4))
def test_any_column_is_read_or_refused_by_name(values):
    try:
        proba = read((values * 24)[:24])
    except ValueError as error:
        assert "sensitive_features" in str(error)  # noqa: PT017
    else:
        assert_allclose(proba.sum(axis=1), 1)


def test_probabilities_alone_are_used_as_given():
    frame = pd.DataFrame(PROBA, columns=["c", "a", "b"])
    for given_ in (frame, frame.astype("Float64"), pl.DataFrame(frame.to_dict("list"))):
        assert_frame_equal(read(group_proba=given_), frame)
    assert_frame_equal(read([None] * 24, group_proba=frame), frame)
    assert_allclose(read(group_proba=PROBA.tolist()), PROBA)
    assert_allclose(read(group_proba=PROBA[:, 0]), np.c_[1 - PROBA[:, 0], PROBA[:, 0]])
    assert_allclose(read(group_proba=np.stack([PROBA, PROBA[::-1]], 1)), (PROBA + PROBA[::-1]) / 2)
    assert read(group_proba=frame).attrs["quality"] is None


@pytest.mark.parametrize("decimals", [1, 2, 4])
def test_rounded_probabilities_are_rescaled(decimals):
    rounded = PROBA.round(decimals)
    assert_allclose(read(group_proba=rounded), rounded / rounded.sum(axis=1, keepdims=True))


def test_empty_and_zero_rows_are_both_unknown():
    results = []
    for blank in ("", " ", "0"):
        text = pd.DataFrame(PROBA).astype(object)
        text.iloc[:3] = blank
        results.append(read(group_proba=pd.read_csv(io.StringIO(text.to_csv(index=False)))))
    assert_allclose(read(group_proba=[None, [], None, *PROBA[3:].tolist()]), results[0], atol=1e-6)
    assert_allclose(results[0].sum(axis=1), 1)
    assert_allclose(results[0][3:], PROBA[3:])
    assert_allclose(results[0], results[1], atol=1e-6)
    assert_allclose(results[0], results[2], atol=1e-6)


@pytest.mark.parametrize(
    ("proba", "message"),
    [
        (PROBA[1:], "group_proba has length 23"),
        (PROBA - [0.5, -0.25, -0.25], "negative value"),
        (PROBA * 100, "divide them by 100"),
        (PROBA[:, :2], "must sum to one"),
        (np.full((24, 3), 0.3), "row 0 sums to 0.9"),
        (np.stack([PROBA] * 5), "swapaxes"),
        (SEX, "group_proba must hold numbers"),
        (np.zeros((24, 3)), "group_proba is as good as empty"),
        (pd.DataFrame(PROBA, columns=["a", "A", "b"]), "names a group twice"),
    ],
)
def test_bad_probabilities(proba, message):
    with pytest.raises(ValueError, match=message):
        read(group_proba=proba)


@pytest.mark.parametrize("proba", [PROBA, pd.DataFrame(PROBA, columns=["p_F", "p_M", "p_X"])])
def test_columns_that_do_not_match_the_known_groups(proba):
    with pytest.raises(ValueError, match=r"do not match the groups .*'F', 'M'"):
        read(SEX, group_proba=proba)


def test_columns_are_matched_by_name_or_sorted_order(data):
    def estimate(proba):
        table = fp.estimate_group_proba(
            data.X, data.y, sensitive_features=data.recorded, group_proba=proba
        )
        return table[["A", "B"]]

    proba, expected = data.group_proba, estimate(data.group_proba)
    for same in (
        proba[["B", "A"]],
        proba.to_numpy(),
        proba["B"].to_numpy(),
        proba["A"],
        proba[["B"]],
    ):
        assert_allclose(estimate(same), expected, atol=1e-5)
    with pytest.raises(ValueError, match="do not match sensitive_features: the one for 'A'"):
        estimate(proba["A"].to_numpy())


def test_known_rows_overrule_probabilities_and_may_miss_a_group():
    proba = read(["b", "a"] + [None] * 22, group_proba=pd.DataFrame(PROBA, columns=list("abc")))
    assert_array_equal(proba[:2], [[0, 1, 0], [1, 0, 0]])
    assert_allclose(proba[2:], PROBA[2:])


@pytest.mark.parametrize(
    "columns", [["a,F", "a,M", "b,F", "b,M"], pd.MultiIndex.from_product([["a", "b"], ["F", "M"]])]
)
def test_a_partly_known_row_conditions_its_probabilities(columns):
    proba = pd.DataFrame(np.tile([0.1, 0.3, 0.2, 0.4], (24, 1)), columns=columns)
    result = read([("a", None), (None, "M"), (None, None)] * 8, group_proba=proba)
    assert result.columns.tolist() == ["a,F", "a,M", "b,F", "b,M"]
    assert_allclose(result[:3], [[0.25, 0.75, 0, 0], [0, 3 / 7, 0, 4 / 7], [0.1, 0.3, 0.2, 0.4]])


def test_inputs_are_not_changed(data):
    inputs = [data.X, data.y, data.group_proba.to_numpy().round(2), np.ones(1500)]
    for array in inputs:
        array.setflags(write=False)
    recorded = data.recorded.copy()
    proba = fp.estimate_group_proba(
        *inputs[:2], sensitive_features=recorded, group_proba=inputs[2], sample_weight=inputs[3]
    )
    assert recorded.equals(data.recorded)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("blank", [None, [], np.nan])
def test_a_row_of_a_nested_list_may_be_blank_but_not_short(blank):
    rows, y_pred = [blank, ["a", "x"], ["b", "x"]], [0, 1, 0]
    assert fp.audit(None, y_pred, sensitive_features=rows).groups == ["a,x", "b,x"]
    with pytest.raises(ValueError, match="rows of different lengths"):
        fp.audit(None, y_pred, sensitive_features=[["a"], *rows[1:]])


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        (["male", "Male", "Male", " MALE "], "Male"),
        (["b ", "b ", "B", "b"], "b"),
        (["M\u00e9tis", "Me\u0301tis", "Me\u0301tis", "M\u00c9TIS"], "Me\u0301tis"),
        (["Two  words", "Two words", "two\u00a0words", "Two words"], "Two words"),
        (["m", "M", "M", "m"], "M"),
    ],
)
def test_spellings_of_a_name_are_one_group_in_any_order(spellings, name, clean):
    column = np.array(SEX, dtype=object)
    column[1::3] = spellings * 2
    column[::3] = "A"
    assert_frame_equal(read(column), clean.set_axis(["A", name], axis=1))
    assert read(column[::-1]).columns.tolist() == ["A", name]
    named = pd.DataFrame({name.upper(): PROBA[:, 0], "a": 1 - PROBA[:, 0]})
    assert read(column, group_proba=named).columns.tolist() == [name, "A"]


def test_spellings_stay_apart_on_request():
    names, y_pred = ["a", "A", "a "], [0, 1, 0] * 7 + [0, 1, 1]
    report = fp.audit(None, y_pred, sensitive_features=names * 8, missing_values=[])
    assert [report.rate("selection_rate", name).value for name in names] == [0, 1, 1 / 8]
    proba = pd.DataFrame(PROBA, columns=names)
    assert_frame_equal(read(group_proba=proba, missing_values=[]), proba)
    assert_array_equal(
        read(names * 8, group_proba=proba, missing_values=[]), np.tile(np.eye(3), (8, 1))
    )


def test_spellings_of_a_control_feature_are_one_stratum():
    moment, rows = fp.SoftDemographicParity(), {"sensitive_features": list("ab") * 12}
    moment.load_data(X, [0, 1, 1] * 8, control_features=["North", "north ", "North"] * 8, **rows)
    assert set(moment.index.get_level_values("event")) == {"control=North,all"}


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize(
    "others",
    [
        {"zcta5": "63110"},
        {"zip": np.arange(24) + 2139},
        {"surname": "Nguyen", "first": "Mai"},
        {"source_zip": 1.0, "source_tract": 0.0},
        {"matched": np.arange(24) % 3 > 0},
        {"confidence": PROBA.max(axis=1), "spread": PROBA.std(axis=1)},
        {"rare": 1 * (np.arange(24) == 5)},
        {"date": pd.Timestamp("2020"), "surname": ["Nguyen", None] * 12, "flag": 1},
    ],
    ids=lambda others: "-".join(others),
)
def test_a_tools_whole_table_names_its_other_columns(others, scale):
    table = pd.DataFrame(scale * PROBA, columns=["white", "black", "other"]).assign(**others)
    with pytest.raises(
        ValueError, match="Pass only the others: 'white', 'black', 'other'"
    ) as error:
        read(group_proba=table)
    assert all(repr(name) in str(error.value) for name in others)
    assert "Nguyen" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("flag", [np.arange(24) < 3, 1 * (np.arange(24) < 3), False, None])
def test_a_flag_that_leaves_the_sums_alone_is_no_group(flag):
    table = pd.DataFrame(PROBA, columns=["white", "black", "other"])[3:].reindex(range(24))
    with pytest.raises(ValueError, match="no group's probabilities: 'no_match'"):
        read(group_proba=table.assign(no_match=flag))


def test_a_suppressed_cell_and_a_nearly_empty_table_are_named():
    table = pd.DataFrame(PROBA, columns=["white", "black", "other"])
    with pytest.raises(ValueError, match="in the columns 'black', first in row 3"):
        read(group_proba=table.astype(str).mask(table == table.iloc[3, 1], "(S)"))
    with pytest.raises(ValueError, match="1 of its 24 rows have probabilities"):
        read(group_proba=table[:1].reindex(table.index))
