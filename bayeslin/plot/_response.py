"""How each kind of response is labelled and drawn: continuous, counts, proportions or ratings."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin._fit import fitted_of
from bayeslin._likelihoods.base import Likelihood
from bayeslin._terms import Design
from bayeslin._terms.categories import Category
from bayeslin._terms.response import ResponseForm
from bayeslin.plot import _theme as theme
from bayeslin.plot._results import dataset_of, is_fit
from bayeslin.plot._rows import SEED, PlottedRows

_BINS, _PER_BIN = 10, 10  # deciles, as in Hosmer and Lemeshow's test, if each has this many rows


@dataclass(frozen=True, eq=False)
class Dots:
    """The points of a scatter plot. All arrays are (n,)."""

    x: np.ndarray  # a number, or the index of a level
    y: np.ndarray
    curve: np.ndarray  # the one that each belongs to
    opacity: np.ndarray
    censored: np.ndarray | None = None  # -1 or 1 where the value is at or beyond y on that side
    trials: np.ndarray | None = None  # if y is a binned proportion


@dataclass(frozen=True, eq=False)
class Response:
    """A continuous response, which may be censored."""

    design: Design
    likelihood: Likelihood | None  # None for a smoother

    discrete: ClassVar[bool] = False
    has_prediction_band: ClassVar[bool] = True

    @property
    def additive(self) -> bool:
        return self.likelihood is None or self.likelihood.additive

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return self.design.outcome.auxiliary if self.design.outcome else ()

    @property
    def support(self) -> tuple[float, float]:
        """The range of y: with trials, it has no upper limit."""
        if self.likelihood is None or self.additive:
            return -np.inf, np.inf
        low, high = self.likelihood.support
        return low, np.inf if self.discrete else high

    @property
    def name(self) -> str:
        """The left side, or the first argument of `Surv`, `censored`, `cbind` or `C`."""
        node: Any = getattr(getattr(self.design, "parsed", None), "response", None)
        if isinstance(getattr(node, "what", None), ResponseForm | Category):
            return node.inputs[0].text
        return self.design.response

    @property
    def subject(self) -> str:
        """What the link is taken of."""
        return self.name

    @property
    def axis(self) -> str:
        """The label of an axis that has the mean response and the data."""
        return self.name

    @property
    def mean(self) -> str:
        return f"mean {self.name}"

    @property
    def linear_predictor(self) -> str:
        link = "identity" if self.likelihood is None else self.likelihood.link.name
        if link == "identity":
            return self.name
        return f"the {'log odds' if link == 'logit' else link} of {self.subject}"

    @property
    def categories(self) -> dict[float, str]:
        """The label that each value of y stands for, if it has labels."""
        outcome = self.design.outcome
        return dict(zip(outcome.scores, outcome.levels, strict=True)) if outcome else {}

    @property
    def remark(self) -> str:
        """What a reader must know of the dots."""
        return "triangles are censored" * ("censored" in self.auxiliary)

    def dots(self, rows: PlottedRows, x: np.ndarray, curve: np.ndarray, opacity: Any) -> Dots:
        return Dots(x, rows.y, curve, opacity, rows.auxiliary.get("censored"))

    def ticks(self, ax: Axes) -> None:
        """Name the categories up the side, if there are any."""

    def require(self, kind: type, plot: str, wanted: str, instead: str) -> None:
        if not isinstance(self, kind):
            title = "Gaussian" if self.likelihood is None else self.likelihood.title
            raise ValueError(f"`plot.{plot}` is for {wanted}, and this fit is {title}. {instead}")


class Count(Response):
    discrete = True


class Proportion(Count):
    """Successes among trials. A band from 0 to 1 for a new trial would say nothing."""

    has_prediction_band = False

    @property
    def subject(self) -> str:
        success = self.categories.get(1.0)
        return self.name if success in (None, "True", "1") else f"{self.name} = {success}"

    @property
    def axis(self) -> str:
        return f"probability of {self.subject}"

    @property
    def mean(self) -> str:
        return self.axis

    @property
    def remark(self) -> str:
        return "dots are binned proportions, larger for more trials"

    def dots(self, rows: PlottedRows, x: np.ndarray, curve: np.ndarray, opacity: Any) -> Dots:
        trials = rows.counts * rows.auxiliary.get("trials", 1)
        bins = len(x) if x.dtype.kind == "i" else None  # levels are never merged
        table = pd.DataFrame({"x": x, "y": rows.counts * rows.y, "trials": trials})
        parts = [
            binned(part, bins).assign(curve=k, opacity=alpha)
            for (k, alpha), part in table.groupby([curve, opacity])
        ]
        found = {name: column.to_numpy() for name, column in pd.concat(parts).items()}
        return Dots(**found)  # type: ignore[misc]


class Rating(Count):
    """Ordered categories, at their scores."""

    has_prediction_band = False

    @property
    def mean(self) -> str:
        return f"mean score of {self.name}"

    @property
    def linear_predictor(self) -> str:
        return f"the latent scale of {self.name}"

    @property
    def remark(self) -> str:
        return "the mean is of the categories' scores, and the dots are jittered"

    def dots(self, rows: PlottedRows, x: np.ndarray, curve: np.ndarray, opacity: Any) -> Dots:
        step = np.diff(list(self.categories)).min()
        jitter = np.random.default_rng(SEED + 1).uniform(-0.15, 0.15, len(x)) * step
        return replace(super().dots(rows, x, curve, opacity), y=rows.y + jitter)

    def ticks(self, ax: Axes) -> None:
        names = [theme.short(name, 24) for name in self.categories.values()]
        ax.set_yticks(list(self.categories), names, parse_math=False)


def response_of(fit: Any) -> Response:
    design = dataset_of(fit, smoothers=True).design
    if not is_fit(fit):
        return Response(design, None)
    likelihood, kind = fitted_of(fit).problem.noise, Response
    if hasattr(likelihood, "probabilities"):
        kind = Rating
    elif likelihood.discrete:
        kind = Proportion if "trials" in likelihood.auxiliary else Count
    return kind(design, likelihood)


def bin_count(table: pd.DataFrame, bins: int | None) -> int:
    return bins or int(np.clip(table["trials"].sum() // _PER_BIN, 2, _BINS))


def binned(table: pd.DataFrame, bins: int | None = None) -> pd.DataFrame:
    """Take rows of ``x``, successes ``y`` and ``trials`` to proportions, in bins of like size.

    Rows with the same x stay together, and few values get a bin each.
    """
    table = table[table["trials"] > 0].groupby("x", as_index=False).sum()
    trials = table["trials"].to_numpy()
    count = bin_count(table, bins)
    which = np.arange(len(table))
    if len(table) > count:
        which = ((trials.cumsum() - trials / 2) / trials.sum() * count).astype(int)
    sums = table.assign(x=table["x"] * trials).groupby(which).sum()
    return sums.assign(x=sums["x"] / sums["trials"], y=sums["y"] / sums["trials"])
