import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import bars, line, note, points


def test_residuals_sit_on_each_rows_own_interval(table, classical):
    fit = classical("y ~ x + z", table, weights=table.w)
    ax = bl.plot.residuals(fit, table, prob=0.7, weights=table.w)
    model = smf.wls("y ~ x + z", table, weights=table.w).fit()
    ends = model.get_prediction().conf_int(obs=True, alpha=0.3)
    inside = table.y.between(*ends.T)
    assert_allclose(bars(ax, "obs")[:, :, 1], ends - model.fittedvalues.to_numpy()[:, None])
    assert_allclose(points(ax, "inside"), [model.fittedvalues[inside], model.resid[inside]])
    assert_allclose(points(ax, "outside")[1], model.resid[~inside])
    assert note(ax) == f"The 70% intervals cover {inside.mean():.1%} of 60 rows"
    with pytest.raises(ValueError, match="`weights=`"):
        bl.plot.residuals(fit, table)


def test_counts_are_repeated_rows(table):
    data = table.assign(n=np.where(table.g == "b", 5, 1))
    repeated = data.loc[data.index.repeat(data.n)]
    pairs = (bl.fit("y ~ x", data, counts="n"), data), (bl.fit("y ~ x", repeated), repeated)
    covered = [note(bl.plot.residuals(*pair, prob=0.5)).split(" of ")[0] for pair in pairs]
    assert covered[0] == covered[1]
    assert_allclose(*(line(bl.plot.predictive_check(*p), "observed") for p in pairs), atol=1e-6)
