import os
import signal
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin._sufficient import compress, held
from tests.sufficient.oracle import assert_factor_of, assert_same_dataset, assert_same_fit
from tests.sufficient.samples import dask_frame, sorted_table, split

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

TABLE = sorted_table(240)
PARTS = split(TABLE, [0, 10, 60, 60, 100, 130, 170, 200, 240])
FRAME = dask_frame(PARTS)
CUTS = st.lists(st.sampled_from([0, 1, 70, 100, 239, 240]), max_size=4)
FORMULA = "y ~ bs(x, df=5) + z + g"
BESIDE = {
    "dask series": lambda name: FRAME[name],
    "dask array": lambda name: da.from_array(TABLE[name].to_numpy(), chunks=70),
    "dask array of unknown length": lambda name: FRAME[name].values,
    "series": lambda name: TABLE[name],
    "list": lambda name: TABLE[name].tolist(),
}
PREDICTORS = {
    "frame": lambda: FRAME[["x", "z"]],
    "array": lambda: da.from_array(TABLE[["x", "z"]].to_numpy(), chunks=((0, 33, 0, 207), 1)),
    "array of unknown length": lambda: FRAME[["x", "z"]].values,
}


@pytest.mark.parametrize("beside", BESIDE)
@pytest.mark.parametrize("predictors", PREDICTORS)
def test_y_and_weights_are_lined_up_with_x(predictors, beside):
    y, w = map(BESIDE[beside], "yw")
    dataset = compress(PREDICTORS[predictors](), y, weights=w, counts=2)
    assert_factor_of(dataset.factor, TABLE[["x", "z"]], TABLE["y"], TABLE["w"], 2)
    first = next(iter(dataset.design.variables.values()))
    assert (first.low, first.high) == (TABLE["x"].min(), TABLE["x"].max())


@pytest.mark.parametrize("beside", BESIDE)
def test_weights_are_lined_up_with_a_formula_s_rows(beside):
    found = compress(FORMULA, FRAME, weights=BESIDE[beside]("w"))
    assert_same_dataset(found, compress(FORMULA, TABLE, weights="w"))


@given(x_cuts=CUTS, y_cuts=CUTS)
def test_rows_with_a_repeated_index_are_paired_by_position(x_cuts, y_cuts):
    table = TABLE.set_axis(np.arange(240) % 7)
    x, y = dask_frame(split(table[["x"]], x_cuts)), dask_frame(split(table, y_cuts))["y"]
    assert_factor_of(compress(x, y).factor, table[["x"]], table["y"])


def test_one_column_as_x():
    for x, same in [(FRAME["x"], TABLE["x"]), (FRAME["x"].values, TABLE["x"].to_numpy())]:
        assert_same_dataset(compress(x, FRAME["y"]), compress(same, TABLE["y"]))


def test_update_keeps_a_declared_order_of_levels():
    table = TABLE.astype({"g": pd.CategoricalDtype(list("acdb"))})
    found = compress("y ~ g", table[:9]).update(dask_frame(split(table[9:], [100, 160])))
    assert found.design.names == ("g[T.c]", "g[T.d]", "g[T.b]")
    assert_same_dataset(found, compress("y ~ g", table))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("y ~ x", lambda: FRAME[FRAME["x"] < 0], "no rows"),
        ("y ~ x", lambda: FRAME.assign(x=np.nan), "no usable rows"),
        ("y ~ v", lambda: FRAME, "no column `v`"),
        ("y ~ x", PREDICTORS["array"], "needs named columns"),
        (FRAME[["x"]], lambda: np.ones(9), "`y` has 9 values for 240 rows"),
        (FRAME[["x"]], lambda: FRAME["y"][FRAME["g"] == "a"], "`y` has 60 values for 240 rows"),
        (FRAME[["x"]], lambda: dask_frame(PARTS[::-1])["y"], "index of `y` differs"),
        (FRAME[["x"]], lambda: TABLE["y"][::-1], "index of `y` differs"),
    ],
)
def test_bad_input(first, second, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compress(first, second())


def test_partitions_that_change_between_passes_are_refused():
    sizes = iter([50, 40])
    frame = dd.from_map(lambda _: TABLE[: next(sizes)], [0], meta=TABLE[:0])
    with pytest.raises(ValueError, match=r"50 rows when first .* `persist\(\)`"):
        compress("y ~ x", frame)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.array", None)
    monkeypatch.delitem(sys.modules, "bayeslin._io.partitions", raising=False)
    with pytest.raises(ImportError, match=r"pip install .?dask"):
        __import__("bayeslin._io.partitions")


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **options) as cluster:
        yield cluster


@pytest.fixture
def on_cluster(cluster):
    with distributed.Client(cluster) as client:
        yield client


@pytest.mark.slow
def test_two_workers_with_unknown_categories_and_empty_partitions(on_cluster):
    frame = FRAME.astype({"g": "category"})
    assert not frame["g"].cat.known
    with distributed.get_task_stream(on_cluster) as stream:
        assert_same_fit(bl.fit(FORMULA, frame, weights="w"), bl.fit(FORMULA, TABLE, weights="w"))
    assert len({task["worker"] for task in stream.data}) == 2
    later = dask_frame(PARTS[3:]).astype({"g": "category"})
    with pytest.warns(bl.DataWarning, match="only one level"):
        first = bl.fit("y ~ x + g", TABLE[:60])
    assert_same_fit(first.update(later), bl.fit("y ~ x + g", TABLE))
    x = TABLE[["x", "z"]].to_numpy()
    assert_same_fit(bl.fit(da.from_array(x, chunks=50), FRAME["y"]), bl.fit(x, TABLE["y"]))
    assert not any(on_cluster.run(lambda: "jax" in sys.modules).values())


def load_or_die(folder, number, parts=PARTS, fatal=2):
    """Kill this worker at the ``fatal`` read of partition 6. The second is to compress it."""
    with (folder / str(number)).open("a") as reads:
        reads.write(".")
        count = reads.tell()
    if (number, count) == (6, fatal):
        os.kill(os.getpid(), signal.SIGKILL)
    return parts[number]


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(on_cluster, tmp_path):
    frame = dd.from_map(partial(load_or_die, tmp_path), range(len(PARTS)), meta=TABLE[:0])
    assert_same_fit(bl.fit(FORMULA, frame), bl.fit(FORMULA, TABLE))
    assert (tmp_path / "6").read_text() == "..."
    # So that the cluster does not close while the replacement is still starting.
    on_cluster.wait_for_workers(2, timeout=60)


@pytest.mark.slow
def test_a_worker_killed_in_a_newton_pass_changes_nothing(on_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(held, "SMALL_CELLS", 100)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=8000), "g": np.arange(8000) // 800})
    rows["y"] = rows.x + np.sin(rows.g) + rng.logistic(size=8000) > 0
    parts = split(rows, range(1000, 8000, 1000))
    frame = dd.from_map(
        partial(load_or_die, tmp_path, parts=parts, fatal=4), range(8), meta=rows[:0]
    )
    found, whole, in_memory = (
        bl.fit("y ~ x + (1 | g)", data, likelihood="binomial").summary()
        for data in (frame, dask_frame(parts), rows)
    )
    assert len((tmp_path / "6").read_text()) > 4
    pd.testing.assert_frame_equal(found, whole, rtol=1e-6)
    assert ((found["mean"] - in_memory["mean"]).abs() < 0.1 * in_memory["sd"]).all()
    assert not any(on_cluster.run(lambda: "jax" in sys.modules).values())
    on_cluster.wait_for_workers(2, timeout=60)
