"""The derivative of the model matrix in one predictor, by central differences.

Differences go through every basis and the user's own functions. Each row has its own step, which
shrinks until the columns are nearly linear across it, and the five-point formula is used there.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._terms import Design
from bayeslin._terms.design import Encoded
from bayeslin._terms.values import as_numbers
from bayeslin._warnings import silenced

_TOLERANCE = 1e-4  # between the differences over one step and two; the result's error is its square
_SHRINK, _MAX_ROUNDS = 16, 9  # together they take a step down by ten orders of magnitude
_TANGENT_STEP = 1e-3  # in a column's sds; the error is about its square
_MAX_RETREATS = 40  # from the edge of a function's domain, which a row may be very near


def derivative(
    fitted: Fitted, design: Design, frame: pd.DataFrame, encoded: Encoded, name: str
) -> tuple[Any, np.ndarray]:
    """Return the rows that take phi to the slope, and the offset's slope. Labels stay fixed."""
    stencil = _Stencil(fitted, design, frame, encoded, name)
    return stencil.linear(_slopes(fitted, stencil), slice(None))


def along_tangent(
    fitted: Fitted, design: Design, frame: pd.DataFrame, encoded: Encoded, name: str
) -> list[tuple[Encoded, np.ndarray]]:
    """Return the rows a step either way along their tangents, with central-difference weights."""
    stencil = _Stencil(fitted, design, frame, encoded, name)
    slopes, found = _slopes(fitted, stencil), []
    size = np.abs(slopes / stencil.scales).max(axis=1)
    for sign in (1, -1):
        step = sign * _TANGENT_STEP / np.where(size > 0, size, 1)
        x, offset, values = stencil.split(slopes * step[:, None])
        pairs = zip(encoded.groups, values, strict=True)
        groups = tuple(replace(each, values=each.values + own) for each, own in pairs)
        offset = offset if encoded.offset is None else offset + encoded.offset
        found.append((replace(encoded, x=encoded.x + x, offset=offset, groups=groups), 0.5 / step))
    return found


def _slopes(fitted: Fitted, stencil: "_Stencil") -> np.ndarray:
    frame, name = stencil.frame, stencil.name
    x, span = stencil.x, stencil.variable.high - stencil.variable.low or 1.0
    step = np.clip(1e-8 * np.abs(x), 1e-6 * span, 1e-3 * span)
    least = np.minimum(step, 1e-10 * np.abs(x))  # below this, rounding takes over
    slopes, changes = np.zeros((2, len(x), len(stencil.scales)))
    best, at = np.full(len(x), np.inf), np.arange(len(x))
    for _ in range(_MAX_ROUNDS):
        near, far, step[at] = stencil.changes(at, step[at])
        discrepancy, size = (
            np.abs(each / stencil.scales).max(axis=1) for each in (far - 2 * near, near)
        )
        error = discrepancy / np.maximum(size, 1e-300)
        better = error < best[at]
        slopes[at[better]] = ((8 * near - far) / (12 * step[at, None]))[better]  # five points
        best[at[better]], changes[at] = error[better], near
        at = at[(best[at] > _TOLERANCE) & (better | (best[at] > 0.01)) & (step[at] > 2 * least[at])]
        step[at] = np.maximum(step[at] / _SHRINK, least[at])
        if not at.size:
            break
    if (rough := np.flatnonzero(best > 0.5)).size:
        rows, offset = stencil.linear(changes[rough], rough)
        jumps = np.abs(rows @ fitted.posterior.mean + offset) > 1e-5 * fitted.problem.spread[-1]
        if jumps.any():
            raise ValueError(
                f"The curve jumps at {name} = {frame[name].iloc[rough[jumps.argmax()]]}, so it has "
                "no slope there. Choose other values with `at`, or use `differences`."
            )
    return slopes


class _Stencil:
    """Its columns are the fixed effects', the offset, and what each random effect multiplies."""

    def __init__(
        self, fitted: Fitted, design: Design, frame: pd.DataFrame, encoded: Encoded, name: str
    ) -> None:
        self.frame, self.name, self.groups = frame, name, encoded.groups
        self.design = design.for_population([each.name for each in design.groupings])
        self.variable, self.where = design.variables[name], fitted.problem.coordinates
        self.x = as_numbers(name, frame[name], self.variable.kind)
        spread = fitted.problem.spread[self.where.intercept :]
        sizes = [np.abs(members.values).max(axis=0) for members in self.groups]
        scales = np.concatenate([spread[: design.width], spread[-1:], *sizes])
        self.scales = np.where(scales > 0, scales, 1)

    def changes(
        self, at: np.ndarray, step: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the columns' changes over x ± step and x ± 2 step, and the steps taken."""
        x, frame = self.x[at], self.frame.iloc[at]
        for _ in range(_MAX_RETREATS):
            size = np.abs(x)
            step = np.maximum((size + step) - size, np.spacing(size))  # so that x ± step is exact
            try:
                low, below, above, high = (self._at(frame, x + k * step) for k in (-2, -1, 1, 2))
            except ValueError as error:
                # A function's domain, as a log's, most likely ends outside the training range.
                outside = (x - 2 * step < self.variable.low) | (x + 2 * step > self.variable.high)
                step, cause = np.where(outside | ~outside.any(), step / _SHRINK, step), error
            else:
                return above - below, high - low, step
        raise ValueError(
            f"The curve has no slope in `{self.name}` at some rows, since it ends there: {cause}"
        )

    def _at(self, frame: pd.DataFrame, x: np.ndarray) -> np.ndarray:
        with silenced():  # the user's own rows have had their warnings
            found = self.design.encode(frame.assign(**{self.name: self.variable.column(x)}))
        offset = np.zeros(len(x)) if found.offset is None else found.offset
        return np.column_stack([found.x, offset, *(members.values for members in found.groups)])

    def linear(self, changes: np.ndarray, at: Any) -> tuple[Any, np.ndarray]:
        """Take changes in these rows' columns to rows over phi, and the changes in the offset."""
        x, offset, values = self.split(changes)
        groups = [replace(each[at], values=v) for each, v in zip(self.groups, values, strict=True)]
        # Centres and the intercept's column cancel in a change.
        frames = tuple(frame._replace(centre=0 * frame.centre) for frame in self.where.frames)
        where = replace(self.where, centre=0 * self.where.centre, frames=frames)
        parts = where.block_rows(x, groups)
        parts.own[:, : where.intercept] = 0
        return where.joined(parts), offset

    def split(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        widths = [self.design.width, 1, *(members.values.shape[1] for members in self.groups)]
        x, offset, *values = np.hsplit(columns, np.cumsum(widths)[:-1])
        return x, offset[:, 0], values
