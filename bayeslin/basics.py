"""The probability behind regression, small enough to check by hand."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslin._priors import Flat, Normal
from bayeslin._scalars import check_count, check_number

__all__ = ["JointTable", "bayes_rule", "coin", "gaussian_mle", "normal_mean"]

_Quantity = str | Callable[[Any, Any], float]


class _Gaussian(NamedTuple):
    mean: float
    variance: float


def gaussian_mle(x: ArrayLike) -> _Gaussian:
    """Return the maximum-likelihood ``(mean, variance)`` of a Gaussian sample of shape (n,).

    The variance divides by n, so on average it is (n − 1) / n of the true one.

    >>> mean, variance = gaussian_mle([1, 3, 2, 5, 4])
    >>> mean, variance
    (3.0, 2.0)
    """
    values = _sample(x)
    if not values.size:
        raise ValueError("`x` is empty. Give at least one observation.")
    return _Gaussian(float(values.mean()), float(values.var()))


def normal_mean(x: ArrayLike, sigma: float, prior: Normal | Flat) -> Any:
    """Return the posterior of a Gaussian's mean, as a frozen ``scipy.stats.norm``.

    ``x`` holds the observations, shape (n,), and ``sigma`` is their known sd. ``prior`` is
    ``Normal(loc, scale)`` or ``Flat()``. With no observations the result is the prior.

    >>> posterior = normal_mean([1.0, 2.0, 3.0], sigma=1, prior=Normal(0, 1))
    >>> float(posterior.mean()), float(posterior.std())
    (1.5, 0.5)
    """
    from scipy import stats

    values, sigma = _sample(x), check_number("sigma", sigma)
    # The prior counts as this many observations at `loc`.
    if isinstance(prior, Flat):
        loc, prior_n = 0.0, 0.0
    elif isinstance(prior, Normal):
        loc = _one_number("loc", prior.loc)
        prior_n = (sigma / _one_number("scale", prior.scale)) ** 2
    else:
        raise TypeError(f"`prior` must be bl.Normal(loc, scale) or bl.Flat(); found {prior!r}.")
    total = prior_n + values.size
    if total == 0:
        raise ValueError("`x` is empty and the prior is flat. Give data or a Normal prior.")
    return stats.norm((prior_n * loc + values.sum()) / total, sigma / np.sqrt(total))


def coin(heads: int, tosses: int, a: float = 1, b: float = 1) -> Any:
    """Return the posterior of the chance of heads, as a frozen ``scipy.stats.beta``.

    The prior is Beta(``a``, ``b``), uniform by default.

    >>> float(coin(heads=3, tosses=3).mean())
    0.8
    """
    from scipy import stats

    heads, tosses = check_count("heads", heads, least=0), check_count("tosses", tosses, least=0)
    if heads > tosses:
        raise ValueError(f"`heads` ({heads}) exceeds `tosses` ({tosses}). Give heads first.")
    return stats.beta(check_number("a", a) + heads, check_number("b", b) + tosses - heads)


def bayes_rule(prior: Mapping | pd.Series, likelihood: Mapping | pd.Series) -> pd.Series:
    """Return p(hypothesis | data) from p(hypothesis) and p(data | hypothesis).

    Both map hypotheses to numbers, and are matched by label. Neither needs to sum to 1.

    >>> bayes_rule({"ill": 0.01, "well": 0.99}, {"ill": 0.9, "well": 0.05}).round(3).to_dict()
    {'ill': 0.154, 'well': 0.846}
    """
    before, likelihoods = pd.Series(prior), pd.Series(likelihood)
    _check_same_labels(before.index, likelihoods.index, "`likelihood`")
    product = _normalised("`prior`", before) * _normalised(
        "`likelihood`", likelihoods.loc[before.index]
    )
    if not product.any():
        raise ValueError("The data are impossible under every hypothesis that the prior allows.")
    return pd.Series(product / product.sum(), index=before.index, name="probability")


class JointTable:
    """The joint distribution of two discrete variables.

    ``table`` holds probabilities or counts, and is scaled to sum to 1. Its row and column labels
    are the variables' values, as in ``pandas.crosstab``. ``names`` names the row variable and
    the column variable; left out, they are the axes' names, or else ``"x"`` and ``"y"``.

    >>> counts = pd.DataFrame({"apple": [2, 9], "orange": [6, 3]}, index=["red", "blue"])
    >>> joint = JointTable(counts, names=("box", "fruit"))
    >>> joint.conditional("box", given="orange").round(3).to_dict()
    {'red': 0.667, 'blue': 0.333}
    """

    def __init__(self, table: Any, names: tuple[str, str] | None = None):
        frame = pd.DataFrame(table)
        names = names or (str(frame.index.name or "x"), str(frame.columns.name or "y"))
        if len(names) != 2 or names[0] == names[1]:
            raise ValueError(f"`names` must be two different names; found {names!r}.")
        if not (frame.index.is_unique and frame.columns.is_unique):
            raise ValueError("`table` repeats a row or column label. Add the repeats together.")
        self._table = pd.DataFrame(
            _normalised("`table`", frame),
            frame.index.rename(names[0]),
            frame.columns.rename(names[1]),
        )

    @classmethod
    def from_conditional(
        cls,
        prior: Mapping | pd.Series,
        conditional: Mapping[Any, Mapping],
        names: tuple[str, str] | None = None,
    ) -> "JointTable":
        """Build p(x, y) = p(x)·p(y | x) from ``prior[x]`` and ``conditional[x][y]``.

        Each ``conditional[x]`` must sum to 1; a value that it leaves out has probability 0.
        """
        before = pd.Series(prior)
        _check_same_labels(before.index, pd.Index(list(conditional)), "`conditional`")
        values = list(dict.fromkeys(y for x in before.index for y in conditional[x]))
        rows = [[conditional[x].get(y, 0.0) for y in values] for x in before.index]
        for x, row in zip(before.index, rows, strict=True):
            if not np.isclose(sum(row), 1, rtol=0, atol=1e-6):
                raise ValueError(f"`conditional[{x!r}]` must sum to 1; found {sum(row):g}.")
        joint = _normalised("`prior`", before)[:, None] * np.array(rows)
        return cls(pd.DataFrame(joint, before.index, values), names)

    @property
    def probabilities(self) -> pd.DataFrame:
        """The table of p(x, y)."""
        return self._table.copy()

    def marginal(self, name: str) -> pd.Series:
        """Return the distribution of the variable ``name``."""
        return self._by(name).sum(axis=1).rename("probability")

    def conditional(self, name: str, given: Hashable) -> pd.Series:
        """Return the distribution of ``name`` when the other variable equals ``given``."""
        table = self._by(name)
        other = table.columns.name
        if given not in table.columns:
            raise ValueError(f"`{other}` has no value {given!r}; it has {list(table.columns)}.")
        if not table[given].any():
            raise ValueError(f"`{other}` = {given!r} has probability 0, so it cannot be given.")
        return (table[given] / table[given].sum()).rename("probability")

    def expectation(self, of: _Quantity, given: Hashable | None = None) -> float:
        """Return the mean of a variable, or of a function ``of(row value, column value)``.

        With a variable's name, ``given`` fixes the value of the other variable.
        """
        values, probabilities = self._outcomes(of, given)
        return float(probabilities @ values)

    def variance(self, of: _Quantity, given: Hashable | None = None) -> float:
        """Return the variance; the arguments are those of ``expectation``."""
        values, probabilities = self._outcomes(of, given)
        return float(probabilities @ (values - probabilities @ values) ** 2)

    def __repr__(self) -> str:
        return f"JointTable\n{self._table}"

    def _by(self, name: str) -> pd.DataFrame:
        """Return the table with the variable ``name`` down the rows."""
        names = [self._table.index.name, self._table.columns.name]
        if name not in names:
            raise ValueError(f"There is no variable {name!r}; the table has {names}.")
        return self._table if name == names[0] else self._table.T

    def _outcomes(self, of: _Quantity, given: Hashable | None) -> tuple[np.ndarray, np.ndarray]:
        if callable(of):
            if given is not None:
                raise ValueError("`given` goes with a variable's name, not with a function.")
            cells: Any = self._table.stack()
            cells = cells[cells > 0]
            return np.array([of(x, y) for x, y in cells.index], float), cells.to_numpy()
        probabilities = self.marginal(of) if given is None else self.conditional(of, given)
        if not pd.api.types.is_numeric_dtype(probabilities.index.infer_objects()):
            raise TypeError(
                f"`{of}` has values that are not numbers: {list(probabilities.index)}. "
                "Pass a function of both variables that returns a number."
            )
        return probabilities.index.to_numpy(float), probabilities.to_numpy()


def _numbers(what: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must hold only numbers: {error}.") from None


def _sample(x: ArrayLike) -> np.ndarray:
    values = np.atleast_1d(_numbers("`x`", x))
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"`x` must have shape (n,); found {values.shape}. Pass one column.")
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise ValueError(
            f"`x` is NaN or infinite in {bad.size} of {values.size} rows, first at row {bad[0]}. "
            "Drop those rows."
        )
    return values.ravel()


def _one_number(name: str, value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise ValueError(f"The prior's `{name}` must be one number here; found {value!r}.")
    return float(array.item())


def _normalised(what: str, table: pd.Series | pd.DataFrame) -> np.ndarray:
    values = _numbers(what, table)
    if (bad := values[~np.isfinite(values) | (values < 0)]).size:
        raise ValueError(f"{what} must hold finite numbers, 0 or more; found {bad[0]}.")
    if not values.any():
        raise ValueError(f"{what} must hold at least one number above 0.")
    return values / values.sum()


def _check_same_labels(prior: pd.Index, other: pd.Index, what: str) -> None:
    if set(prior) != set(other) or not (prior.is_unique and other.is_unique):
        raise ValueError(
            f"`prior` and {what} must have the same labels, once each; "
            f"found {list(prior)} and {list(other)}."
        )
