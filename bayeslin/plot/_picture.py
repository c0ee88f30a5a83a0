"""Curves or intervals, with their bands and rows, along one predictor."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslin._terms import Design, Variable
from bayeslin.plot import _look as look
from bayeslin.plot._rows import SEED, Shown

MOST_BANDS = len(look.COLORS)  # more would hide each other


class Picture:
    """Draws ``count`` splits along a number, a date or a category, and collects their key."""

    def __init__(self, ax: Axes, design: Design, x: Any, count: int, rows: Shown | None) -> None:
        self.ax, self.count = ax, count
        self.variable = design.variables.get(x, Variable("category", 0, 0, "", ("all rows",)))
        self.levels = self.variable.levels
        self.zone = None if rows is None or x is None else getattr(rows.table[x].dtype, "tz", None)
        self.banded = count <= MOST_BANDS
        self.bands: dict[str, float] = {}
        self.references: list[Line2D] = []

    def color(self, k: int) -> str:
        return look.GREY if k < 0 else look.COLORS[k % len(look.COLORS)]

    def marker(self, k: int) -> str:
        return look.MARKERS[k] if self.banded else "o"

    def place(self, k: int, at: np.ndarray) -> Any:
        if not self.levels:
            return self.variable.column(at)
        return at + 0.8 * ((max(k, 0) + 0.5) / self.count - 0.5)

    def model(self, k: int, steps: np.ndarray, found: pd.DataFrame, draws: Any) -> None:
        ax, at, color = self.ax, self.place(k, steps), self.color(k)
        for part, alpha in (("obs", 0.15), ("mean", 0.35)):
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
        if draws is not None:
            thin = "_" if self.levels else "-"
            alpha = np.clip(2 / np.sqrt(len(draws)), 0.05, 0.6)
            ax.plot(at, np.transpose(draws), thin, color=color, lw=0.6, alpha=alpha, gid="draw")
        style = {"marker": self.marker(k), "ls": "", "mec": "white", "ms": 8} if self.levels else {}
        width = 2 if self.banded else 1.2
        ax.plot(at, found["mean"], color=color, lw=width, zorder=3, gid="curve", **style)

    def rows(self, places: np.ndarray, y: np.ndarray, split: np.ndarray, fade: Any) -> None:
        jitter = np.random.default_rng(SEED).uniform(-0.25, 0.25, len(y)) / self.count
        for k in np.unique(split):
            mine = (split == k) & ((places >= 0) if self.levels else True)
            if not mine.any():
                continue
            at = self.place(k, places[mine] + (jitter[mine] if self.levels else 0))
            color = look.INK if self.count == 1 else self.color(k)
            style = {"color": color, "marker": self.marker(k), "gid": "rows", "zorder": 2.5}
            look.dots(self.ax, at, y[mine], len(y), fade[mine], **style)

    def reference(self, steps: np.ndarray, mean: Any) -> None:
        """Add the population's curve."""
        style: Any = {"marker": "_", "ls": "", "ms": 14} if self.levels else {"ls": "--", "lw": 1.2}
        at = self.place(0, steps)
        self.references = self.ax.plot(at, mean, color=look.ORANGE, gid="population", **style)

    def finish(self, by: Any, names: list[str], prob: float, *meaning: str) -> None:
        self.ticks()
        look.legend(self.ax, self.key(by, names, prob, *meaning))

    def ticks(self, few: bool = False) -> None:
        if self.levels:
            look.name_ticks(self.ax, "x", self.levels, room=16 if few else 70)
        elif self.variable.kind == "date":
            look.date_ticks(self.ax, self.zone, few=few)

    def key(
        self, by: Any, names: list[str], prob: float, what: str, new: str = "a new observation"
    ) -> list[tuple[Any, str]]:
        key: list[tuple[Any, str]] = []
        for k, name in enumerate(names if self.banded else ()):
            marker = self.marker(k) if by is not None or self.levels else ""
            line = Line2D(
                [], [], color=self.color(k), marker=marker, ms=5, lw=2 * (not self.levels)
            )
            key.append((line, what if by is None else f"{look.short(by, 18)} = {name}"))
        color = look.BLUE if self.count == 1 else look.INK
        for part, name in (("mean", f"the {what}"), ("obs", new)):
            if part in self.bands:
                patch = Patch(color=color, alpha=self.bands[part], linewidth=0)
                key.append((patch, f"{look.percent(prob)} for {name}"))
        crowded = [(Line2D([], [], color=look.GREY), f"{what}, by {look.short(by, 28)}")]
        return (key or crowded) + [(line, "population") for line in self.references]
