"""Saved fits of the likelihoods that have no sufficient statistics."""

import os

import h5py
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayeslin as bl
from tests.storage.editing import put_record, record_of
from tests.storage.models import LIKELIHOODS, new_rows, table

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")  # few draws


def assert_same(one, other):
    assert_frame_equal(one.summary(), other.summary(), rtol=1e-9)
    assert_frame_equal(one.predict(new_rows()), other.predict(new_rows()), rtol=1e-9)
    assert repr(one.priors) == repr(other.priors)
    assert repr(one) == repr(other)


@pytest.mark.parametrize("name", ["binary", "ordinal", "tobit", "gamma"])
def test_a_loaded_fit_keeps_its_priors_and_evidence_but_no_rows(name, reloaded):
    fit = LIKELIHOODS[name](table())
    loaded = reloaded(fit)
    assert_same(loaded, fit)
    assert loaded.log_evidence == fit.log_evidence
    for change in (loaded.refit, lambda: loaded.update(new_rows())):
        with pytest.raises(ValueError, match=r"needs the rows themselves.*keep_rows=True"):
            change()


@pytest.mark.parametrize("name", ["binary_map", "trials", "lognormal", "ordinal_map", "gamma"])
def test_with_its_rows_a_loaded_fit_refits_and_updates(name, tmp_path):
    fit = LIKELIHOODS[name](table())
    fit.save(tmp_path / "fit.nc", keep_rows=True)
    loaded = bl.load(tmp_path / "fit.nc")
    assert_same(loaded.refit(method="map"), fit.refit(method="map"))
    assert_same(loaded.update(new_rows()), fit.update(new_rows()))
    loaded.save(tmp_path / "fit.nc")
    assert "rows" not in record_of(tmp_path / "fit.nc")


def test_the_gaussian_by_name_is_saved(reloaded):
    fit = bl.fit("y ~ x", table(), likelihood="gaussian")
    assert_same(reloaded(fit), fit)


def test_only_the_result_and_the_outcome_depend_on_the_responses(tmp_path):
    """Shuffling them keeps their mean, and so the default priors."""
    rows, records = table().assign(item=np.arange(60) // 5), []
    for answer in (rows.answer, rows.answer.to_numpy()[::-1]):
        formula = "answer ~ x + (1 | g) + (1 | item)"
        fit = bl.fit(formula, rows.assign(answer=answer), likelihood="binomial", method="map")
        fit.save(tmp_path / "fit.nc")
        records.append(record_of(tmp_path / "fit.nc"))
        del records[-1]["result"], records[-1]["draws"], records[-1]["design"]["outcome"]
    assert records[0] == records[1]


def test_many_levels_have_their_draws_stored_once(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": np.arange(10_200) // 2, "y": rng.poisson(2, 10_200)})
    options = {"likelihood": "poisson", "method": "collapsed", "draws": 100, "chains": 1}
    bl.fit("y ~ (1 | g)", rows, **options).save(path := tmp_path / "fit.nc")
    assert os.path.getsize(path) < 1.2 * 8 * 100 * 5100
    with h5py.File(path) as file:
        assert file["posterior/coef"].shape == (1, 100, 1)


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("ordinal_map", "design outcome scores", [3.0, 2.0, 1.0]),
        ("ordinal_map", "design outcome levels", ["poor", "good"]),
        ("ordinal_map", "priors thresholds", None),
        ("ordinal_map", "rows y", [7.0] * 60),
        ("ordinal_map", "rows counts", [2.0] * 60),
        ("gamma", "priors likelihood", "tweedie"),
        ("gamma", "priors likelihood", None),
        ("gamma", "priors link", "probit"),
        ("gamma", "priors parameters shape", -1.0),
        ("gamma", "priors parameters", {}),
        ("gamma", "design outcome auxiliary", ["trials"]),
        ("gamma", "result hyper", [[[20.0]] * 49]),
    ],
)
def test_an_inconsistent_record_is_refused(name, keys, value, tmp_path):
    LIKELIHOODS[name](table()).save(path := tmp_path / "fit.nc", keep_rows=True)
    node = record = record_of(path)
    *trail, last = keys.split()
    for key in trail:
        node = node[key]
    node[last] = value
    put_record(path, record)
    with pytest.raises(ValueError, match=r"fit\.nc.*damaged"):
        bl.load(path)
