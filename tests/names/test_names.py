"""Names and ZIP codes, as people type them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fairlearn_partial.names import bisg, likelihood

GROUPS = ["white", "black", "hispanic", "asian", "native", "multiple"]
SURNAMES = pd.DataFrame({"a": [30, 5, 65], "b": [10, 20, 20]}, index=["Müller", "Yılmaz", "rest"])  # noqa: RUF001
PLACES = pd.DataFrame({"b": [40, 10], "a": [20, 80]}, index=["SW1A 1AA", "01067"])


def test_a_surname_alone_gives_the_census_row():
    smith = [0.7090, 0.2311, 0.0240, 0.0050, 0.0089, 0.0219]
    found = bisg(last_name=["Smith"])
    assert found.columns.tolist() == GROUPS
    assert found.iloc[0].tolist() == pytest.approx(smith, abs=2e-4)
    national = np.array([0.6426, 0.1201, 0.1629, 0.0490, 0.0074, 0.0180])
    ratios = likelihood(last_name=["Smith"]).iloc[0] / (smith / national)
    assert (ratios / ratios.mean()).tolist() == pytest.approx([1] * 6, abs=0.01)


def test_a_zip_code_alone_gives_its_shares():
    shares = [0.6949, 0.0006, 0.0288, 0.0139, 0.1653, 0.0965]
    assert bisg(zip_code=[99929]).iloc[0].tolist() == pytest.approx(shares, abs=2e-4)


def test_evidence_combines_by_bayes_rule():
    both = bisg(last_name=["Lee"], first_name=["Maria"], zip_code=["60619"]).iloc[0]
    product = bisg(last_name=["Lee"], zip_code=["60619"]) * likelihood(first_name=["Maria"])
    assert both.tolist() == pytest.approx((product / product.sum(axis=1)[0]).iloc[0].tolist())


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        (
            "MUNOZ",
            ["muñoz", " Muñoz ", "Mun\u0303oz", "Muñoz Jr.", "MUÑOZ, III", "Mr. and Mrs. Muñoz"],
        ),
        ("OBRIEN", ["O'Brien", "O\u2019Brien", "o brien", "O\u00b4Brien"]),
        ("DELACRUZ", ["de la Cruz", "De-La-Cruz Sr"]),
        ("NGUYEN", ["Nguyễn", "Nguyen-Qqqzz", "Qqqzz Nguyen"]),
        ("SORENSEN", ["Sørensen"]),
    ],
)
def test_typed_names_give_the_clean_result(clean, typed):
    found = likelihood(last_name=[clean, *typed])
    assert found.attrs["n_matched"] == {"last_name": len(found)}
    assert len(found.drop_duplicates()) == 1


def test_zip_codes_in_any_form_give_the_clean_result():
    typed = ["02139", 2139, 2139.0, "2139.0", "02139-4307", "021394307", 21394307, " 02139 4307"]
    found = bisg(zip_code=typed)
    assert found.attrs["n_matched"] == {"zip_code": len(typed)}
    assert len(found.drop_duplicates()) == 1


def test_what_does_not_match_adds_no_evidence():
    blanks = [None, np.nan, "", " ", "nan", "N/A", "Qqqzz", "J.", "LNU"]
    found = likelihood(last_name=blanks)
    assert found.attrs["n_matched"] == {"last_name": 0}
    np.testing.assert_allclose(found, 1 / 6)
    with_blanks = bisg(last_name=["Lee"] * 4, zip_code=[None, "00000", "abc", 12])
    np.testing.assert_allclose(with_blanks, bisg(last_name=["Lee"] * 4))


@pytest.mark.parametrize("form", [np.array, pl.Series, pa.array, pd.Categorical, tuple])
def test_every_kind_of_column_gives_the_same(form):
    names = ["Lee", None, "Garcia"]
    pd.testing.assert_frame_equal(bisg(last_name=form(names)), bisg(last_name=names))


def test_rows_keep_their_order_and_index():
    names = pd.Series(["Garcia", "Nguyen", "Garcia"], index=[7, 3, 7])
    found = bisg(last_name=names)
    assert list(found.idxmax(axis=1).items()) == [(7, "hispanic"), (3, "asian"), (7, "hispanic")]
    with pytest.raises(ValueError, match="different orders"):
        bisg(last_name=names[:2], first_name=names[:2][::-1])


def test_sex_comes_from_first_names():
    found = bisg(first_name=["Mary Ann", "michael"], attribute="sex")
    assert found["female"].round(1).tolist() == [1, 0]


def test_merged_groups_add_up():
    groups = {"Black": ["black"], "Rest": [group for group in GROUPS if group != "black"]}
    names = ["Washington", "Olsen"]
    merged = bisg(last_name=names, groups=groups)
    np.testing.assert_allclose(merged["Black"], bisg(last_name=names)["black"], atol=1e-8)
    by_old = {group: "Black" if group == "black" else "Rest" for group in GROUPS}
    np.testing.assert_allclose(bisg(last_name=names, groups=by_old)[list(groups)], merged)


def test_own_tables_follow_bayes_rule():
    tables = {"last_name": SURNAMES, "zip_code": PLACES}
    found = bisg(last_name=["MULLER", "yilmaz"], zip_code=["sw1a1aa", "01067-1234"], tables=tables)
    assert found["a"].tolist() == pytest.approx([6 / (6 + 8), 4 / (4 + 4)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "at least one"),
        ({"last_name": "Secretname"}, "single column"),
        ({"last_name": [["Secretname", "b"]]}, "single column"),
        ({"last_name": [2139]}, "holds numbers"),
        ({"last_name": ["Secretname"], "first_name": ["a", "b"]}, "numbers of rows differ"),
        ({"last_name": ["Secretname"], "attribute": "sex"}, "Only first names"),
        ({"last_name": ["Secretname"], "groups": {"a": "white", "b": "black"}}, "exactly one"),
        ({"last_name": ["Secretname"], "tables": {"zip_code": PLACES}}, "for each of"),
        ({"last_name": ["Secretname"], "tables": {"last_name": SURNAMES / [100, 50]}}, "shares"),
        ({"last_name": ["Secretname"], "tables": {"last_name": SURNAMES.eval("n = a + b")}}, "'n'"),
        ({"last_name": ["Secretname"], "tables": {"last_name": -SURNAMES}}, "negative"),
    ],
)
def test_errors_name_the_cause_and_nobody(arguments, message):
    with pytest.raises(ValueError, match=message) as caught:
        bisg(**arguments)
    assert "Secretname" not in str(caught.value)
