"""NIST's certified regressions. `pytest -rP` prints the digits reached."""

import json

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{k}" for k in range(1, 6)]


def digits(found, certified):
    certified = np.array(certified, float)
    return -np.log10(max(np.abs((found - certified) / certified).max(), 1e-15))


@pytest.mark.filterwarnings("ignore:The model fits the rows exactly")
@pytest.mark.parametrize("name", SETS)
def test_certified_digits(reference, name, tmp_path):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    data = pd.DataFrame(np.genfromtxt(reference / f"nist/{name}.csv", delimiter=",", names=True))
    right = f"poly(x, {certified['degree']}, raw=True)" if "degree" in certified else "."
    formula = f"y ~ {int(certified['intercept'])} + {right}"
    fits = {
        "exact": bl.fit(formula, data, prior=bl.Flat(), sigma=bl.Jeffreys()),
        "default sigma": bl.fit(formula, data, prior=bl.Flat()),
        "map": bl.fit(formula, data, prior=bl.Flat(), sigma=bl.Flat(), method="map"),
    }
    bl.fit(formula, data).save(tmp_path / "default.nc")
    fits["exact"].save(tmp_path / "flat.nc")
    fits["saved"] = bl.load(tmp_path / "flat.nc")
    fits["refit"] = bl.load(tmp_path / "default.nc").refit(prior=bl.Flat())
    fits["file"] = bl.fit(formula, reference / f"nist/{name}.csv", prior=bl.Flat())
    reached = {key: digits(fit.coef.to_numpy(), certified["coef"]) for key, fit in fits.items()}
    print(name, {key: round(float(value), 1) for key, value in reached.items()})
    assert min(reached.values()) >= 13
