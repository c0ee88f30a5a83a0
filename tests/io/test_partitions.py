"""Dask collections that share a shuffle keep their rows together, or are refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

FLAT = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}
RNG = np.random.default_rng(5)
TABLE = pd.DataFrame({"k": RNG.integers(0, 9, 300), "x": RNG.normal(size=300)})
TABLE["w"] = RNG.integers(1, 30, 300)
TABLE["y"] = 3 * TABLE["x"] + RNG.normal(size=300)
KEYS = dd.from_pandas(pd.DataFrame({"k": range(9), "z": 1}), npartitions=4)
SHUFFLES = {
    "set_index": lambda frame: frame.set_index("k"),
    "sort_values": lambda frame: frame.sort_values("k"),
    "merge": lambda frame: frame.merge(KEYS, on="k"),
}


def slope(weights):
    return np.polyfit(TABLE["x"], TABLE["y"], 1, w=np.sqrt(weights))[0]


@pytest.fixture(params=SHUFFLES.values(), ids=SHUFFLES)
def frame(request):
    return request.param(dd.from_pandas(TABLE, npartitions=4))


@pytest.mark.parametrize(("role", "power"), [("weights", 1), ("counts", 1), ("sigma", -2)])
def test_columns_of_one_shuffled_frame_stay_paired(frame, role, power):
    given, expected = {role: frame["w"]}, slope(TABLE["w"] ** float(power))
    for fit in (
        bl.fit(frame[["x"]], frame["y"], **FLAT | given),
        bl.fit("y ~ x", frame, **FLAT | given).update(frame, **given),
    ):
        assert fit.coef["x"] == pytest.approx(expected)


def test_rows_that_are_read_into_memory_stay_paired(frame):
    fit = bl.fit(TABLE[["x"]], TABLE["y"])
    assert np.allclose(fit.score(frame[["x"]], frame["y"]), fit.score(TABLE[["x"]], TABLE["y"]))
    fit = bl.fit("y ~ x", TABLE)
    expected = fit.score(TABLE, weights=TABLE["w"])
    assert np.allclose(fit.score(frame, weights=frame["w"]), expected)


@pytest.mark.parametrize(
    "take",
    [
        lambda frame: (frame[["x"]].to_dask_array(True), frame["y"].to_dask_array(True)),
        lambda frame: (frame[["x"]], frame["y"].compute().to_numpy()),
        lambda frame: (frame[["x"]].compute(), frame["y"]),
    ],
)
def test_what_was_shuffled_apart_is_refused_until_persisted(frame, take):
    with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
        bl.fit(*take(frame))
    assert bl.fit(*take(frame.persist()), **FLAT).coef.iloc[1] == pytest.approx(slope(np.ones(300)))
