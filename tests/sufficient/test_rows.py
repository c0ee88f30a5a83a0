"""Weights, counts, known noise and missing values, against sums over the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin._sufficient import compress
from tests.sufficient.oracle import assert_factor_of, assert_same_dataset, least_squares
from tests.sufficient.samples import sorted_table, split

FORMS = {
    "formula": lambda t: ("y ~ x + z", t),
    "list": lambda t: ("y ~ x + z", split(t, [7, 30])),
    "frame": lambda t: (t[["x", "z"]], t["y"]),
    "array": lambda t: (t[["x", "z"]].to_numpy(), t[["y"]].to_numpy()),
    "objects": lambda t: (t[["x", "z"]].to_numpy(object), t["y"].tolist()),
    "masked": lambda t: (np.ma.masked_array(t[["x", "z"]].fillna(9), t[["x", "z"]].isna()), t["y"]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", [60, 12_000])
def test_roles_stay_with_their_rows_past_missing_values_and_zeros(form, n):
    t = sorted_table(n).assign(u=lambda t: t["w"].to_numpy()[::-1], k=lambda t: t["k"] * 1.0)
    t.loc[1, "x"] = t.loc[8, "y"] = t.loc[9, "w"] = t.loc[33, "u"] = t.loc[2, "g"] = np.nan
    t.loc[4, "w"] = t.loc[40, "k"] = 0
    roles = {"weights": t["w"].to_numpy(), "counts": t["k"].tolist(), "sigma": t["u"].to_numpy()}
    with pytest.warns(bl.DataWarning, match=f"Dropped 4 of {n} rows") as caught:
        dataset = compress(*FORMS[form](t), **roles)
    assert caught[0].filename == __file__
    kept = t.drop([1, 8, 9, 33, 4, 40])
    precision = kept["w"] / kept["u"] ** 2
    assert_factor_of(dataset.factor, kept[["x", "z"]], kept["y"], precision, kept["k"])
    rows = dataset.rows(*FORMS[form](t)[form in ("formula", "list") :], **roles)
    assert_array_equal(rows.index, kept.index)
    assert_allclose(np.c_[rows.x, rows.y, rows.counts], kept[["x", "z", "y", "k"]])
    assert_allclose(rows.precision, precision)


def test_a_missing_value_does_not_shift_the_weights(five_rows):
    five_rows.loc[1, "x"] = np.nan
    with pytest.warns(bl.DataWarning, match=r"1 of 5 rows .* `x` \(1\)"):
        factor = compress("y ~ x", five_rows, weights=[1, 2, 1, 3, 1]).factor
    assert factor.n == 4
    assert_allclose(least_squares(factor), [1.03508772, 1.05263158])


def test_counts_are_repeated_rows_even_for_knots():
    t, formula = sorted_table(), "y ~ bs(x, df=6) + poly(z, 2) + scale(w) + g"
    repeated = t.loc[t.index.repeat(t["k"])]
    assert_same_dataset(compress(formula, t, counts="k"), compress(formula, repeated))


def test_a_role_column_is_no_predictor():
    t = sorted_table()[["x", "w", "k", "y"]]
    assert compress("y ~ .", t, weights="w", counts="k").design.names == ("x",)
    assert compress(t[["x", "w"]], t["y"], weights="w").design.names == ("x",)


def test_a_column_taken_out_of_the_dot_is_not_read(tmp_path):
    sorted_table()[["x", "y"]].assign(note=np.nan).to_csv(tmp_path / "t.csv", index=False)
    assert compress("y ~ . - note", tmp_path / "t.csv").factor.n == 60


def test_many_groups_take_the_sparse_route_to_the_same_factor():
    t = sorted_table(3000).assign(h=np.arange(3000) * 7 % 200)
    x = np.c_[t["x"], t[["h"]].to_numpy() == np.arange(200)]
    grouped = compress("y ~ x + (1 | h)", t, weights="w")
    assert_factor_of(grouped.factor.one_hot(grouped.design), x, t["y"], t["w"])
    assert_factor_of(compress(x, t["y"], weights=t["w"]).factor, x, t["y"], t["w"])


@pytest.mark.parametrize("form", ["formula", "list", "frame", "array"])
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": np.nan}, {"missing": "raise"}, "`x0?` has a missing value, first in row 9"),
        ({"x": np.inf}, {}, "`x0?` is inf.* in row 9"),
        ({"y": -np.inf}, {}, "`y` is -?inf.* in row 9"),
        ({"w": -1.0}, {"weights": "w"}, "`weights` is -1 in row 9"),
        ({"w": 0.0}, {"sigma": "w"}, "`sigma` is 0 in row 9"),
        ({"w": 1e-200}, {"sigma": "w"}, "out of range"),
        ({}, {"counts": "w"}, "whole numbers"),
        ({}, {"weights": np.ones(59)}, "`weights` has 59 values"),
        ({}, {"weights": np.ones(61)}, "`weights` has 61 values"),
        ({}, {"weights": np.zeros(60)}, "no usable rows.*weight or count of zero"),
        ({}, {"weights": "mass"}, "column 'mass', which the data lack"),
        ({}, {"missing": "keep"}, '"drop" or "raise"'),
    ],
)
def test_bad_rows_are_named(form, change, options, message):
    t = sorted_table()
    for name, value in change.items():
        t.loc[9, name] = value
    options = {
        k: t[v].to_numpy() if isinstance(v, str) and v in t else v for k, v in options.items()
    }
    with pytest.raises(ValueError, match=message):
        compress(*FORMS[form](t), **options)


def test_series_in_another_order_are_not_paired_by_position():
    t = sorted_table()
    with pytest.raises(ValueError, match="index of `y` differs"):
        compress(t[["x"]], t["y"][::-1])
    with pytest.raises(ValueError, match="index of `weights` differs"):
        compress("y ~ x", t, weights=t["w"][::-1])


def test_an_update_needs_the_weights_that_the_fit_had():
    t = sorted_table()
    with pytest.raises(ValueError, match="`weights` is needed"):
        compress("y ~ x", t, weights=t["w"]).update(t)


def test_an_empty_update_changes_nothing():
    t = sorted_table()
    for old, empty in [
        (compress("y ~ x + g", t), [t[:0]]),
        (compress(t[["x"]], t["y"]), [t[["x"]][:0], t["y"][:0]]),
    ]:
        new = old.update(*empty)
        assert_same_dataset(new, old)
        assert new.design.variables == old.design.variables


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (iter([]), ValueError, "no rows"),
        (pd.DataFrame({"x": [], "y": []}), ValueError, "no rows"),
        ({"x": [np.nan, 1], "y": [1, np.nan]}, ValueError, "no usable rows"),
        (np.ones((3, 2)), TypeError, "needs named columns"),
        ([1, 2], TypeError, "iterable that holds int"),
        ("absent-*.csv", FileNotFoundError, "absent-"),
    ],
)
def test_what_is_not_data(data, error, message):
    with pytest.raises(error, match=message):
        compress("y ~ x", data)


def test_rows_to_predict_keep_their_missing_values_and_their_index():
    dataset = compress("y ~ x", sorted_table(), weights="w")
    new = pd.DataFrame({"x": [1, np.nan, 3]}, index=[7, 8, 9])
    (block,) = dataset.new_rows(new)
    assert_array_equal(block.x, new)
    assert block.index.equals(new.index)
    assert block.missing.tolist() == [False, True, False]
    assert np.isnan(block.precision).all()
    (block,) = dataset.new_rows(new.assign(w=[2, 3, 4]))
    assert_array_equal(block.precision, [2, 3, 4])
