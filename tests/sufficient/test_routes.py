"""However the rows arrive, the result is that of the table in memory."""

import tempfile
import tracemalloc
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._sufficient import compress, tables
from tests.sufficient.oracle import (
    assert_factor_of,
    assert_same_dataset,
    assert_same_fit,
    least_squares,
)
from tests.sufficient.samples import IN_PARTS, REPEATABLE, dask_frame, sorted_table, split

CURVES = "y ~ bs(x, df=5) + poly(scale(z), 2) + g"
STATELESS = "y ~ log(x) + z * g + offset(x)"
CUTS = st.lists(st.integers(0, 60), max_size=5)
ROLES = st.sampled_from([{}, {"weights": "w"}, {"weights": "w", "counts": "k"}, {"sigma": "w"}])
GAPS = st.lists(st.tuples(st.integers(1, 59), st.sampled_from("xzgwy")), max_size=5)


@pytest.fixture(autouse=True, scope="module")
def _no_source_is_small_enough_to_keep():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_KEPT_CELLS", 0)
        yield


def with_missing_values(missing_values):
    table = sorted_table()
    for row, column in missing_values:
        table.loc[row, column] = None
    return table


def said_by(call, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bl.DataWarning)
        return call(*args, **options), [str(w.message)[:24] for w in caught]


@pytest.mark.parametrize("route", IN_PARTS)
@settings(max_examples=8)
@given(cuts=CUTS, roles=ROLES, missing_values=GAPS)
def test_a_source_in_parts_is_the_whole_table(route, cuts, roles, missing_values):
    table, formula = with_missing_values(missing_values), CURVES + " + (z || h)"
    expected, expected_words = said_by(compress, formula, table, **roles)
    with tempfile.TemporaryDirectory() as folder:
        source = IN_PARTS[route](split(table, cuts), Path(folder))
        found, words = said_by(compress, formula, source, **roles)
    assert_same_dataset(found, expected)
    assert words == expected_words


@given(cuts=CUTS, roles=ROLES, missing_values=GAPS, order=st.randoms())
def test_iterators_and_updates_in_any_order_are_the_whole_table(cuts, roles, missing_values, order):
    table, formula = with_missing_values(missing_values), STATELESS + " + (1 | h)"
    first, *later = [part for part in split(table, cuts) if len(part)]
    order.shuffle(later)
    with warnings.catch_warnings(action="ignore", category=bl.DataWarning):
        expected, start = compress(formula, table, **roles), compress(formula, first, **roles)
        assert_same_dataset(compress(formula, iter([table[:0], first, *later]), **roles), expected)
        assert_same_dataset(reduce(type(start).update, later, start), expected)
        on_dask = start.update(dask_frame([table[:0], *later]))
    assert_same_dataset(on_dask, expected)
    for name, variable in expected.design.variables.items():
        found = on_dask.design.variables[name]
        assert (found.low, found.high) == (variable.low, variable.high) or variable.levels


@pytest.mark.parametrize("route", REPEATABLE)
def test_fit_of_sorted_rows_with_curves(route, tmp_path):
    table = sorted_table()
    source = REPEATABLE[route](split(table, [5, 5, 31]), tmp_path)
    formula = CURVES + " + cr(w, df=3)"
    found, expected = bl.fit(formula, source, weights="w"), bl.fit(formula, table, weights="w")
    assert_same_fit(found, expected)
    assert_allclose(found.predict(source), expected.predict(table), rtol=1e-8, atol=1e-8)


def test_row_order_in_a_polars_file_does_not_pick_the_baseline(tmp_path):
    table = pl.from_pandas(sorted_table()[::-1]).cast({"g": pl.Categorical})
    table.write_parquet(tmp_path / "rows.parquet")
    assert_same_dataset(compress("y ~ g", tmp_path), compress("y ~ g", table))


@pytest.mark.parametrize("degree", [4, 6, 9])
def test_a_sorted_stream_keeps_the_digits_of_qr(degree):
    # Rows come in pairs with opposite noise, and all is exact in binary: every coefficient is 1.
    t = np.repeat(np.arange(32) / 32, 2000)
    x = t[:, None] ** np.arange(1, degree + 1)
    y = 1 + x.sum(axis=1) + np.tile([1, -1], len(t) // 2) / 64
    parts = split(pd.DataFrame(x).add_prefix("t").assign(y=y), [10, 20_000, 44_000])
    # QR's own error varies more than tenfold with the order of the rows, so take several orders.
    rows = np.c_[np.ones(len(t)), x, y]
    triangles = (np.linalg.qr(np.roll(rows, 7001 * k, axis=0), mode="r") for k in range(6))
    by_qr = np.array([np.linalg.solve(r[:-1, :-1], r[:-1, -1]) for r in triangles])
    found = least_squares(compress("y ~ .", iter(parts)).factor)
    assert np.abs(found - 1).max() < 5 * np.abs(by_qr - 1).max()


def test_fit_of_an_iterator_or_of_updates():
    table = sorted_table()
    parts, expected = split(table, [20, 41]), bl.fit(STATELESS, table, counts="k")
    assert_same_fit(bl.fit(STATELESS, iter(parts), counts="k"), expected)
    first = bl.fit(STATELESS, parts[0], counts="k")
    assert_same_fit(first.update(parts[2]).update(parts[1]), expected)


def test_an_iterator_keeps_the_knots_of_its_first_table():
    first, second = split(sorted_table(200).sample(frac=1, random_state=0), [150])
    streamed = compress(CURVES, iter([first, second]))
    assert_same_dataset(streamed, compress(CURVES, first).update(second))
    both = pd.concat([first, second])
    assert_factor_of(streamed.factor, compress(CURVES, first).design.encode(both).x, both["y"])


def test_the_baseline_stays_when_an_earlier_label_comes_late():
    table = sorted_table()
    dataset = compress("y ~ g", table[15:30]).update(table[30:]).update(table[:15])
    assert dataset.design.names == ("g[T.a]", "g[T.b]", "g[T.c]")
    assert_factor_of(dataset.factor, table[["g"]].to_numpy() == list("abc"), table["y"])


def test_fit_of_a_memmap_and_of_updated_arrays(tmp_path):
    table = sorted_table()
    x, y, w = table[["x", "z"]].to_numpy(), table["y"].to_numpy(), table["w"].to_numpy()
    np.save(tmp_path / "x.npy", x)
    expected = bl.fit(x, y, weights=w)
    assert_same_fit(bl.fit(np.load(tmp_path / "x.npy", mmap_mode="r"), y, weights=w), expected)
    first = bl.fit(x[:9], y[:9], weights=w[:9])
    assert_same_fit(first.update(x[9:], y[9:], weights=w[9:]), expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(x=np.inf), "`x` is infinite"),
        (lambda t: t.assign(w=-1.0), "`weights`.* is -1"),
        (lambda t: t.assign(x="?"), "`x` must hold numbers"),
        (lambda t: t.drop(columns="g"), "no column `g`"),
    ],
)
def test_a_bad_batch_leaves_the_old_fit_whole(spoil, message):
    table = sorted_table()
    old = bl.fit("y ~ x + g", table[:20], weights="w")
    with pytest.raises((ValueError, TypeError), match=message):
        old.update(iter([table[20:40], spoil(table[40:])]))
    assert_same_fit(old.refit(), bl.fit("y ~ x + g", table[:20], weights="w"))
    assert_same_fit(old.update(table[20:]), bl.fit("y ~ x + g", table, weights="w"))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("route", ["table", "list", "dask", "update"])
def test_an_id_column_is_refused_before_allocating(route):
    table = sorted_table(9000).assign(id=[f"row {k}" for k in range(9000)])
    parts, formula = split(table, [3000, 6000]), "y ~ x + id"
    old = compress(formula, table[:3])
    source = {"list": parts, "dask": dask_frame(parts)}.get(route, table)

    def attempt():
        with pytest.raises(ValueError, match=r"`id` has at least .* limit is 5,000"):
            old.update(source) if route == "update" else compress(formula, source)

    assert peak_bytes(attempt) < 20e6  # a factor of 3,000 columns is 72 MB


def test_an_array_is_read_in_place():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200_000, 50)), rng.normal(size=200_000)
    bl.fit(x[:20_000], y[:20_000]).summary()  # imports
    assert peak_bytes(lambda: bl.fit(x, y).summary()) < x.nbytes / 10


def test_memory_does_not_grow_with_a_stream():
    table = sorted_table(20_000)[["x", "z", "y"]]

    def peak(batches):
        return peak_bytes(lambda: compress("y ~ .", (table.copy() for _ in range(batches))))

    assert peak(40) < 1.5 * peak(4)


def test_predict_never_holds_draws_by_rows():
    fit = bl.fit("y ~ x", sorted_table(), method="nuts", seed=0)
    new, found = pd.DataFrame({"x": np.linspace(1, 10, 50_000)}), []
    alone = fit.predict(new[-3:])
    assert peak_bytes(lambda: found.append(fit.predict(new))) < 4000 * len(new) * 8 / 10
    assert_allclose(found[0][-3:], alone, rtol=1e-6)


def test_a_source_that_changes_between_passes_is_refused():
    class Shrinking:
        parts = split(sorted_table(), [20, 40])

        def __iter__(self):
            yield from self.parts
            self.parts = self.parts[1:]

    with pytest.raises(ValueError, match="60 rows when first read and 40"):
        compress("y ~ x", Shrinking())


def test_progress_is_shown_on_request(capsys):
    parts = split(sorted_table(), [30])
    compress("y ~ x", parts)
    assert not capsys.readouterr().err
    compress("y ~ x", parts, progress=True)
    assert "Compressing" in capsys.readouterr().err
