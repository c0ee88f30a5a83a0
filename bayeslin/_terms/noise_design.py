"""The design of a noise formula: from rows to the log sd's columns, times and series."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms.bases import State
from bayeslin._terms.categories import codes_among
from bayeslin._terms.evaluate import Evaluator
from bayeslin._terms.expressions import Call
from bayeslin._terms.layout import Layout
from bayeslin._terms.noise import Noise, NoiseRows
from bayeslin._terms.series import TimeIndex, Times
from bayeslin._terms.values import Labels, Variable


class NoiseDesign:
    def __init__(
        self, noise: Noise, variables: Mapping[str, Variable], state: Mapping[str, State]
    ) -> None:
        self.text, self.written, self._series = noise.text, noise.written, noise.series
        self._layout = layout = Layout(noise.scale, variables, state)
        self.names, self.terms, self.orders = tuple(layout.names), layout.terms, layout.orders()
        self.clock = None
        if (series := noise.series) is not None:
            time, *by = (each.text for each in series.inputs)  # type: ignore[union-attr]
            name, levels = (by[0].removeprefix("|"), state[by[0]]["levels"]) if by else (None, [""])
            self.clock = TimeIndex(
                series.what, time, name, levels, state[series.text], variables.get(time)
            )

    def encode(self, values: Evaluator, population: Collection[str]) -> NoiseRows:
        """Rows that stand for the ``population`` of the series' labels are of one new series."""
        rows = NoiseRows.blank(len(values.frame), len(self.names))
        self._layout.fill(rows.z, values)
        if self.clock is not None and self._series is not None:
            time, *by = self._series.inputs
            rows.steps[:], rows.series[:] = self.clock.steps(values.number(time)), 0
            if self.clock.by in population:
                rows.series[:], by = -1, []
            for labels in map(values.labels, by):
                rows.series[:], rows.labels[:] = (
                    codes_among(self.clock.levels, labels),
                    _numbered(labels),
                )
        return rows


def times_of(series: Call, values: Evaluator) -> Times:
    time, *by = series.inputs
    labels: Any = _numbered(values.labels(by[0])) if by else np.zeros(len(values.frame), np.uint64)
    return Times(labels, values.number(time))


def _numbered(labels: Labels) -> np.ndarray:
    """Return a number for each label that is the same in every chunk."""
    return pd.util.hash_array(np.array(labels.names, object))[labels.codes]
