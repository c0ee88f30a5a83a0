"""What `check` suggests is run as it is written, and must remove the finding."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

import bayeslin as bl


def table(seed=0, units=20, each=12):
    rng, n = np.random.default_rng(seed), units * each
    unit, wave = np.divmod(np.arange(n), each)
    data = pd.DataFrame(
        {
            "line": np.arange(1, n + 1),
            "farm name": [f"f{k}" for k in unit],
            "year": 1990 + wave,
            "x": rng.uniform(0, 4, n),
            "wind speed": rng.uniform(0, 4, n),
            "arm": rng.choice(["a", "b", "c"], n),
            "se": rng.uniform(0.1, 0.5, n),
        }
    )
    e = rng.normal(size=n)
    hidden = {
        "e": e,
        "w": data["wind speed"],
        "u": rng.normal(size=units)[unit],
        "r": rng.normal(size=n),
        "heavy": rng.standard_t(2, n),
        "ar": lfilter([1], [1, -0.7], e),
        "ar2": lfilter([1], [1, -0.9, 0.6], e),
        "within": lfilter([1], [1, -0.7], rng.normal(size=(units, 30 + each)))[:, 30:].ravel(),
    }
    return data, hidden


def shuffled(data):
    return data.sample(frac=1, random_state=0)


def only(*names):
    return lambda data: data[["y", "x", *names]]


def text_dates(data):
    days = pd.date_range("2021-01-01", periods=len(data)).strftime("%Y-%m-%d")
    return shuffled(data[["y", "x"]].assign(**{"day taken": days}))


def as_arrays(data):
    return data[["x", "wind speed"]].to_numpy()


KNOWN, SPACED = {"sigma": "se"}, "x + `wind speed`"
# The check, the formula's right side, the truth, the options, a change to the table, and some of
# what must be suggested.
CASES = {
    "curve": ("shape", "x", "x**2 + e", {}, None, '"y ~ s(x)"'),
    "two curves": ("shape", SPACED, "x**2 + 2 * sin(2 * w) + e", {}, None, "s(`wind speed`)"),
    "curve past a square": ("shape", "poly(x, 2)", "2 * sin(3 * x) + e", {}, None, '~ s(x)"'),
    "curve, exact": ("shape", "x", "x**2 + e", {"method": "exact"}, None, "s(x)"),
    "curve in groups": ("shape", "x + (1 | `farm name`)", "x**2 + u + e", {}, None, "s(x)"),
    "curve in arrays": ("shape", as_arrays, "w**2 + e", {}, None, "s(x1)"),
    "interaction": ("shape", SPACED, "2 * x * w + e", {}, None, "x:`wind speed`"),
    "fan": ("constant noise", SPACED, "x + e * exp(w / 2)", {}, None, '"~ `wind speed`"'),
    "fan in arrays": ("constant noise", as_arrays, "x + e * exp(w / 2)", {}, None, '"~ x1"'),
    "fan in a frame": (
        "constant noise", lambda d: d[["wind speed"]], "e * exp(w / 2)", {}, None, "wind speed"
    ),
    "fan, exact": ("constant noise", "x", "e * exp(x / 2)", {"method": "exact"}, None, "auto"),
    "fan, Student-t": (
        "constant noise", "x", "e * exp(x / 2)", {"likelihood": bl.StudentT(8), "method": "map"},
        None, "likelihood=None",
    ),
    "fan, Laplace": (
        "constant noise", "x", "e * exp(x / 2)", {"prior": bl.Laplace(0, 1)},
        None, "prior=None",
    ),
    "fan's outliers": ("outliers", "x", "e * exp(x)", {}, None, "noise="),
    "second noise term": (
        "constant noise", "x + arm", "e * exp(x / 2) * (1 + 2 * (arm == 'a'))", {"noise": "~ x"},
        None, '"~ x + arm"',
    ),
    "wrong weights": ("constant noise", "x", "x + e * se", {"weights": "se"}, None, "log(se)"),
    "noise grows with the effects": (
        "constant noise", "1 + (1 | `farm name`)", "exp(u + e / 5)", {}, None, "log(y)"
    ),
    "series": ("independence", "x", "x + ar", {}, only("line"), '"~ ar(line)"'),
    "second order": ("independence", "x", "x + ar2", {}, only("line"), "p=2"),
    "order too low": (
        "independence", "x", "x + ar2", {"noise": "~ ar(line)"}, only("line"), "ar(line, p="
    ),
    "series with no time": ("independence", "x", "x + ar", {}, only(), "ar(row)"),
    "series under a dot": ("independence", ".", "x + ar", {}, only(), "- row"),
    "series in a dict": ("independence", "x", "x + ar", {}, lambda d: dict(only()(d)), "ar(row)"),
    "series in Polars": (
        "independence", "x", "x + ar", {}, lambda d: pl.from_pandas(only()(d)), "ar(row)"
    ),
    "series in arrays": ("independence", as_arrays, "x + ar", {}, None, "ar(row)"),
    "repeated times": (
        "independence", "x", "x + ar", {}, lambda d: only()(d).assign(day=d.line // 2), "ar(row)"
    ),
    "times as text": ("independence", "x", "x + ar", {}, text_dates, "to_datetime"),
    "series, uneven noise": (
        "independence", "x + arm", "ar * (1 + (arm == 'a'))", {"noise": "~ arm"},
        only("line", "arm"), '"~ arm + ar(line)"',
    ),
    "panel": ("independence", "x", "x + within", {}, None, "ar(year, by=`farm name`)"),
    "shuffled panel": ("independence", "x", "within", {}, shuffled, "ar(year, by=`farm name`)"),
    "fixed effects panel": (
        "independence", "x + `farm name`", "u + within", {}, None, "ar(year, by=`farm name`)"
    ),
    "random effects panel": (
        "independence", "x + (1 | `farm name`)", "3 * u + within", {}, None, "ar(year, by="
    ),
    "clusters": ("independence", "x", "x + u + e", {}, None, 'x + (1 | `farm name`)".'),
    "shuffled clusters": ("independence", "x", "u + e", {}, shuffled, '(1 | `farm name`)".'),
    "clustered studies": ("independence", "1", "u + se * e", KNOWN, None, '`farm name`)".'),
    "overdispersion": ("coverage", "1", "0.25 * r + se * e", KNOWN, None, "(1 | line)"),
    "its outliers": ("outliers", "1", "0.5 * r + se * e", KNOWN, only("se"), "(1 | row)"),
    "its uneven noise": ("constant noise", "1", "r + se * e", KNOWN, None, "(1 | line)"),
    "underdispersion": ("coverage", "x", "0.6 * se * e", KNOWN, None, "sigma=None"),
    "one sigma too small": ("coverage", "x", "e", {"sigma": 0.7}, None, "sigma=None"),
    "heavy tails": ("outliers", "x", "x + heavy", {"method": "map"}, None, "StudentT"),
    "skew": ("outliers", "1", "exp(e)", {}, None, "log(y)"),
    "prior on a slope": ("prior", "x", "9 * x + e", {"prior": bl.Normal(0, 0.1)}, None, "prior="),
    "prior on sigma": ("prior", "x", "30 * e", {"sigma": bl.HalfNormal(0.3)}, None, "sigma=None"),
    "prior on an sd": (
        "prior", "(1 | `farm name`)", "30 * u + e", {"scale_prior": bl.HalfNormal(0.2)}, None,
        "scale_prior=None",
    ),
}  # fmt: skip


def checked(arguments):
    fit = bl.fit(**arguments, seed=0)
    rows = [arguments["data"]] if "data" in arguments else [arguments["X"], arguments["y"]]
    arrays = {k: v for k, v in arguments.items() if k == "weights" and v is not None}
    return fit.check(*rows, **arrays)


def followed(finding, arguments):
    """Return the arguments with the changes that a finding ends with."""
    code = finding.partition("Refit with ")[2].removesuffix(".")
    changes = eval(f"dict({code})", {"bl": bl, "np": np, "pd": pd, **arguments})
    replaced = ("X", "y") if "formula" in changes else ()
    return {k: v for k, v in arguments.items() if k not in replaced} | changes


def before_and_after(case, seed=0):
    check, right, truth, options, change, _ = CASES[case]
    data, hidden = table(seed)
    data["y"] = data.assign(**hidden).eval(truth, engine="python")
    data = change(data) if change else data
    arguments = {"formula": f"y ~ {right}", "data": data} | options
    if callable(right):
        arguments = {"X": right(data), "y": data["y"].to_numpy()} | options
    before = checked(arguments).loc[check]
    return before, checked(followed(before["finding"], arguments)).loc[check]


WITH_JAX = ("fan, Student-t", "fan, Laplace", "heavy tails")


@pytest.mark.parametrize(
    "case", [pytest.param(k, marks=[pytest.mark.slow] * (k in WITH_JAX)) for k in CASES]
)
def test_the_suggestion_runs_and_removes_the_finding(case):
    before, after = before_and_after(case)
    assert not before["ok"]
    assert CASES[case][-1] in before["finding"]
    assert after["ok"], after["finding"]
