"""Time in `ar`."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayeslin as bl

RNG = np.random.default_rng(5)
Y, STEPS = lfilter([1], [1, 0.5], RNG.normal(size=300)), np.arange(300.0)


@pytest.mark.parametrize(
    "late", [0.5 * (STEPS == 40), 0.3 * (STEPS > 99), RNG.uniform(-0.15, 0.15, 300)]
)
def test_nearly_even_times_keep_a_negative_correlation(late, tmp_path):
    bl.fit("y ~ 1", {"t": STEPS + late, "y": Y}, noise="~ ar(t)").save(tmp_path / "fit.nc")
    found = bl.load(tmp_path / "fit.nc").noise["ar[1]"]
    assert found == pytest.approx(np.corrcoef(Y[1:], Y[:-1])[0, 1], abs=0.05)


def test_irregular_times_have_no_negative_correlation():
    times = np.random.default_rng(0).exponential(size=300).cumsum()
    assert bl.fit("y ~ 1", {"t": times, "y": Y}, noise="~ ar(t)").noise["ar[1]"] > 0


def test_rows_between_earlier_times_are_no_repeats():
    table = pd.DataFrame({"t": STEPS, "y": Y})
    fit = bl.fit("y ~ 1", table[::3], noise="~ ar(t)")
    with pytest.raises(ValueError, match="between times of `t`"):
        fit.update(table[100:101])
    with pytest.raises(ValueError, match=r"at one time.* 99"):
        fit.update(table[99:100])


@pytest.mark.parametrize("form", ["%H:%M:%S", "%H:%M", "%d %b %Y %H:%M", "%Y-%m-%d %H:%M"])
def test_times_as_text_get_a_conversion_that_works(form):
    times = pd.date_range("2023-05-01", periods=90, freq="15min")
    data = pd.DataFrame({"t": times.strftime(form), "y": Y[:90]})
    with pytest.raises(TypeError, match="Convert it with") as error:
        bl.fit("y ~ 1", data, noise="~ ar(t)")
    code = str(error.value).partition("Convert it with ")[2].partition(". Where a number")[0]
    converted = eval(code if "(" in code else f"{code}(data['t'])", {"pandas": pd, "data": data})
    expected = bl.fit("y ~ 1", data.assign(t=STEPS[:90]), noise="~ ar(t)").noise["ar[1]"]
    found = bl.fit("y ~ 1", data.assign(t=converted), noise="~ ar(t)")
    assert found.noise["ar[1]"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("form", "step"), [("%Y%m", "MS"), ("%Y%m%d", "D")])
def test_dates_written_as_numbers(form, step):
    data = pd.DataFrame({"t": pd.date_range("1999", periods=300, freq=step), "y": Y})
    numbers = data.assign(t=data["t"].dt.strftime(form).astype(int))
    with pytest.raises(ValueError, match=f"format='{form}'"):
        bl.fit("y ~ 1", numbers, noise="~ ar(t)")
    assert (pd.to_datetime(numbers["t"].astype(str), format=form) == data["t"]).all()
    assert bl.fit("y ~ 1", numbers, noise="~ ar(t, step=1)").noise["ar[1]"] < -0.3
