"""Fits with smooths by a column, cycles and surfaces."""

from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import bayeslin as bl
from tests.storage.editing import put_record, record_of

REML = {"prior": bl.Flat(), "sigma": bl.Flat(), "scale_prior": bl.Flat(), "method": "map"}
SURFACE = "te(a, b, k=4)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, z = rng.random((3, 240))
    a[:4], b[:4] = [0, 0, 1, 1], [0, 1, 0, 1]
    g, site = np.resize(["u", "v"], 240), rng.integers(0, 8, 240)
    mean = np.sin(5 * a) * (1 + (g == "v")) + np.sin(2 * np.pi * b) + rng.normal(0, 0.3, 8)[site]
    y = rng.normal(mean, 0.3)
    return pd.DataFrame({"a": a, "b": b, "z": z, "g": g, "site": site, "y": y})


def test_reml_of_a_surface_and_its_edf_are_those_of_dense_algebra(data):
    fit = bl.fit(f"y ~ {SURFACE}", data, **REML)
    design, y = fit._fitted.dataset.design, data.y.to_numpy()
    x = np.c_[np.ones(len(y)), design.encode(data).x]

    def solve(logs):
        penalty = np.exp(-2 * logs[1:]) @ design.smooths[0].penalties
        precision = x.T @ x * np.exp(-2 * logs[0]) + np.diag(np.r_[np.zeros(4), penalty])
        hat = x @ np.linalg.solve(precision, x.T) * np.exp(-2 * logs[0])
        deviance = np.linalg.slogdet(precision)[1] - np.log(penalty).sum() + 2 * len(y) * logs[0]
        return deviance + y @ (y - hat @ y) * np.exp(-2 * logs[0]), hat

    best = optimize.minimize(lambda logs: solve(logs)[0], np.zeros(3), method="Powell", tol=1e-12).x
    assert list(fit.scales.index) == [f"sd({SURFACE}[a])", f"sd({SURFACE}[b])"]
    assert_allclose([fit.sigma, *fit.scales], np.exp(best), rtol=1e-4)
    assert_allclose(fit.predict(data)["mean"], solve(best)[1] @ y, atol=1e-4)
    assert_allclose(fit.edf[SURFACE], np.trace(solve(best)[1]) - 1, rtol=1e-4)


@pytest.mark.parametrize(
    ("right", "plain"),
    [("s(a, k=6)", 1), ("s(a, by=g, k=6)", 2), ("s(b, period=1) + s(a, by=z, k=5)", 1)],
)
def test_edf_adds_up_to_the_trace_of_the_hat_matrix(data, right, plain):
    fit = bl.fit(f"y ~ {right}", data, **REML)
    x = np.c_[np.ones(len(data)), fit._fitted.dataset.design.encode(data).x]
    assert_allclose(fit.edf.sum() + plain, np.trace(x @ fit.cov.to_numpy() @ x.T) / fit.sigma**2)


def test_edf_is_the_same_by_each_full_method(data):
    exact = bl.fit("y ~ s(a)", data)
    assert_allclose(exact.refit(method="collapsed").edf, exact.edf, atol=0.06)
    assert bl.fit("y ~ a", data).edf.empty


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        {"likelihood": bl.StudentT(100)},
        {"prior": bl.Horseshoe(1)},
        {"noise": "~ z", "method": "nuts"},
    ],
)
def test_edf_of_a_nearly_normal_model_is_the_normal_ones(data, option):
    formula = "y ~ z + b + s(a, k=8)"
    assert_allclose(
        bl.fit(formula, data, seed=0, **option).edf, bl.fit(formula, data).edf, atol=0.15
    )


def test_the_printed_fit_has_edf_and_no_straight_part(data):
    fit = bl.fit(f"y ~ z + s(a, by=g, k=5) + {SURFACE}", data)
    rows = {line.split("  ")[0]: line for line in repr(fit).splitlines()}
    assert {"Intercept", "z", "sigma"} <= rows.keys()
    assert not {"a", "b", "a:b", "g[T.v]", "g[T.v]:a"} & rows.keys()
    assert list(fit.edf.index) == ["s(a, by=g, k=5)[u]", "s(a, by=g, k=5)[v]", SURFACE]
    for name, edf in fit.edf.items():
        assert rows[name].endswith(f"{edf:.2f}")
        assert f"<td>{edf:.2f}</td>" in fit._repr_html_()
    assert "g[T.v]" in repr(bl.fit("y ~ s(b, period=1, by=g, k=4)", data))


@pytest.mark.parametrize(
    "right", [SURFACE, "s(a, by=g, k=6)", "s(a, k=6) + s(a, by=b, k=6)", "te(a, b, by=g, k=3)"]
)
def test_units_and_origins_change_nothing(data, right):
    moved = data.assign(a=1e3 * data.a + 2e6, b=-1e-3 * data.b + 5)
    fits = [bl.fit(f"y ~ {right}", each, seed=0) for each in (data, moved)]
    one, other = (fit.predict(each) for fit, each in zip(fits, (data, moved), strict=True))
    assert (np.abs(one - other).max(axis=1) < 0.02 * one["mean_sd"]).all()
    assert_allclose(fits[0].edf, fits[1].edf, atol=0.02)


@pytest.mark.parametrize("places", [[0.5], [0.5] * 5, [0.2, 0.7]])
def test_a_level_with_few_rows_fits_and_is_unsure_elsewhere(data, places):
    few = pd.DataFrame({"a": places, "g": "w", "y": 4.0})
    table = pd.concat([data[["a", "g", "y"]], few])
    named = pytest.warns(bl.DataWarning, match=r"too few distinct values.*g\[w\]:a")
    with named if len(set(places)) == 1 else nullcontext():
        fit = bl.fit("y ~ s(a, by=g, k=6)", table)
    found = fit.predict({"a": [places[0], 0.95], "g": ["w"] * 2})
    assert abs(found["mean"][0] - 4) < found["mean_sd"][0]
    assert found["mean_sd"][1] > 2 * found["mean_sd"][0]
    if len(set(places)) == 1:
        with pytest.raises(ValueError, match=r"g\[w\]:a"):
            bl.fit("y ~ s(a, by=g, k=6)", table, prior=bl.Flat())


def test_a_prior_on_a_smooth_holds_for_its_levels_and_directions(data):
    whole, wide, narrow = "te(a, b, by=g, k=3)", bl.HalfNormal(2), bl.HalfNormal(1e-3)
    fit = bl.fit(f"y ~ {whole}", data, scale_prior={whole: wide, f"sd({whole}[v][b])": narrow})
    found = [fit.priors[f"{whole}[{level}][{side}]"].scale for level in "uv" for side in "ab"]
    assert found == [wide, wide, wide, narrow]
    assert list(fit.scales < 0.01) == [False, False, False, True]


@pytest.mark.parametrize("route", ["update", "stream", "dask", "dask update", "saved"])
def test_every_route_gives_the_same_fit(data, route, tmp_path):
    formula = f"y ~ {SURFACE} + s(z, period=1, by=g, k=4) + (1 | site)"
    # The first part has every value, and so the knots of the whole, but lacks a level.
    first = data.assign(y=data.y + np.sin(2 * np.pi * data.z))
    second = first.assign(g=np.resize(["a", "u", "v"], len(data)), y=first.y + 0.1)
    both = pd.concat([first, second], ignore_index=True)
    if route == "stream":
        fit = bl.fit(formula, iter([first, second]))
    elif route == "dask":
        fit = bl.fit(formula, dd.from_pandas(both, npartitions=3))
    else:
        fit = bl.fit(formula, first)
        if route == "saved":
            fit.save(tmp_path / "fit.nc")
            fit, before = bl.load(tmp_path / "fit.nc"), fit
            assert_allclose(fit.predict(first), before.predict(first), rtol=1e-9)
            assert_allclose(fit.edf, before.edf)
        fit = fit.update(dd.from_pandas(second, npartitions=3) if "dask" in route else second)
    found, expected = fit.predict(data), bl.fit(formula, both).predict(data)
    assert (np.abs(found - expected).max(axis=1) < 0.02 * expected["mean_sd"]).all()


@pytest.mark.parametrize("dask", [False, True])
def test_a_surface_remembers_where_its_rows_were(data, dask, tmp_path):
    corner = (data.a > 0.4) & (data.b > 0.4)
    bl.fit(f"y ~ {SURFACE}", data[~corner | (data.index < 4)]).save(tmp_path / "fit.nc")
    fit, inside = bl.load(tmp_path / "fit.nc"), {"a": [0.72], "b": [0.72]}
    with pytest.warns(bl.ExtrapolationWarning, match="far from any training row"):
        fit.predict(inside)
    fit.update(dd.from_pandas(data[corner], npartitions=2) if dask else data[corner]).predict(
        inside
    )


@pytest.mark.parametrize(
    "damage",
    [
        {"cells": [[999]]},
        {"widths": [0, 1]},
        {"penalties": [[0, 0, -1, 1]] * 2},
        {"modes": [[[1]]]},
    ],
)
def test_a_damaged_surface_is_refused(data, tmp_path, damage):
    bl.fit(f"y ~ {SURFACE}", data, method="map").save(path := tmp_path / "fit.nc")
    record = record_of(path)
    record["design"]["state"][SURFACE] |= damage
    put_record(path, record)
    with pytest.raises(ValueError, match="damaged"):
        bl.load(path)
