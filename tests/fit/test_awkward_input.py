"""Tables and labels in forms that could give a wrong number without a word."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.oracles import CLASSICAL

D = pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]}, index=[9, 4, 7, 1, 2])
Y = [0, 2, 1, 10, 12, 14]
NOON = pd.date_range("2024-01-01 12:00", periods=2, tz="UTC")


def two_groups(labels):
    return {"g": pd.Series(labels).repeat(3).array, "y": Y}


def test_dict_of_dicts_gives_its_values_and_not_its_keys():
    fit = bl.fit("y ~ x", D.to_dict(), **CLASSICAL)
    assert_allclose(fit.coef, [1.4, 0.8])
    assert_allclose(fit.predict({"x": {"a": 5}}).loc["a", "mean"], 5.4)


def test_set_is_not_a_column():
    with pytest.raises(TypeError, match="'x' is a set"):
        bl.fit("y ~ x", {"x": {4, 1, 2}, "y": [1, 2, 4]})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: pd.arrays.ArrowExtensionArray(pa.array(x, from_pandas=False)),
        lambda x: pd.arrays.FloatingArray(x, np.zeros(len(x), bool)),
    ],
)
def test_nan_that_is_not_null_is_missing(wrap):
    table = pd.DataFrame({"x": wrap(np.append(D["x"], np.nan)), "y": [*D["y"], 50]})
    with pytest.warns(bl.DataWarning, match="Dropped 1 of 6"):
        fit = bl.fit("y ~ scale(x)", table, **CLASSICAL)
    assert_allclose(fit.predict(table)["mean"][4:], [4.6, np.nan])
    assert not isinstance(table["x"].dtype, np.dtype)


def test_numbered_columns_are_matched_by_number():
    X = pd.DataFrame(np.column_stack([D["x"], D["x"] ** 2]))
    fit = bl.fit(X, D["y"].to_numpy(), **CLASSICAL)
    expected = np.polyval(np.polyfit(D["x"], D["y"], 2), D["x"])
    assert_allclose(fit.predict(X[[1, 0]])["mean"], expected)


def test_row_of_a_table_is_one_row():
    table = D.assign(note="text").set_axis(list("abcde"))
    for fit in bl.fit("y ~ x", D, **CLASSICAL), bl.fit(D[["x"]], D["y"], **CLASSICAL):
        assert fit.predict(table.iloc[3])["mean"].to_dict() == pytest.approx({"d": 3.8})
        assert_allclose(fit.contrast(table.iloc[2], table.iloc[0])["mean"], 1.6)
        assert_allclose(fit.predict(table["x"])["mean"], 1.4 + 0.8 * D["x"])


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (["East", "West"], ["east "]),
        ([False, True], [1]),
        (["01", "02"], [1]),
        ([0.3, 0.6], [0.1 + 0.2]),
        (NOON, NOON[:1].tz_convert("Asia/Tokyo")),
    ],
)
def test_known_label_in_another_spelling_is_noticed(known, new):
    grouped, fixed = (bl.fit(f, two_groups(known)) for f in ("y ~ (1 | g)", "y ~ C(g)"))
    with pytest.raises(ValueError, match="would be a new level"):
        grouped.predict({"g": new})
    with pytest.raises(ValueError, match="would be a new level"):
        fixed.update({"g": new, "y": [1]})
    with pytest.raises(ValueError, match="Did you mean"):
        fixed.predict({"g": new})


def test_long_ids_that_differ_are_not_lookalikes():
    fit = bl.fit("y ~ (1 | g)", two_groups([10**17, 10**17 + 1]))
    assert fit.predict({"g": [10**17 + 2]})["mean"].notna().all()


@pytest.mark.parametrize(
    ("labels", "found", "notice"),
    [
        (["a", "a "], "'a' and 'a '", partial(pytest.raises, ValueError)),
        (["", "a"], "blank", partial(pytest.warns, bl.DataWarning)),
    ],
)
def test_levels_that_print_alike_are_noticed(labels, found, notice):
    with notice(match=found):
        bl.fit("y ~ g", two_groups(labels))
    assert len(bl.fit("y ~ g", two_groups(pd.Categorical(labels))).coef) == 2


def test_category_with_one_level_does_not_vanish_quietly():
    with pytest.warns(bl.DataWarning, match="`g` has no coefficient"):
        bl.fit("y ~ x + g", D.assign(g="a"))


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ ns(x, 3)", r"cr\(x, df"),
        ("y ~ relevel(g, 'a')", "contr.treatment"),
        ("y ~ s(x, bs='cc')", "period"),
        ("g ~ x", "two labels"),
    ],
)
def test_habits_from_r_get_a_way_out(formula, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        bl.fit(formula, D.assign(g=list("aabbb")))


def test_to_arviz_does_not_ignore_y():
    with pytest.raises(TypeError, match="needs its `X`"):
        bl.fit(D["x"], D["y"]).to_arviz(y=D["y"])


def test_list_of_dicts_is_one_table():
    fit = bl.fit("y ~ x", D.to_dict("records"), weights=np.ones(5), **CLASSICAL)
    found = fit.predict([{"x": 5}, {"note": "no x"}, {"x": 0}], weights=1)["mean"]
    assert list(found.index) == [0, 1, 2]
    assert_allclose(found, [5.4, np.nan, 1.4])


@pytest.mark.parametrize(
    ("arguments", "message"), [((["x"],), "must be a predictor"), (("x", (0, np.inf)), "finite")]
)
def test_inverse_predict_explains_odd_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        bl.fit("y ~ x", D).inverse_predict(3, *arguments)
