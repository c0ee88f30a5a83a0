"""Non-Gaussian models on public data, against long runs of plain NumPyro."""

import json

import pandas as pd
import pytest

import bayeslin as bl

NAMES = "cbpp toenail salamander epil quine VerbAgg wine lung streams"


@pytest.mark.parametrize("name", NAMES.split())
def test_the_collapsed_posterior(reference, name):
    case = json.loads((reference / "families/posteriors.json").read_text())[name]
    expected = pd.DataFrame(case["parameters"]).T
    fit = bl.fit(
        case["formula"],
        pd.read_csv(reference / f"families/{name}.csv"),
        likelihood=case["likelihood"],
        prior=bl.Normal(0, 5),
        intercept_prior=bl.Normal(0, 10),
        scale_prior=bl.HalfNormal(3) if "|" in case["formula"] else None,
        likelihood_prior={"shape": bl.Exponential(0.02)} if "shape" in expected.index else None,
    )
    assert fit.method == "collapsed"
    columns = ["mean", "sd", "lower", "upper"]
    errors = (fit.summary(group_effects=False)[columns] - expected[columns]).div(
        expected["sd"], axis=0
    )
    print(name, errors.abs().max().round(2).to_dict())
    assert (errors.abs() < [0.15, 0.1, 0.25, 0.25]).all(axis=None), errors
