"""A fit neither reads nor changes the state that a process shares."""

import multiprocessing
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import numpyro
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._engines.nuts import compiled
from tests.engines.test_exact import rows


def robust_mode():
    return bl.fit(*rows(30, 2)[:2], likelihood=bl.StudentT(4), method="map").summary()


@pytest.mark.parametrize(
    "run", [robust_mode, lambda: bl.fit(*rows(60, 3)[:2], method="nuts", seed=0).summary()]
)
def test_numpyros_handlers_neither_see_nor_touch_a_fit(run):
    expected = run()
    compiled._compile.cache_clear()
    with numpyro.handlers.scale(scale=0.01), numpyro.handlers.trace() as seen:
        inside = run()
    assert not seen
    assert_allclose([inside, run()], [expected] * 2, rtol=1e-12)


def test_the_callers_jax_settings_are_kept_and_ignored():
    expected = robust_mode()
    compiled._compile.cache_clear()
    with jax.disable_jit(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert_allclose(robust_mode(), expected, rtol=1e-12)
    assert jax.numpy.ones(1).dtype == np.float32


def test_threads_leave_the_warning_filters_alone(tmp_path):
    X, y, _ = rows(60, 3)
    fit = bl.fit(X, y, method="nuts", seed=0)

    def work(k):
        fit.loo(X, y), fit.check(X, y), fit.save(tmp_path / f"{k}.nc")
        return bl.load(tmp_path / f"{k}.nc").coef

    work(4)  # libraries add filters of their own when first imported
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert all(coef.equals(fit.coef) for coef in pool.map(work, range(4)))
    assert warnings.filters == before


@pytest.mark.slow
def test_the_first_fit_in_a_process_leaves_no_filter():
    code = """
import warnings, bayeslin as bl
before = list(warnings.filters)
bl.fit([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 7], likelihood=bl.StudentT(4), method="map")
assert warnings.filters == before, [each for each in warnings.filters if each not in before]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def descend():
    bl.gradient_descent(*rows(30, 2)[:2])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("work", [robust_mode, descend])
def test_a_forked_worker_says_to_spawn(work):
    work()
    forking = multiprocessing.get_context("fork")
    with forking.Pool(1) as pool, pytest.raises(RuntimeError, match="spawn"):
        pool.apply_async(work).get(60)
