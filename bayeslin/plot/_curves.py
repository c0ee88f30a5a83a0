"""Draws curves or point estimates along one predictor, with their intervals and the data."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslin._terms import Design, Variable
from bayeslin.plot import _theme as theme
from bayeslin.plot._response import Dots
from bayeslin.plot._rows import SEED, PlottedRows

MAX_BANDS = len(theme.COLORS)  # more would hide each other


_ALPHAS, _WIDTHS = {"obs": 0.15, "mean": 0.35}, {"obs": 1.2, "mean": 4.0}
# Each is drawn over the one before, with more gaps, so that curves which coincide all show.
_LINES = (
    "-",
    (0, (4, 2.5)),
    (0, (1, 2.2)),
    (0, (6, 2, 1, 2)),
    (0, (2, 4)),
    (0, (8, 6)),
    (0, (1, 5)),
)


@dataclass(frozen=True, eq=False)
class Curve:
    steps: np.ndarray  # (n,): values of the predictor, or the positions of its levels
    table: pd.DataFrame  # n rows of `mean`, with any of `predict`'s intervals
    draws: np.ndarray | None = None  # (draws, n)


class CurvePlot:
    """Draws ``count`` curves along a number, a date or a category, and collects their legend."""

    def __init__(
        self, ax: Axes, design: Design, x: Any, count: int, rows: PlottedRows | None
    ) -> None:
        self.ax, self.count = ax, count
        self.variable = design.variables.get(x, Variable("category", 0, 0, "", ("all rows",)))
        self.levels = self.variable.levels
        self.zone = None if rows is None or x is None else getattr(rows.table[x].dtype, "tz", None)
        self.banded = count <= MAX_BANDS
        self.bands: dict[str, float] = {}
        self.references: list[Line2D] = []

    def color(self, k: int) -> str:
        return theme.GREY if k < 0 else theme.COLORS[k % len(theme.COLORS)]

    def marker(self, k: int) -> str:
        return theme.MARKERS[k] if self.banded else "o"

    def position(self, k: int, at: np.ndarray) -> Any:
        if not self.levels:
            return self.variable.column(at)
        return at + 0.8 * ((max(k, 0) + 0.5) / self.count - 0.5)

    def model(self, k: int, curve: Curve, fit: int = 0) -> None:
        ax, at, color = self.ax, self.position(k, curve.steps), self.color(k)
        found, draws = curve.table, curve.draws
        for part, alpha in _ALPHAS.items():
            if f"{part}_lower" not in found:
                continue
            low, high = found[f"{part}_lower"], found[f"{part}_upper"]
            if self.banded and (low < high).any():
                style: dict[str, Any] = {"color": color, "alpha": alpha, "gid": part}
                if self.levels:
                    width = np.clip(200 / self.count / len(at), 1, 22)
                    ax.vlines(at, low, high, linewidth=width, **style)
                else:
                    ax.fill_between(at, low, high, linewidth=0, **style)
                self.bands[part] = alpha
        self.draws(at, draws, color)
        style = {"marker": self.marker(k), "ls": "", "mec": "white", "ms": 8} if self.levels else {}
        width = 2 if self.banded else 1.2
        ax.plot(at, found["mean"], color=color, lw=width, zorder=3, gid="curve", **style)

    def draws(self, at: Any, draws: np.ndarray | None, color: str) -> None:
        if draws is not None:
            line, alpha = "_" if self.levels else "-", theme.line_alpha(len(draws))
            self.ax.plot(
                at, np.transpose(draws), line, color=color, lw=0.6, alpha=alpha, gid="draw"
            )

    def rows(self, dots: Dots) -> None:
        n = len(dots.y)
        sides = np.zeros(n) if dots.censored is None else dots.censored
        jitter = np.random.default_rng(SEED).uniform(-0.25, 0.25, n) / self.count
        shown = dots.x >= 0 if self.levels else np.ones(n, bool)
        x = dots.x + (jitter if self.levels else 0)
        for k, side in product(np.unique(dots.curve), np.unique(sides)):
            if not (mine := shown & (dots.curve == k) & (sides == side)).any():
                continue
            color = theme.INK if self.count == 1 else self.color(k)
            style = {"color": color, "marker": self.marker(k), "gid": "rows", "zorder": 2.5}
            if side:
                style |= {
                    "marker": "^" if side > 0 else "v",
                    "facecolors": "white",
                    "gid": "censored",
                }
            at = self.position(k, x[mine])
            made = theme.dots(self.ax, at, dots.y[mine], n, dots.opacity[mine], **style)
            made.set_linewidth(0.7 * abs(side))
            made.set_sizes(made.get_sizes() * (1 + abs(side)))
            if dots.trials is not None:
                made.set_sizes(6 + 34 * dots.trials[mine] / dots.trials.max())

    def reference(self, steps: np.ndarray, mean: Any) -> None:
        """Add the population's curve."""
        style: Any = {"marker": "_", "ls": "", "ms": 14} if self.levels else {"ls": "--", "lw": 1.2}
        at = self.position(0, steps)
        self.references = self.ax.plot(at, mean, color=theme.ORANGE, gid="population", **style)

    def finish(self, by: Any, names: list[str], prob: float, *meaning: str) -> None:
        self.ticks()
        theme.legend(self.ax, self.legend_entries(by, names, prob, *meaning))

    def ticks(self, few: bool = False) -> None:
        if self.levels:
            theme.name_ticks(self.ax, "x", self.levels, room=16 if few else 70)
        elif self.variable.kind == "date":
            theme.date_ticks(self.ax, self.zone, few=few)

    def legend_entries(
        self, by: Any, names: list[str], prob: float, what: str, new: str = "a new observation"
    ) -> list[tuple[Any, str]]:
        entries: list[tuple[Any, str]] = []
        for k, name in enumerate(names if self.banded else ()):
            marker = self.marker(k) if by is not None or self.levels else ""
            line = Line2D(
                [], [], color=self.color(k), marker=marker, ms=5, lw=2 * (not self.levels)
            )
            entries.append((line, what if by is None else f"{theme.short(by, 18)} = {name}"))
        color = theme.BLUE if self.count == 1 else theme.INK
        for part, name in (("mean", f"the {what}"), ("obs", new)):
            if part in self.bands:
                patch = Patch(color=color, alpha=self.bands[part], linewidth=0)
                entries.append((patch, f"{theme.percent(prob)} for {name}"))
        crowded = [(Line2D([], [], color=theme.GREY), f"{what}, by {theme.short(by, 28)}")]
        return (entries or crowded) + [(line, "population") for line in self.references]


class OverlayPlot(CurvePlot):
    """Several fits, told apart by line style, and by colour unless ``by`` needs the colours.

    Only the first one's bands are shaded, since more would hide each other. The rest are outlined.
    """

    def __init__(
        self, ax: Axes, design: Design, x: Any, count: int, rows: Any, names: list[Any]
    ) -> None:
        super().__init__(ax, design, x, count, rows)
        self.names = names

    def style(self, k: int, fit: int) -> dict[str, Any]:
        color = theme.COLORS[fit] if self.count == 1 else self.color(k)
        if self.levels:
            return {"color": color, "ls": "", "marker": theme.MARKERS[fit], "mec": "white", "ms": 7}
        return {"color": color, "ls": _LINES[fit], "lw": 2 if self.banded else 1.2}

    def model(self, k: int, curve: Curve, fit: int = 0) -> None:
        ax, at, style = self.ax, self.position(k, curve.steps), self.style(k, fit)
        color = style["color"]
        if self.levels:
            at = at + 0.6 / self.count * ((fit + 0.5) / len(self.names) - 0.5)
        for part, alpha in _ALPHAS.items():
            if not self.banded or f"{part}_lower" not in curve.table:
                continue
            ends = curve.table[[f"{part}_lower", f"{part}_upper"]].to_numpy().T
            self.bands[part] = alpha
            if self.levels:
                ax.vlines(at, ends[0], ends[1], color, lw=_WIDTHS[part], gid=part)
            elif fit == 0:
                ax.fill_between(at, *ends, color=color, alpha=alpha, lw=0, gid=part)
            else:
                ax.plot(at, ends.T, color=color, ls=style["ls"], lw=1.2, gid=part)
        self.draws(at, curve.draws, color)
        ax.plot(at, curve.table["mean"], zorder=3, gid="curve", **style)

    def legend_entries(
        self, by: Any, names: list[str], prob: float, what: str, new: str = "a new observation"
    ) -> list[tuple[Any, str]]:
        entries: list[tuple[Any, str]] = []
        for fit, name in enumerate(self.names):
            style = self.style(0, fit)
            style["color"] = style["color"] if self.count == 1 else theme.INK
            entries.append((Line2D([], [], **style), str(name)))
        for k, name in enumerate(names if self.banded and by is not None else ()):
            marker = Line2D([], [], color=self.color(k), marker=self.marker(k), ms=5, ls="")
            entries.append((marker, f"{theme.short(by, 18)} = {name}"))
        for part, name in (("mean", f"the {what}"), ("obs", new)):
            if part in self.bands:
                color = theme.BLUE if self.count == 1 else theme.INK
                artist: Any = Patch(color=color, alpha=self.bands[part], linewidth=0)
                if self.levels:
                    artist = Line2D([], [], color=theme.GREY, lw=_WIDTHS[part])
                entries.append((artist, f"{theme.percent(prob)} for {name}"))
        return entries
