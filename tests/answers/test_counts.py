"""Whatever averages over rows gives, with counts, what it gives on the repeated rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayeslin as bl

FLAT = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}
SEGMENTS = pd.DataFrame(
    {"seg": list("aaaabbbb"), "t": [0, 0, 1, 1] * 2, "y": [0, 1, 1, 2, 0, 1, -3, -2]}
).assign(n=[45] * 4 + [5] * 4)


def repeated(data):
    return data.loc[data.index.repeat(data.n)]


def tallies(seed, rows=24):
    rng = np.random.default_rng(seed)
    x, e, bend = rng.uniform(1, 4, rows), rng.normal(size=rows), rng.choice([0, 1], 2)
    y = 20 + x + bend[0] * x**2 + e * x ** bend[1]
    return pd.DataFrame({"x": x, "y": y, "n": rng.integers(0, rng.choice([4, 40]), rows)})


def test_contrast_weighs_rows_by_their_counts():
    fit = bl.fit("y ~ t * seg", SEGMENTS, counts="n", **FLAT)
    on, off = SEGMENTS.assign(t=1), SEGMENTS.assign(t=0)
    bare_on, bare_off = on.drop(columns="n"), off.drop(columns="n")
    assert_allclose(fit.contrast(on, off)["mean"], 0.9 * 1 + 0.1 * -3)
    assert_allclose(fit.contrast(bare_on, bare_off)["mean"], -1)
    assert_allclose(fit.contrast(bare_on, bare_off, counts=on.n)["mean"], 0.6)
    assert_allclose(fit.contrast(on, bare_off[:1], counts="n", counts_b=[1])["mean"], 0.6)


def test_contrast_with_offsets_new_groups_and_rows_that_never_occurred():
    data = tallies(0).assign(g=np.arange(24) % 4)
    fit = bl.fit("y ~ x + offset(x) + (1 | g)", data, counts="n")
    a = pd.DataFrame({"x": [1, 2, np.nan, 3], "g": [0, 7, 1, 8], "n": [5, 2, 0, 1]})
    b = pd.DataFrame({"x": [2, 4], "g": [7, 1], "n": [1, 3]})
    assert_allclose(
        fit.contrast(a, b, groups=["g"]),
        fit.contrast(*(repeated(t)[["x", "g"]] for t in (a, b)), groups=["g"]),
    )
    for n, cause in [(np.nan, "missing value"), (0, "no rows"), (0.5, "whole numbers")]:
        with pytest.raises(ValueError, match=cause):
            fit.contrast(a.dropna(), b.assign(n=n))


def test_contrast_of_arrays():
    data = tallies(1)
    fit = bl.fit(data.x.to_numpy(), data.y.to_numpy(), counts=data.n.to_numpy())
    found = fit.contrast([1.0, 2.0], [0.0, 4.0], counts=[3, 1])
    repeats = [1.0, 1, 1, 2], [0.0, 0, 0, 4]
    assert_allclose(found, fit.contrast(*repeats, counts=1))
    with pytest.raises(ValueError, match="counts were an array"):
        fit.contrast(*repeats)
    assert_allclose(found["mean"], fit.contrast([1.25], [1.0])["mean"])


def test_an_array_of_counts_is_asked_for_again_only_where_it_matters():
    data = pd.DataFrame({"a": list("uuuvvv"), "x": [0.0, 1, 3] * 2, "y": [0.5, 2, 5, 1, 7, 16]})
    n = np.array([50, 5, 1] * 2)
    added, crossed = (bl.fit(f"y ~ a {op} x", data, counts=n) for op in "+*")
    for ask, name in ((crossed.differences, "a"), (crossed.slopes, "x"), (added.means, "a")):
        with pytest.raises(ValueError, match="`counts=`"):
            ask(name, data)
        assert_allclose(
            ask(name, data, counts=n), ask(name, data.loc[data.index.repeat(n)], counts=1)
        )
    assert_allclose(added.differences("a", data)["mean"], added.coef["a[T.v]"])
    assert_allclose(added.slopes("x", data)["mean"], added.coef["x"])
    assert_allclose(added.contrast(data.eval("x = x + 1"), data, counts=1)["mean"], added.coef["x"])
    assert_allclose(
        added.contrast(data.assign(a="v"), data.assign(a="u"))["mean"], added.coef["a[T.v]"]
    )


@pytest.mark.parametrize("total", [1e9, 1e12, 1e14])
@pytest.mark.parametrize("groups", ["", " + (1 | seg)"])
def test_sigma_with_huge_counts(total, groups):
    """With n rows, sigma is Normal about the root mean square residual, with sd sigma / √(2n)."""
    found = bl.fit(f"y ~ t{groups}", SEGMENTS, counts=total / 8).summary().loc["sigma"]
    X = np.column_stack([np.ones(8), SEGMENTS.t, *[SEGMENTS.seg == "b"] * bool(groups)])
    sigma = np.sqrt(np.linalg.lstsq(X, SEGMENTS.y)[1].item() / 8)
    z = (found - sigma * np.array([1, 0, 1, 1])) / (sigma / np.sqrt(2 * total))
    assert_allclose(z, [0, 1, -1.96, 1.96], atol=0.01 + total * 1e-15)


def test_counts_beyond_rounding_are_told_of():
    with pytest.warns(bl.ConvergenceWarning, match="rounding blurs"):
        found = bl.fit("y ~ t", SEGMENTS, counts=1e15).summary().loc["sigma"]
    assert found["lower"] <= found["mean"] <= found["upper"]


@given(st.integers(0, 10**6))
def test_check_and_compare(seed):
    found = []
    for data, counts in ((tallies(seed), "n"), (repeated(tallies(seed)), None)):
        fits = {right: bl.fit(f"y ~ {right}", data, counts=counts) for right in ("x", "1")}
        checks = fits["x"].check(data).drop("independence")
        checks.loc[["outliers", "leverage"], "finding"] = ""  # these name rows
        found.append((checks, bl.compare(fits, data)))
    for ours, expected in zip(*found, strict=True):
        assert_frame_equal(ours, expected)


def test_check_of_sorted_tallies_with_huge_counts():
    data = SEGMENTS.assign(n=10**10)
    table = bl.fit("y ~ t * seg", data, counts="n", sigma=0.5).check(data)
    assert table.loc["independence", "ok"]
    assert not table.loc["coverage", "ok"]


def test_plots():
    data = tallies(2).eval("w = 1 + n").eval("z = n + x * x")
    shown = []
    for rows, counts in ((data, "n"), (repeated(data), None)):
        fit = bl.fit("y ~ x + z", rows, counts=counts, weights="w")
        axes = [
            bl.plot.predictive(fit, rows, by="z"),
            bl.plot.predictive(fit, rows),
            bl.plot.residuals(fit, rows),
            bl.plot.term(fit, "x", rows),
        ]
        keys = [text.get_text() for text in axes[0].get_legend().get_texts()]
        at, density = bl.plot.predictive_check(fit, rows, draws=1).lines[-1].get_xydata().T
        assert_allclose(np.average(at, weights=density), repeated(data).y.mean(), atol=0.02)
        shown.append([*keys, *(ax.get_title("left") for ax in axes)])
    assert shown[0] == shown[1]


def test_a_plot_of_a_sample_keeps_the_rows_that_count():
    data = pd.DataFrame({"y": np.linspace(-1, 1, 40_001), "n": 1})
    data.loc[[100, 39_900], ["y", "n"]] = [[-9, 20_000], [9, 20_000]]
    ax = bl.plot.residuals(bl.fit("y ~ 1", data, counts="n", sigma=1), data)
    share = float(ax.get_title("left").split("cover")[1].split("%")[0])
    assert abs(share - 50) < 1.5  # four standard errors
