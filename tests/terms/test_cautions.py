"""Formulas and rows that do not mean what they seem to. Any unexpected warning is an error."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin._terms import Design, learn_design

Y, X, Z = np.random.default_rng(0).normal(size=(3, 40))
TABLE = pd.DataFrame({"y": Y, "x": X, "z": Z, "g": list("ab") * 20, "b": Z > 0})
DOSES = TABLE.assign(dose=np.repeat(np.float32([0.1, 0.2]), 20))
NAIVE = TABLE.assign(t=pd.date_range("2024-01-01", periods=40, freq="h"))
ZONED = NAIVE.assign(t=NAIVE["t"].dt.tz_localize("Asia/Tokyo"))


def design_of(right, table=TABLE):
    return learn_design(f"y ~ {right}", lambda: [table])


def reopened(state):
    return Design.from_state(json.loads(json.dumps(state)))


@pytest.mark.parametrize(
    ("right", "message", "columns"),
    [
        ("I(x > 0 & b)", r"R means \(x > 0\) & b", 2),
        ("I(b | x > 0)", "act before the comparison", 2),
        ("x + (z - 1)", "keeps the intercept", 3),
        ("x * (0 + z)", "keeps the intercept", 4),
        ("(x + z - 1)^2", "keeps the intercept", 4),
        ("x %in% g", "also adds the term", 4),
        ("g + x * z %in% g", "also adds the term", 8),
        ("x:(1 + z)", "in R it means `a:b` alone", 3),
        ("x:b", r"Write C\(b\)", 2),
        ("b / x", r"Write C\(b\)", 3),
        ("0 + b", r"Write C\(b\)", 1),
        ("b:g", r"Write C\(b\)", 3),
        ("x:I(z > 0)", r"Write C\(I\(z > 0\)\)", 2),
    ],
)
def test_a_difference_from_r_is_named_on_fitting_and_not_on_loading(right, message, columns):
    with pytest.warns(bl.DataWarning, match=message):
        design = design_of(right)
    assert len(reopened(design.to_state()).coefficient_names) == columns


@pytest.mark.parametrize(
    ("right", "columns"),  # of R's model.matrix
    [
        ("I((x > 0) & b)", 2),
        ("I(x > (b & b))", 2),
        ("x - (z - 1)", 2),
        ("x - (z + 1)", 1),
        ("0 + x + (z + 1)", 3),
        ("(1 + x) * z", 4),
        ("(x + z)^2 - 1", 3),
        ("g + x %in% g", 4),
        ("x * b", 4),
        ("x + x:b", 3),
        ("g / b", 4),
        ("0 + b + g", 3),
        ("x:C(b)", 3),
        ("x:C(I(z > 0))", 3),
        ("x:I(1 * b)", 2),
    ],
)
def test_no_warning_where_r_agrees(right, columns):
    assert len(design_of(right).coefficient_names) == columns


@pytest.mark.parametrize(
    "right",
    [
        "C(dose)",
        "C(dose, contr.treatment(0.2), levels=[0.1, 0.2])",
        "C(dose, contr.treatment(0.20000000298023224))",
        "(1 | dose)",
        "(1 | g:dose)",
    ],
)
def test_a_label_is_one_level_in_either_precision(right):
    double = DOSES.assign(dose=np.repeat([0.1, 0.2], 20))
    expected = design_of(right, double)
    for first, later in ((DOSES, double), (double, DOSES)):
        design = design_of(right, first)
        assert design.names == design.extend(later).names == expected.names
        assert_array_equal(design.encode(later).x, expected.encode(double).x)


@pytest.mark.parametrize("right", ["C(dose)", "(1 | g:dose)"])
def test_levels_saved_with_all_their_digits_take_either_precision(right):
    design = design_of(right, DOSES)
    text = json.dumps(design.to_state())
    for dose in (0.1, 0.2):
        text = text.replace(str(dose), str(float(np.float32(dose))))
    old = Design.from_state(json.loads(text))
    assert "0.20000000298023224" in old.names[-1]
    for rows in (DOSES, DOSES.assign(dose=np.repeat([0.1, 0.2], 20))):
        assert old.extend(rows).names == old.names
        assert_array_equal(old.encode(rows).x, design.encode(DOSES).x)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 999_999), st.integers(1, 9))
def test_any_six_digit_fraction_is_found_after_single_precision(digits, places):
    value = digits / 10**places
    design = design_of("0 + C(dose)", TABLE.assign(dose=np.float32([-1, value] * 20)))
    assert design.encode(pd.DataFrame({"dose": [value]})).x.tolist() == [[0, 1]]


@pytest.mark.filterwarnings("ignore:.*taken as a new level")
@pytest.mark.parametrize(
    "labels", [[1000000.5, 1000000.51], [0.1, 0.100000001], ["1.1", "1.10"], [2**-12, 0.0002441406]]
)
def test_close_labels_stay_apart(labels):
    design = design_of("(1 | g)", TABLE.assign(g=labels[0]))
    grown = design.extend(TABLE.assign(g=labels[1]))
    assert set(grown.names) == {f"1|g[{label}]" for label in labels}


def test_a_comparison_that_single_precision_upsets():
    with pytest.warns(bl.DataWarning, match="0.1 in single precision"):
        bl.fit("y ~ x + I(dose > 0.1)", DOSES.assign(dose=np.float32([0, 0.1, 0.2, 0.3] * 10)))
    bl.fit("y ~ x + I(dose > 0.15)", DOSES)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [(ZONED, NAIVE, "have none, so they are taken as UTC"), (NAIVE, ZONED, "`t` have one")],
)
def test_zoned_and_naive_times_are_not_mixed_in_silence(first, later, message, tmp_path):
    bl.fit("y ~ t", first).save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    for ask in (fit.predict, fit.update, lambda rows: fit.contrast(rows, first)):
        for form in (lambda t: t, lambda t: t.astype(str), lambda t: t.astype(object)):
            ask(first.assign(t=form(first["t"])))
            with pytest.warns(bl.DataWarning, match=message):
                ask(later.assign(t=form(later["t"])))


def test_a_fit_saved_without_its_zone_takes_either_kind_of_time():
    state = design_of("t", ZONED).to_state()
    assert state.pop("zoned") == {"t": True}
    hours = 24 * (reopened(state).encode(NAIVE).x - reopened(state).encode(ZONED).x)
    assert_allclose(hours, 9)
    assert "zoned" not in design_of("x").to_state()


@pytest.mark.parametrize(
    "right", ["poly(x, 5)", "poly(log(x), 4):g", "bs(x, df=6)", "cr(x, df=5)", "s(x)", "rbf(x)"]
)
def test_rows_that_outgrow_a_basis_ask_for_a_refit(right):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(1, 11, 3000))
    rows = pd.DataFrame({"x": x, "y": rng.normal(np.sin(x), 0.3), "g": list("ab") * 1500})
    with pytest.warns(bl.ExtrapolationWarning, match="narrow range.*refit"):
        bl.fit(f"y ~ {right}", rows[:500]).update(rows[500:])
    with pytest.warns(bl.ExtrapolationWarning, match="narrow range.*refit"):
        bl.fit(f"y ~ {right}", iter([rows[:500], rows[500:]]))
    bl.fit(f"y ~ {right}", rows[::6]).update(rows[1::2])


@pytest.mark.parametrize("right", ["poly(x, 1)", "poly(x, 2, raw=True)", "scale(x)"])
def test_a_basis_that_any_range_suits_updates_in_silence(right):
    assert design_of(right).extend(TABLE.assign(x=X * 1000)).variables["x"].high > 1000


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(x)", r"shift\(1\)"),
        ("y ~ np.diff(x)", "one row at a time"),
        ("cens(y) ~ x", "Censored .* not supported"),
        ("y | cens(b) ~ x", "Censored .* not supported"),
        ("y | trials(z) ~ x", "binary or count"),
        ("cbind(y, z) ~ x", "one response"),
        ("y | se(z) ~ x", "sigma="),
        ("y ~ ns(x, 3)", r"cr\(x"),
        ("y ~ as.factor(g)", r"C\(g\)"),
        ("y ~ I(x > 0 & z < 1)", "each comparison in brackets"),
        ("y ~ leg(x)", "allow. Pass one of your own"),
        ("y ~ ploy(x, 2)", "Did you mean `poly`"),
        ("y ~ fourrier(x, 2)", "Did you mean `fourier`"),
    ],
)
def test_functions_of_other_packages(formula, message):
    with pytest.raises(ValueError, match=message):
        bl.fit(formula, TABLE)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"family": "binomial"}, "'family'.*Gaussian.*StudentT"),
        ({"random_seed": 0}, "Pass `seed`"),
        ({"groups": "g"}, r"\(1 \| g\)"),
        ({"weight": "z"}, "Did you mean `weights`"),
        ({"colour": 1}, "It takes formula, data"),
        ({"prior": bl.HalfNormal(1)}, "To keep coefficients positive"),
    ],
)
def test_arguments_of_other_packages(keywords, message):
    with pytest.raises(TypeError, match=message):
        bl.fit("y ~ x", TABLE, **keywords)


def test_zones_of_x_and_of_an_inverse_prediction():
    fit = bl.fit(ZONED[["t"]], np.arange(40) + Y)
    with pytest.warns(bl.DataWarning, match="taken as UTC"):
        fit.predict(NAIVE[["t"]])
    found = fit.inverse_predict(20, "t")["mean"]
    assert abs(found - pd.Timestamp("2024-01-01 11:00")) < pd.Timedelta(hours=1)
