"""Inverse prediction (calibration): the posterior of a predictor, given a new reading."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._answers.forecasts import Forecaster
from bayeslin._answers.queries import Query, query_of
from bayeslin._engines.fitted import Fitted
from bayeslin._io.tables import as_frame, is_table
from bayeslin._posterior.replicates import joint_log_density
from bayeslin._terms import Variable
from bayeslin._terms.values import as_numbers, missing_column
from bayeslin._warnings import ExtrapolationWarning, silenced, warn

_FIRST_POINTS, _MAX_POINTS = 401, 20_000  # of the adaptive grid; the cap bounds its cost
# The density at a bound, per sd: 0.02 is a Normal's at 2.4 sds, and 0.0002 at 3.9.
_TRUNCATED, _NEGLIGIBLE = 0.02, 0.0002
_WIDENINGS = 9  # doubling from 1/8 of the training range, to about 64 times it


class _Solution(NamedTuple):
    summary: dict[str, float]
    edges: np.ndarray  # the density at each bound, per sd
    curve: np.ndarray
    width: np.ndarray


def inverse_predict(
    fitted: Fitted, y: Any, solve_for: str, bounds: Any, at: Any, prob: float, **roles: Any
) -> pd.Series:
    if not (likelihood := fitted.problem.noise).additive:
        raise ValueError(
            "`inverse_predict` is for readings with additive noise and no censoring, which this "
            f"{likelihood.title} fit lacks. For the value at which the mean reaches a level, such "
            "as a median effective dose, solve for it in each of `fit.draws()`."
        )
    variable = _variable(fitted, solve_for)
    readings, fixed = _readings(y), _fixed_values(fitted, solve_for, at)
    low, high = _bounds(variable, bounds)

    def queries(x: np.ndarray) -> list[Query]:
        frame = fixed.iloc[np.zeros(len(x), int)].assign(**{solve_for: variable.column(x)})
        return [query_of(fitted, block) for block in fitted.dataset.new_rows(frame, **roles)]

    (middle,) = queries(np.array([(low + high) / 2]))
    if np.isnan(middle.level[0]):
        raise ValueError("`at` has a missing value. Give every other predictor a value.")
    if np.isnan(middle.noise[0]):
        raise ValueError(
            "The fit gave each row its own noise, so the reading needs one too. Pass `sigma=` or "
            "`weights=`, as the fit did, with one number."
        )
    forecaster = Forecaster(fitted, fitted.posterior, forecasts=False)
    if fitted.problem.noise.constant:
        joint = joint_log_density(
            fitted.problem, fitted.posterior, readings, 1 / middle.noise[0], fitted.solve
        )

    def evaluate(x: np.ndarray) -> np.ndarray:
        """Return the log density, the curve, and the half-width of the readings' mean about it."""
        parts = []
        for query in queries(x):
            if not fitted.problem.noise.constant:
                mean = forecaster.marginal(query, slice(None), len(readings))
                parts.append(
                    [
                        forecaster.joint_log_density(query, readings),
                        mean.mean + query.level,
                        mean.sd,
                    ]
                )
                continue
            extra = query.observed
            density = joint(query.rows, extra, query.level)
            extra[:, fitted.problem.hypers.place("sigma")] /= len(readings)
            band = fitted.posterior.bands(query.rows, 0.68, extra)
            centre = np.where(np.isnan(band.mean), (band.lower + band.upper) / 2, band.mean)
            parts.append([density, centre + query.level, (band.upper - band.lower) / 2])
        return np.hstack(parts)

    def solve(ends: np.ndarray) -> _Solution:
        x, (log_density, curve, width) = _refined(evaluate, ends[0], ends[1], readings.mean())
        density = np.exp(log_density - log_density.max())
        summary, normaliser = _summarise(x, density, prob)
        return _Solution(summary, density[[0, -1]] * normaliser * summary["sd"], curve, width)

    solution = solve(ends := np.array([low, high]))
    if bounds is None and solution.edges.max() > _TRUNCATED:
        with silenced(ExtrapolationWarning):
            solution = _widened(solve, queries, ends, solution, solve_for)
    found = solution.summary
    _warn(solve_for, solution, stated=bounds is not None)
    if bounds is None and not low <= found["mean"] <= high:
        warn(
            f"The answer is outside the training range of `{solve_for}`, so it holds only if the "
            "model does there. To confine it, give `bounds`.",
            ExtrapolationWarning,
        )
    if variable.kind != "date":
        return pd.Series(found)
    dates = {k: pd.Timestamp(variable.column(v)).tz_localize(None) for k, v in found.items()}
    return pd.Series(dates | {"sd": pd.Timedelta(days=found["sd"])})


def _variable(fitted: Fitted, name: str) -> Variable:
    variables = fitted.dataset.design.variables
    if not isinstance(name, str) or name not in variables:
        raise ValueError(f"`solve_for` must be a predictor. {missing_column(str(name), variables)}")
    if variables[name].levels:
        raise ValueError(f"`{name}` is a category. To compare its levels, use `contrast`.")
    return variables[name]


def _readings(y: Any) -> np.ndarray:
    readings = np.atleast_1d(np.asarray(y))
    if readings.dtype.kind not in "iuf" or readings.ndim > 1 or not readings.size:
        raise ValueError(f"`y` must be one reading or a list of replicates; found {y!r:.80}.")
    if not np.isfinite(readings).all():
        raise ValueError("`y` has a missing or infinite reading. Leave it out.")
    return readings.astype(float)


def _fixed_values(fitted: Fitted, solve_for: str, at: Any) -> pd.DataFrame:
    at = at.to_dict() if isinstance(at, pd.Series) else at
    if at is not None and not is_table(at):
        raise TypeError("`at` must be a dict or a table of one row, such as {'batch': 'A'}.")
    frame = pd.DataFrame(index=[0]) if at is None or not len(at) else as_frame(at)
    if len(frame) != 1:
        raise ValueError(f"`at` must hold one value for each predictor; found {len(frame)} rows.")
    if absent := [n for n in fitted.dataset.design.variables if n not in (solve_for, *frame)]:
        raise ValueError(
            f"The answer depends on {', '.join(absent)} too. Give the value of each at the time of "
            f"the reading, as in at={{{absent[0]!r}: ...}}."
        )
    return frame


def _bounds(variable: Variable, bounds: Any) -> tuple[float, float]:
    ends = np.array([variable.low, variable.high])
    if bounds is not None:
        given = pd.Series(np.ravel(bounds))
        if given.dtype.kind == "f" and np.isinf(given).any():
            raise ValueError(f"`bounds` must be finite to hold a flat prior; found {bounds}.")
        ends = as_numbers("bounds", given, variable.kind)
        variable.check_zone("bounds", given)
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError(f"`bounds` must be (low, high), with low below high; found {ends}.")
    return float(ends[0]), float(ends[1])


def _widened(
    solve: Callable[[np.ndarray], _Solution],
    encode: Callable[[np.ndarray], Any],
    ends: np.ndarray,
    solution: _Solution,
    name: str,
) -> _Solution:
    """Move the bounds out until they no longer shape the answer, or the model's domain ends."""
    steps, movable = np.array([-0.125, 0.125]) * np.ptp(ends), np.ones(2, bool)
    for _ in range(_WIDENINGS):
        for side in np.flatnonzero(movable & (solution.edges > _NEGLIGIBLE)):
            further = _domain_end(encode, ends[side], ends[side] + steps[side])
            movable[side], ends[side] = further == ends[side] + steps[side], further
            steps[side] *= 2
        try:
            solution = solve(ends)
        except ValueError:  # the bounds have passed a pole
            break
        if not (movable & (solution.edges > _NEGLIGIBLE)).any():
            return solution
    raise ValueError(
        f"The reading does not confine `{name}`: the curve is too flat or too uncertain where it "
        "would meet it, so the answer depends on how far its flat prior reaches. Give "
        "`bounds=(low, high)`."
    )


def _domain_end(encode: Callable[[np.ndarray], Any], inside: float, beyond: float) -> float:
    """Return ``beyond`` or, as for a log, the last point towards it at which the model exists."""
    trial = beyond
    for _ in range(30):
        try:
            encode(np.array([trial]))
        except ValueError:
            beyond = trial
        else:
            inside = trial
        if inside == beyond:
            break
        trial = (inside + beyond) / 2
    return inside


def _refined(
    evaluate: Callable[[np.ndarray], np.ndarray], low: float, high: float, reading: float
) -> tuple[np.ndarray, np.ndarray]:
    """Halve the cells in which the curve passes the reading, or the density changes, quickly."""
    x = np.linspace(low, high, _FIRST_POINTS)
    table = evaluate(x)
    while len(x) < _MAX_POINTS:
        log_density, curve, width = table
        # The distance finds a mode so narrow that no point has yet seen its density.
        passing = np.abs(np.diff(np.arcsinh((curve - reading) / width))) > 0.1
        matters = np.maximum(log_density[1:], log_density[:-1]) > log_density.max() - 18
        rough = passing | (matters & (np.abs(np.diff(log_density)) > 0.1))
        cells = np.flatnonzero(rough & (np.diff(x) > 1e-12 * max(abs(low), abs(high))))
        if not cells.size:
            break
        middles = (x[cells] + x[cells + 1]) / 2
        x, table = (
            np.insert(x, cells + 1, middles),
            np.insert(table, cells + 1, evaluate(middles), 1),
        )
    return x, table


def _summarise(x: np.ndarray, density: np.ndarray, prob: float) -> tuple[dict[str, float], float]:
    """Return the summary, and the factor that normalises the density."""
    from scipy.interpolate import CubicSpline
    from scipy.optimize import brentq

    mode = x[density.argmax()]
    t = x - mode
    integrals = CubicSpline(t, density[:, None] * np.vander(t, 3, True)).antiderivative()
    total, first, second = integrals(t[-1])
    ends = (
        brentq(lambda at, p: integrals(at)[0] - p * total, t[0], t[-1], (p,), xtol=1e-300)
        for p in ((1 - prob) / 2, (1 + prob) / 2)
    )
    found = {"mean": mode + first / total, "sd": np.sqrt(second / total - (first / total) ** 2)}
    return found | dict(
        zip(("lower", "upper"), (mode + end for end in ends), strict=True)
    ), 1 / total


def _warn(name: str, solution: _Solution, stated: bool) -> None:
    _, edges, curve, width = solution
    if stated and np.ptp(curve) < 4 * np.median(width):
        warn(
            f"The curve is nearly flat in `{name}`: over the bounds it changes little more than "
            "the noise, so the answer mostly repeats the bounds."
        )
        return
    rise = (curve - np.minimum.accumulate(curve)).max()
    fall = (np.maximum.accumulate(curve) - curve).max()
    if min(rise, fall) > 0.1 * width.min():
        warn(
            f"The curve is not monotone in `{name}`, so several values may explain the reading "
            "and their mean may be none of them. Narrow `bounds` to one branch."
        )
    if stated and edges.max() > _TRUNCATED:
        warn(
            f"The answer presses on the bounds of `{name}`, which cut its interval short. "
            "Widen `bounds` if the model holds beyond them.",
            ExtrapolationWarning,
        )
