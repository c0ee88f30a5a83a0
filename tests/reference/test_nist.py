"""NIST's certified regressions. `pytest -rP` prints the digits reached."""

import json

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

DIGITS = {
    **dict.fromkeys(["Norris", "Pontius", "Longley", "Wampler2"], 12),
    **dict.fromkeys(["NoInt1", "NoInt2"], 14),
    **{"Wampler1": 9, "Wampler3": 9, "Wampler4": 7.5, "Filip": 7, "Wampler5": 5.5},
}


def digits(found, certified):
    certified = np.array(certified, float)
    return -np.log10(max(np.abs((found - certified) / certified).max(), 1e-15))


@pytest.mark.filterwarnings("ignore:The model fits the rows exactly")
@pytest.mark.parametrize("name", DIGITS)
def test_certified_digits(reference, name):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    data = pd.read_csv(reference / f"nist/{name}.csv", float_precision="round_trip")
    right = f"poly(x, {certified['degree']}, raw=True)" if "degree" in certified else "."
    formula = f"y ~ {int(certified['intercept'])} + {right}"
    fits = {
        "exact": bl.fit(formula, data, prior=bl.Flat(), sigma=bl.Jeffreys()),
        "default sigma": bl.fit(formula, data, prior=bl.Flat()),
        "map": bl.fit(formula, data, prior=bl.Flat(), sigma=bl.Flat(), method="map"),
    }
    reached = {key: digits(fit.coef.to_numpy(), certified["coef"]) for key, fit in fits.items()}
    print(name, {key: round(float(value), 1) for key, value in reached.items()})
    assert min(reached.values()) >= DIGITS[name]
