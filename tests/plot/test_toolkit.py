import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import key, line, note


def test_descent_runs_over_true_contours(five_rows):
    run = bl.gradient_descent("y ~ x", five_rows)
    ax = bl.plot.descent(run)
    assert_allclose(line(ax, "path"), run.path.T)
    (contours,) = ax.collections
    intercept, slope = contours.get_paths()[5].vertices.T[:, :, None]
    residuals = intercept + slope * five_rows.x.to_numpy() - five_rows.y.to_numpy()
    assert_allclose((residuals**2).sum(axis=1) / 2, contours.levels[5], rtol=1e-3)


def test_descent_of_one_coefficient_is_drawn_against_the_loss(five_rows):
    run = bl.gradient_descent("y ~ 0 + x", five_rows, step_size=0.05)
    assert_allclose(line(bl.plot.descent(run), "path"), [run.path["x"], run.loss])


def test_the_ridge_path_is_in_order_of_penalty_from_zero(five_rows):
    path = bl.ridge_path("y ~ x", five_rows, [10, 0, 30])
    ax = bl.plot.ridge_path(path)
    assert_allclose(line(ax, "curve"), [[0, 10, 30], [0.8, 0.4, 0.2]])
    assert key(ax) == ["x", f"best penalty, {path.best_penalty:g}"]
    assert ax.get_xlim()[0] <= 0
    errors = line(bl.plot.ridge_path(path, show="error"), "curve")[1]
    assert_allclose(errors, path.loo_rmse.sort_index())


def test_complexity_draws_the_errors_of_polyfit(classical):
    train, test = bl.datasets.sine(15), bl.datasets.sine(50, seed=1)
    fits = {d: classical(f"y ~ poly(x, {d}, raw=True)", train) for d in (9, 1, 3)}
    ax = bl.plot.complexity(fits, train, test)
    for gid, rows in (("train", train), ("test", test)):
        curves = [np.polynomial.Polynomial.fit(train.x, train.y, d) for d in (1, 3, 9)]
        errors = [np.sqrt(np.mean((curve(rows.x) - rows.y) ** 2)) for curve in curves]
        assert_allclose(line(ax, gid), [[1, 3, 9], errors], rtol=1e-6)
    assert note(ax).endswith("least at 3")


def test_complexity_takes_smoothers_of_arrays(table):
    rows = table.x.to_numpy(), table.y.to_numpy()
    ax = bl.plot.complexity({k: bl.neighbors(*rows, k) for k in (1, 60)}, rows, rows)
    assert_allclose(line(ax, "train")[1], [0, rows[1].std()])


def test_errors_on_different_scales_are_not_compared(table):
    fits = {name: bl.fit(f"{name} ~ x", table) for name in ("y", "log(y)")}
    with pytest.raises(ValueError, match="share a response"):
        bl.plot.complexity(fits, table, table)
