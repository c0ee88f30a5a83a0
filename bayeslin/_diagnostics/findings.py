"""What the checks of all likelihoods share: their findings, and bins along the predictors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslin._diagnostics.suggestions import Suggestions, quoted
from bayeslin._engines.fitted import Fitted
from bayeslin._terms.formula import columns_in
from bayeslin._terms.rows import quantiles
from bayeslin._terms.smooths import Curve

MEAN = "the mean"
_BINS, _MIN_BIN_ROWS = 5, 6  # fifths show a U or an S; the rank test needs over 5 rows in each
ALPHA = 1e-3  # for each test, so that all together reject under 2% of correct models


class Finding(NamedTuple):
    text: str
    refit: str = ""  # the suggestion, if there is a call that allows for the fault
    ok: bool = False


class Binned(NamedTuple):
    """The rows' values in a predictor or the mean, and the fifths that those fall in."""

    values: np.ndarray
    bins: np.ndarray


def binned_by(along: dict[str, np.ndarray], counts: np.ndarray) -> Iterator[tuple[str, Binned]]:
    count = min(_BINS, int(counts.sum()) // _MIN_BIN_ROWS)
    for name, values in along.items() if count > 1 else ():
        if name == MEAN and (spread := np.ptp(values)):  # rounding must not separate equal means
            values = np.round((values - values.min()) / spread, 9)
        edges = quantiles(values, counts, np.arange(1, count) / count)
        # Rows on an edge get a bin of their own only if there are many, as in a 0/1 column.
        tied = [edge for edge in edges if counts[values == edge].sum() >= _MIN_BIN_ROWS]
        codes = np.searchsorted(edges, values) + np.searchsorted(tied, values, side="right")
        bins = np.unique(codes, return_inverse=True)[1]
        if bins.any():
            yield name, Binned(values, bins)


def in_mean(fitted: Fitted, along: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Leave out the columns that only a noise formula reads."""
    if (parsed := getattr(fitted.dataset.design, "parsed", None)) is None:
        return along
    return {name: x for name, x in along.items() if name[1:-1] in columns_in(parsed.mean_atoms)}


def _smooth_of(fitted: Fitted, name: str) -> tuple[str, list[str]]:
    """Return a smooth of a column, and the terms in it alone that the smooth replaces."""
    design, label = fitted.dataset.design, quoted(name)
    if (parsed := getattr(design, "parsed", None)) is None:
        return f"s({label})", []
    for call in parsed.smooths:
        if isinstance(call.what, Curve) and call.by is None and columns_in([call]) == (name,):
            return f"s({label}, k={3 * call.what.k})", [call.text]
    own = [term[0].text for term in parsed.fixed if len(term) == 1 and columns_in(term) == (name,)]
    if len(own) == 1 and own[0].startswith(("log(", "sqrt(")):
        return f"s({own[0]})", own
    return f"s({label})", [label if text == name else text for text in own]


def bin_means(values: np.ndarray, counts: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins, counts * values) / np.bincount(bins, counts)


def with_smooths(fitted: Fitted, suggest: Suggestions, names: list[str]) -> str:
    """Return the suggestion to smooth these predictors, whose names are in backticks."""
    changes = [_smooth_of(fitted, name[1:-1]) for name in names]
    old = [term for _, terms in changes for term in terms]
    return suggest.refit([new for new, _ in changes], instead_of=old)


def as_table(findings: dict[str, Finding]) -> pd.DataFrame:
    table = {name: (f.ok, f"{f.text} {f.refit}".strip()) for name, f in findings.items()}
    return pd.DataFrame.from_dict(table, "index", columns=["ok", "finding"]).rename_axis("check")
