"""``gradient_descent``: step sizes, stopping, and the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslin._classic.descent.objective import Objective, batch_curvature, objective_of
from bayeslin._classic.inputs import fixed_effects_dataset, new_blocks
from bayeslin._progress import progress_bar
from bayeslin._scalars import check_count, check_number
from bayeslin._sufficient import Dataset, Factor
from bayeslin._warnings import ConvergenceWarning, warn

# Distances of the fitted values from the minimum's, as fractions of the spread of y.
_STOP, _CONVERGED = 1e-10, 1e-6
_STOCHASTIC_CONVERGED = 0.25  # in standard errors
_DIVERGED = 100  # times the starting loss


@dataclass(frozen=True, eq=False, repr=False)
class Descent:
    """A run of gradient descent.

    Attributes:
        coef: The final coefficients, intercept first.
        path: The coefficients after each epoch; row 0 is the start, all zeros.
        loss: J for each row of ``path``.
        converged: Whether ``coef`` is at the minimum of J.
        step_size: The first step's size.
    """

    coef: pd.Series
    path: pd.DataFrame
    loss: np.ndarray
    converged: bool
    step_size: float
    _objective: Objective
    _dataset: Dataset

    def loss_at(self, coef: ArrayLike) -> Any:
        """Return J at ``coef`` of shape (..., p), as shape (...). Labels are matched by name."""
        if isinstance(coef, pd.Series | pd.DataFrame):
            coef = coef[self.coef.index]
        values = np.asarray(coef, dtype=float)
        if values.shape[-1:] != self.coef.shape:
            raise ValueError(
                f"`coef` must have shape (..., {len(self.coef)}), for {list(self.coef.index)}; "
                f"found {values.shape}."
            )
        return self._objective.loss(values)

    def predict(self, new: Any) -> pd.DataFrame:
        """Return the fitted curve as the column ``mean``, on the index of ``new``."""
        coef, first = self.coef.to_numpy(), int(self._dataset.design.intercept)
        return pd.concat(
            pd.DataFrame({"mean": coef[:first].sum() + x @ coef[first:] + offset}, index)
            for x, offset, index in new_blocks(self._dataset, new)
        )

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return (
            f"Gradient descent, {state} after {len(self.loss) - 1} epochs; "
            f"loss {self.loss[-1]:.6g}\n{self.coef.to_string()}"
        )


@dataclass(frozen=True)
class _Plan:
    advance: Callable[[np.ndarray, np.ndarray], np.ndarray]
    steps: Callable[[np.ndarray], np.ndarray]  # epoch numbers to step sizes
    epochs: int
    block: int  # epochs in one compiled call
    curvature: float  # steps below 2 / curvature are stable


def gradient_descent(
    formula: Any,
    data: Any,
    step_size: float | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    penalty: float = 0,
    seed: int | None = None,
    *,
    intercept: bool = True,
    missing: str = "drop",
    functions: Mapping[str, Callable] | None = None,
    progress: bool | None = None,
) -> Descent:
    """Minimise J = ½·Σ residual² + ½·penalty·‖coef‖² from zero, in the features as given.

    Takes a formula and a table, or ``X`` and ``y``, as ``fit`` does. The intercept is not
    penalised. A step subtracts ``step_size`` times the gradient of one batch's part of J.

    Args:
        step_size: Held constant if given. The default is stable, and decays in stochastic runs.
        batch_size: Rows per step: all by default, 1 for stochastic descent.
        epochs: The most passes over the rows; a run ends sooner at the minimum. The default is
            up to 100,000 for batch descent and 1,000 otherwise, and fewer on large problems.
        penalty: The ridge penalty.
        seed: For the order of the rows.

    >>> run = gradient_descent("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]})
    >>> run.converged, run.coef.round(6).to_dict()
    (True, {'Intercept': 1.4, 'x': 0.8})
    """
    step_size = None if step_size is None else check_number("step_size", step_size)
    batch_size = None if batch_size is None else check_count("batch_size", batch_size)
    epochs = None if epochs is None else check_count("epochs", epochs)
    penalty, rng = check_number("penalty", penalty, zero=True), np.random.default_rng(seed)
    dataset, source = fixed_effects_dataset(
        "gradient_descent", formula, data, intercept=intercept, missing=missing, functions=functions
    )
    factor = dataset.factor
    objective = objective_of(factor, dataset.design.intercept, penalty)
    tolerance = _tolerance(factor, _CONVERGED)
    if batch_size is None or batch_size >= factor.n:
        plan = _batch_plan(objective, step_size, epochs)
    else:
        rows = dataset.rows(*source)
        x = np.column_stack([np.ones(factor.n), rows.x]) if dataset.design.intercept else rows.x
        y = rows.y - rows.offset
        plan = _stochastic_plan(objective, x, y, step_size, batch_size, epochs, rng)
        noise = np.linalg.norm(objective.best_residual) / np.sqrt(factor.n)
        tolerance = max(tolerance, _STOCHASTIC_CONVERGED * noise)
    path, loss = _descend(objective, plan, _tolerance(factor, _STOP), progress)
    converged = bool(objective.distance(path[-1]) <= tolerance)
    if not converged:
        _warn_not_converged(objective, path, constant_step=bool(step_size and batch_size))
    names = pd.Index(dataset.design.coefficient_names)
    return Descent(
        coef=pd.Series(path[-1], names, name="coef"),
        path=pd.DataFrame(path, columns=names).rename_axis("epoch"),
        loss=loss,
        converged=converged,
        step_size=float(plan.steps(np.zeros(1))[0]),
        _objective=objective,
        _dataset=dataset,
    )


def _tolerance(factor: Factor, fraction: float) -> float:
    """Return a fraction of y's spread, plus what rounding leaves when y is far from zero."""
    level = factor.r[0, -1] + factor.r[0, 0] * factor.shift[-1]
    return float(fraction * (np.linalg.norm(factor.r[1:, -1]) + 1e-5 * abs(level)))


def _batch_plan(objective: Objective, step_size: float | None, epochs: int | None) -> _Plan:
    from bayeslin._classic.descent.loops import batch_loop

    step = step_size or 1 / objective.max_eigenvalue
    if step * objective.max_eigenvalue >= 2:
        raise _diverged(step, objective.max_eigenvalue)
    affordable = int(np.clip(1e9 / objective.a.size, 100, 100_000))
    return _Plan(
        advance=batch_loop(objective),
        steps=lambda epoch: np.full(len(epoch), step),
        epochs=epochs or affordable,
        block=affordable // 100,
        curvature=objective.max_eigenvalue,
    )


def _stochastic_plan(
    objective: Objective,
    x: np.ndarray,
    y: np.ndarray,
    step_size: float | None,
    batch_size: int,
    epochs: int | None,
    rng: np.random.Generator,
) -> _Plan:
    from bayeslin._classic.descent.loops import stochastic_loop

    curvature = batch_curvature(objective, x, batch_size)
    total = epochs or int(np.clip(5e6 / len(y), 20, 1000))

    def steps(epoch: np.ndarray) -> np.ndarray:
        if step_size:
            return np.full(len(epoch), step_size)
        # 1 / t decay at the pace of the flattest direction; the taper ends the noise on time.
        return (1 - epoch / total) / (curvature + objective.min_eigenvalue * epoch / 2)

    advance = stochastic_loop(x, y, objective.penalties, batch_size, rng)
    return _Plan(advance, steps, total, int(np.clip(1e5 / len(y), 1, 100)), curvature)


def _descend(
    objective: Objective, plan: _Plan, close: float, progress: bool | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the path and its losses, up to the first epoch within ``close`` of the minimum."""
    path = [np.zeros((1, objective.a.shape[1]))]
    loss = [objective.loss(path[0])]
    with progress_bar(progress, "Descending", " epochs", plan.epochs) as bar:
        for start in range(0, plan.epochs, plan.block):
            # Always a whole block, so that one compilation serves any number of epochs.
            steps = plan.steps(np.minimum(np.arange(start, start + plan.block), plan.epochs))
            block = plan.advance(path[-1][-1], steps)[: plan.epochs - start]
            with np.errstate(over="ignore", invalid="ignore"):
                losses = objective.loss(block)
            if steps[0] * plan.curvature >= 2 and not (losses <= _DIVERGED * loss[0]).all():
                raise _diverged(steps[0], plan.curvature)
            arrived = np.flatnonzero(objective.distance(block) <= close)
            end = arrived[0] + 1 if arrived.size else len(block)
            path.append(block[:end])
            loss.append(losses[:end])
            bar.update(end)
            if arrived.size:
                break
    return np.concatenate(path), np.concatenate(loss)


def _diverged(step: float, curvature: float) -> ValueError:
    # Rounded down, so that the number in the message is itself stable.
    limit = Context(6, ROUND_DOWN).create_decimal_from_float(2 / curvature * (1 - 1e-12))
    return ValueError(
        f"Descent diverges with step_size={step:g}. The largest step that is sure to be stable "
        f"is {float(limit):g}. Use a smaller one, or leave `step_size` out."
    )


def _warn_not_converged(objective: Objective, path: np.ndarray, constant_step: bool) -> None:
    condition = objective.max_eigenvalue / objective.min_eigenvalue
    advice = "Raise `epochs`"
    if constant_step:
        advice += ", or leave `step_size` out so that it decays"
    if condition > 100:
        advice += (
            f", or put the predictors in scale(): the loss is {condition:.2g} times more curved "
            "in one direction than in another"
        )
    warn(
        f"Descent stopped short after {len(path) - 1} epochs, with the loss "
        f"{objective.distance(path[-1]) ** 2 / 2:.3g} above its minimum of "
        f"{objective.best_residual @ objective.best_residual / 2:.6g}. {advice}.",
        ConvergenceWarning,
    )
