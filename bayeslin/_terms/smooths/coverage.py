"""Where in a plane the training rows lie, kept as the occupied cells of a coarse grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np

CELLS = 128  # a side has fewer than this, and at least half as many
_NEAR, _FAR = 0.1, 0.25  # bounds on the distance that counts as far, as fractions of the sides
_SPACINGS = 6  # scattered rows almost never leave a hole this many times their usual distance


@dataclass(frozen=True, eq=False)
class Coverage:
    """Widths are powers of two, so grids nest and the result does not depend on the rows' order."""

    corner: np.ndarray  # (2,)
    widths: np.ndarray  # (2,)
    occupied: np.ndarray  # (CELLS, CELLS)

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray, least: Any = (0.0, 0.0)) -> "Coverage":
        widths = np.array([_width(x, floor) for x, floor in zip((a, b), least, strict=True)])
        cells = [np.floor(x / width) for x, width in zip((a, b), widths, strict=True)]
        occupied = np.zeros((CELLS, CELLS), bool)
        occupied[tuple((at - at.min()).astype(int) for at in cells)] = True
        return cls(np.min(cells, axis=1) * widths, widths, occupied)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Coverage":
        occupied = np.zeros((CELLS, CELLS), bool)
        for row, cells in enumerate(state["cells"]):
            occupied[row, cells] = True
        return cls(np.array(state["corner"], float), np.array(state["widths"], float), occupied)

    @property
    def state(self) -> dict[str, Any]:
        cells = [np.flatnonzero(row).tolist() for row in self.occupied]
        return {"corner": self.corner.tolist(), "widths": self.widths.tolist(), "cells": cells}

    def merge(self, other: "Coverage") -> "Coverage":
        corners = [each.corner + np.argwhere(each.occupied) * each.widths for each in (self, other)]
        a, b = np.vstack(corners).T
        return Coverage.of(a, b, np.maximum(self.widths, other.widths))

    def far(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Say which points are far from every training row."""
        at = np.clip((np.column_stack([a, b]) - self.corner) / self.widths, -CELLS, 2 * CELLS)
        cells = np.clip(at, 0, CELLS - 1).astype(int)
        far = ~self.occupied[tuple(cells.T)] | (np.abs(at - cells) > 1).any(axis=1)
        if far.any():
            from scipy.spatial import KDTree

            centres = np.argwhere(self.occupied) + 0.5
            sides = np.ptp(centres, axis=0) + 1
            spacing = np.median(KDTree(centres / sides).query(centres / sides, [2])[0])
            # Between the lines of a designed grid is not far, however few they are.
            steps = np.array([_step(x) for x in centres.T])
            radius = np.maximum(np.clip(_SPACINGS * spacing, _NEAR, _FAR) * sides, 0.8 * steps)
            far[far] = (
                KDTree(centres / radius).query(at[far] / radius, distance_upper_bound=1)[0] > 1
            )
        return far


def _width(x: np.ndarray, least: float) -> float:
    """Return the least power of two, from ``least`` up, whose grid holds x."""
    low, high = x.min(), x.max()
    start = max(least, (high - low) / CELLS, np.spacing(max(-low, high)))
    width = np.ldexp(0.5, np.frexp(start)[1])
    while np.floor(high / width) - np.floor(low / width) >= CELLS:
        width *= 2
    return float(width)


def _step(centres: np.ndarray) -> float:
    spacings = np.diff(np.unique(centres))
    return float(np.median(spacings)) if len(spacings) else 0.0
