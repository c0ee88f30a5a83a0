"""Formulas and rows that do not mean what they seem to. Any unexpected warning is an error."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin._terms import Design, build_design

Y, X, Z = np.random.default_rng(0).normal(size=(3, 40))
TABLE = pd.DataFrame({"y": Y, "x": X, "z": Z, "g": list("ab") * 20, "b": Z > 0})
DOSES = TABLE.assign(dose=np.repeat(np.float32([0.1, 0.2]), 20))
NAIVE = TABLE.assign(t=pd.date_range("2024-01-01", periods=40, freq="h"))
ZONED = NAIVE.assign(t=NAIVE["t"].dt.tz_localize("Asia/Tokyo"))


def design_of(right, table=TABLE):
    return build_design(f"y ~ {right}", lambda: [table])


def reopened(state):
    return Design.from_state(json.loads(json.dumps(state)))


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


@pytest.mark.parametrize(
    "labels", [[1000000.5, 1000000.51], [0.1, 0.100000001], ["1.1", "1.10"], [2**-12, 0.0002441406]]
)
def test_close_labels_stay_apart(labels):
    design = design_of("(1 | g)", TABLE.assign(g=labels[0]))
    grown = design.extend(TABLE.assign(g=pd.Categorical([labels[1]] * 40, labels)))
    assert set(grown.names) == {f"1|g[{label}]" for label in labels}


@pytest.mark.parametrize(
    "right",
    [
        "I(dose > 0.3)",
        "I(0.7 <= dose)",
        "I(dose == 0.1)",
        "I(dose * 10 > 3)",
        "I(dose - 0.3 > 0)",
        "I(dose >= limit)",
        "floor(dose * 10)",
    ],
)
def test_a_step_falls_alike_in_either_precision(right):
    double = TABLE.assign(dose=[0, 0.1, 0.3, 0.7] * 10, limit=0.7)
    design = design_of(right, double)
    assert_array_equal(design.encode(double.astype({"dose": "f4"})).x, design.encode(double).x)


def test_a_comparison_allows_for_a_widened_column_and_keeps_a_small_margin():
    widened = TABLE.assign(dose=np.float32([0.3, 0.5] * 20).astype(float))
    x = design_of("I(dose > 0.3) + I(dose < 0.5 + 1e-9)", widened).encode(widened).x
    assert x[:2].tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize("right", ["g", "(1 | g)", "(1 | b:g)"])
def test_another_spelling_of_a_level_is_refused_unless_both_are_categories(right):
    design, later = design_of(right), TABLE.assign(g="A")
    for use in (design.encode, design.extend):
        with pytest.raises(ValueError, match=r"'A'|:A'"):
            use(later)
        with pytest.raises(ValueError, match=r"'A'|:A'"):
            use(later.astype({"g": "category"}))
    both = later.astype({"g": pd.CategoricalDtype(["a", "A"])})
    assert len(design.extend(both).names) > len(design.names)


def test_case_tells_labels_apart_where_it_already_does():
    design = design_of("(1 | g)", TABLE.assign(g=["ab", "aB"] * 20))
    assert (design.encode(TABLE.assign(g="AB")).groups[0].codes == -1).all()


def test_labels_that_differ_in_padding():
    table = TABLE.assign(g=["a", "b", "b ", "a"] * 10)
    with pytest.raises(ValueError, match="strip"):
        design_of("g", table)
    assert len(design_of("g", table.astype({"g": "category"})).names) == 2


@pytest.mark.parametrize("coding", ["poly", "diff"])
def test_contrasts_along_the_levels_need_their_order(coding):
    right, weeks = f"C(g, contr.{coding})", np.tile([1, 2, 10, 12], 10)
    numbered, named = TABLE.assign(g=weeks), TABLE.assign(g=[f"week {k}" for k in weeks])
    expected = design_of(right, numbered).encode(numbered).x
    assert_array_equal(design_of(right, named).encode(named).x, expected)
    sizes = TABLE.assign(g=["S", "M", "L", "XL"] * 10)
    for table in (sizes, sizes.astype({"g": "category"})):
        with pytest.raises(ValueError, match="need an order"):
            design_of(right, table)
    ordered = sizes.astype({"g": pd.CategoricalDtype(["L", "M", "S", "XL"], ordered=True)})
    assert design_of(right, ordered).width == 3
    listed = design_of(f"C(g, contr.{coding}, levels=['S', 'M', 'L', 'XL'])", sizes)
    assert_array_equal(listed.encode(sizes).x, expected)


@pytest.mark.parametrize("term", ["fourier({}, 'day')", "s({}, period='day')"])
def test_a_named_period_needs_dates_or_durations(term):
    table = NAIVE.assign(hour=np.arange(40), since=NAIVE["t"] - NAIVE["t"][0])
    with pytest.raises(ValueError, match="`hour` holds numbers"):
        design_of(term.format("hour"), table)
    dated, elapsed = (design_of(term.format(t), table).encode(table).x for t in ("t", "since"))
    assert_allclose(dated, elapsed, atol=1e-8)


def test_a_period_of_dates_is_not_counted_in_rows():
    monthly = TABLE.assign(t=pd.date_range("2001", periods=40, freq="MS"))
    for table, period, name in ((monthly, 12, "year"), (NAIVE, 24, "day")):
        with pytest.raises(ValueError, match=f"write '{name}'"):
            design_of(f"s(t, period={period})", table)
        assert design_of(f"fourier(t, {period}.0) + fourier(t, '{name}')", table).width == 4


def test_a_daily_cycle_across_a_change_of_the_clocks():
    t = pd.Series(pd.date_range("2024-03-30", periods=40, freq="90min", tz="Europe/Paris"))
    with pytest.raises(ValueError, match="clocks change"):
        design_of("fourier(t, 'day')", TABLE.assign(t=t))
    for times in (t.dt.tz_localize(None), t.dt.tz_convert("UTC")):
        table, hours = TABLE.assign(t=times), times.dt.hour + times.dt.minute / 60
        x = design_of("fourier(t, 'day')", table).encode(table).x
        assert_allclose(x[:, 0], np.sin(np.pi * hours / 12), atol=1e-8)


def test_a_zoned_column_is_compared_with_a_zoned_time():
    with pytest.raises(ValueError, match=r"write '2024-01-02T00:00:00\+09:00'"):
        design_of("I(t >= '2024-01-02')", ZONED)
    assert design_of("I(t >= '2024-01-02T00:00:00+09:00')", ZONED).encode(ZONED).x.sum() == 16
    utc = NAIVE.assign(t=NAIVE["t"].dt.tz_localize("UTC"))
    assert design_of("I(t >= '2024-01-02')", utc).encode(utc).x.sum() == 16


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [(ZONED, NAIVE, "zone, and those in `.*` have none"), (NAIVE, ZONED, "`t` have one")],
)
def test_zoned_and_naive_times_are_not_mixed_in_silence(first, later, message, tmp_path):
    bl.fit("y ~ t", first).save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    for ask in (fit.predict, fit.update, lambda rows: fit.contrast(rows, first)):
        for form in (lambda t: t, lambda t: t.astype(str), lambda t: t.astype(object)):
            ask(first.assign(t=form(first["t"])))
            with pytest.raises(ValueError, match=message):
                ask(later.assign(t=form(later["t"])))


def test_a_fit_saved_without_its_zone_takes_either_kind_of_time():
    state = design_of("t", ZONED).to_state()
    assert state.pop("zoned") == {"t": True}
    hours = 24 * (reopened(state).encode(NAIVE).x - reopened(state).encode(ZONED).x)
    assert_allclose(hours, 9)
    assert "zoned" not in design_of("x").to_state()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(x)", r"shift\(1\)"),
        ("y ~ np.diff(x)", "one row at a time"),
        ("cens(y) ~ x", r"Surv\(time, event\)"),
        ("y | cens(b) ~ x", r"Surv\(time, event\)"),
        ("y | trials(z) ~ x", r"cbind\(successes, failures\)"),
        ("cbind(y, z) ~ x", "binomial"),
        ("y | se(z) ~ x", "sigma="),
        ("y ~ ns(x, 3)", r"cr\(x"),
        ("y ~ as.factor(g)", r"C\(g\)"),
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
        ({"family": "binomial"}, "'family'.*Pass `likelihood`"),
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
    with pytest.raises(ValueError, match="time zone"):
        fit.predict(NAIVE[["t"]])
    found = fit.inverse_predict(20, "t")["mean"]
    assert abs(found - pd.Timestamp("2024-01-01 11:00")) < pd.Timedelta(hours=1)
