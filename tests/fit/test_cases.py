"""Small inputs that other packages get wrong."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.oracles import CLASSICAL

WEIGHTS = np.array([1, 2, 1, 3, 1])
every_method = pytest.mark.parametrize("method", ["exact", "map", "nuts"])


def assert_coef(fit, expected):
    table = fit.summary().loc[fit.coef.index]
    allowed = 4 * table["mcse_mean"] if fit.method == "nuts" else 1e-7
    assert (np.abs(fit.coef - expected) < allowed).all()


def t_scales(fit, df):
    table = fit.summary().loc[fit.coef.index]
    return (table["upper"] - table["lower"]) / 2 / stats.t.ppf(0.975, df)


def test_band_is_narrowest_at_the_data(five_rows):
    fit = bl.fit("y ~ x", five_rows.assign(x=five_rows["x"] + 100), **CLASSICAL)
    found = fit.predict({"x": [102, 0]})
    scale = (found["mean_upper"] - found["mean"]) / stats.t.ppf(0.975, 3)
    assert_allclose(scale, [0.489898, 35.337232], atol=1e-6)


def test_intercept_has_uncertainty(five_rows):
    found = bl.fit("y ~ x", five_rows, prior=bl.Flat(), sigma=1).predict({"x": [2]})
    assert_allclose(found[["mean_sd", "obs_sd"]], [[0.447214, 1.095445]], atol=1e-6)


@every_method
def test_more_columns_than_rows(method):
    fit = bl.fit([[1, 1]], [2], intercept=False, prior=bl.Normal(), sigma=1, method=method, seed=0)
    assert_coef(fit, [2 / 3, 2 / 3])
    if method != "nuts":
        assert_allclose(fit.cov, np.array([[2, -1], [-1, 2]]) / 3)
    if method == "exact":
        assert_allclose(fit.predict([[1, -1]])["mean_sd"] ** 2, 2)


@every_method
def test_constant_response(method):
    data = {"x": [0, 1, 2], "y": [3, 3, 3]}
    with pytest.raises(ValueError, match="`y` is constant"):
        bl.fit("y ~ x", data, method=method)
    assert_coef(bl.fit("y ~ x", data, prior=bl.Flat(), sigma=1, method=method, seed=0), [3, 0])


@every_method
def test_no_noise(method):
    x = np.arange(10.0)
    with pytest.warns(bl.DataWarning, match="fits the rows exactly"):
        fit = bl.fit(x, 2 * x + 1, method=method, seed=0)
    assert_allclose(fit.coef, [1, 2], rtol=1e-9)
    assert 0 < fit.sigma < 1e-9
    assert np.isfinite(fit.predict([3.5]).to_numpy()).all()


@every_method
@pytest.mark.parametrize("c", [1e-6, 1e6])
def test_units(five_rows, method, c):
    x, y = five_rows["x"].to_numpy(), five_rows["y"].to_numpy()
    base = bl.fit(x, y, method="map" if method == "map" else "exact").coef
    for fit, scale in [((x, y * c), [c, c]), ((x * c, y), [1, 1 / c])]:
        table = bl.fit(*fit, method=method, seed=0).summary()[:2].div(scale, axis=0)
        assert (abs(table["mean"] - base) < 4 * table.get("mcse_mean", 1e-8)).all()


@every_method
@pytest.mark.parametrize(
    ("scale", "sigma", "value"), [(1, 1, -9.6765174769), (3, 2, -11.5434521585)]
)
def test_evidence(five_rows, method, scale, sigma, value):
    prior = bl.Normal(0, scale)
    fit = bl.fit(
        "y ~ x", five_rows, prior=prior, intercept_prior=prior, sigma=sigma, method=method, seed=0
    )
    assert_allclose(fit.log_evidence, value, atol=1e-9)


def test_counts_are_not_precisions(five_rows):
    fit = bl.fit("y ~ x", five_rows, counts=WEIGHTS, **CLASSICAL)
    assert_coef(fit, [1.60194175, 0.89320388])
    assert_allclose(t_scales(fit, 6), [0.67392442, 0.27230659], atol=1e-8)
    for weights in (WEIGHTS, 20 * WEIGHTS):
        fit = bl.fit("y ~ x", five_rows, weights=weights, **CLASSICAL)
        assert_coef(fit, [1.60194175, 0.89320388])
        assert_allclose(t_scales(fit, 3), [0.95307306, 0.38509967], atol=1e-8)


def test_a_missing_value_keeps_rows_aligned(five_rows):
    five_rows.loc[1, "x"] = np.nan
    with pytest.warns(bl.DataWarning, match="Dropped 1 of 5") as caught:
        fit = bl.fit("y ~ x", five_rows, weights=WEIGHTS, **CLASSICAL)
    assert caught[0].filename == __file__
    assert fit.n == 4
    assert_coef(fit, [1.03508772, 1.05263158])


def test_a_missing_value_at_prediction(five_rows):
    new = pd.DataFrame({"x": [1, np.nan, 3]}, [7, 8, 9])
    found = bl.fit("y ~ x", five_rows, prior=bl.Flat()).predict(new)
    assert_allclose(found["mean"], [2.2, np.nan, 3.8])
    assert list(found.index) == [7, 8, 9]
    assert found.loc[8].isna().all()


@pytest.mark.parametrize("right", ["x", "scale(x)", "center(x)", "poly(x, 1)"])
def test_one_new_row(five_rows, right):
    found = bl.fit(f"y ~ {right}", five_rows, **CLASSICAL).predict({"x": [5]})
    assert_allclose(found[["mean", "obs_lower", "obs_upper"]], [[5.4, 0.348023, 10.451977]], 2e-6)


def test_state_is_never_taken_from_new_rows(five_rows):
    with pytest.raises(ValueError, match=r"center\(x\)"):
        bl.fit("y ~ I(x - x.mean())", five_rows)
    with pytest.raises(ValueError, match="alone"):
        bl.fit("y ~ f(x)", five_rows, functions={"f": lambda x: x - x.mean()})


def test_level_order_and_unseen_level():
    fit = bl.fit("y ~ g", {"g": list("aabb"), "y": [0, 2, 10, 12]}, prior=bl.Flat())
    assert_allclose(fit.predict({"g": pd.Categorical(list("ba"), list("ba"))})["mean"], [11, 1])
    with pytest.raises(ValueError, match="`g` has the level 'z'"):
        fit.predict({"g": ["z"]})


def test_integer_powers_do_not_overflow():
    years = np.arange(2000, 2021)
    data = {"x": years, "y": years.astype(float) ** 6}
    fit = bl.fit("y ~ 0 + I(x**6)", data, prior=bl.Flat(), sigma=1)
    assert_allclose(fit.coef, 1)
    assert_allclose(fit.predict({"x": [2020]})["mean"], 6.7937289638464e19)


@every_method
def test_repeated_columns(five_rows, method):
    data = five_rows.assign(x2=five_rows["x"])
    with pytest.raises(ValueError, match="improper: `x`, `x2` are collinear"):
        bl.fit("y ~ x + x2", data, prior=bl.Flat(), method=method)
    priors = {"prior": bl.Normal(), "intercept_prior": bl.Flat(), "sigma": 1}
    fit = bl.fit("y ~ x + x2", data, method=method, seed=0, **priors)
    assert_coef(fit, [3 - 32 / 21, 8 / 21, 8 / 21])
    if method != "nuts":
        assert_allclose(np.array([0, 1, -1]) @ fit.cov @ [0, 1, -1], 2)


def test_y_as_a_column(five_rows):
    x, y = five_rows["x"].to_numpy(), five_rows["y"].to_numpy()
    pd.testing.assert_frame_equal(bl.fit(x, y[:, None]).summary(), bl.fit(x, y).summary())


@pytest.mark.parametrize("method", ["exact", "map"])
def test_known_errors_are_not_rescaled(five_rows, method):
    u, X = np.array([0.1, 0.2, 0.1, 0.3, 0.1]), np.vander(five_rows["x"], 2, increasing=True)
    fit = bl.fit("y ~ x", five_rows.assign(u=u), prior=bl.Flat(), sigma="u", method=method)
    assert_allclose(fit.cov, np.linalg.inv(X.T / u**2 @ X))


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_date_is_days(five_rows, unit):
    data = five_rows.assign(x=pd.date_range("2024-02-27", periods=5, unit=unit))
    fit = bl.fit("y ~ x", data, prior=bl.Flat())
    assert_allclose(fit.coef["x"], 0.8)
    assert_allclose(fit.predict({"x": ["2024-03-03"]})["mean"], 5.4)
    with pytest.raises(TypeError, match="held dates"):
        fit.predict({"x": [2024]})
    fit = bl.fit(data[["x"]], data["y"], prior=bl.Flat())
    assert_allclose(fit.predict(data[["x"]])["mean"], 1.4 + 0.8 * np.arange(5))
    for years in ({"x": [2024]}, np.array([2024.0])):
        with pytest.raises(TypeError, match="held dates"):
            fit.predict(years)


@pytest.mark.parametrize("right", ["s(x)", "bs(x, df=5)", "cr(x, df=5)"])
def test_a_curve_far_outside_the_data(right):
    fit = bl.fit(f"y ~ {right}", bl.datasets.sine(60))
    with pytest.warns(bl.ExtrapolationWarning):
        sd = fit.predict({"x": [1, 1.25, 1.5]})["mean_sd"]
    assert sd[0] < sd[1] < sd[2]


@pytest.mark.parametrize("options", [{}, CLASSICAL])
@pytest.mark.parametrize("sign", [1, -1])
def test_opposite_units_are_right_or_refused(five_rows, options, sign):
    def slope(power):
        unit = 10.0 ** (sign * power)
        fit = bl.fit("y ~ x", five_rows * [unit, 1 / unit], **options)
        return fit.summary().loc["x"] * unit**2

    assert_allclose(slope(69), slope(0), rtol=1e-6)
    for power in (80, 100):
        with pytest.raises(ValueError, match=r"coefficient of `x`.*other units"):
            slope(power)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-30", periods=5, tz="Europe/Paris"),
        pd.period_range("2024", periods=5, freq="M"),
        pd.interval_range(0, 5),
        pd.Index([1, "a", None, 2.5, (3, 4)]),
        pd.MultiIndex.from_arrays([list("aabbc"), range(5)]),
    ],
)
def test_draws_go_to_a_file_whatever_labels_the_rows(five_rows, index, tmp_path):
    data = five_rows.set_axis(index)
    bl.fit("y ~ x", data, draws=50).to_arviz(data).to_netcdf(tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc") as tree:
        assert_allclose(tree.observed_data["y"], data.y)
        if isinstance(index, pd.DatetimeIndex):
            assert (tree.observed_data["row"] == index.tz_convert(None)).all()
