"""A scikit-learn regressor and classifier, which need scikit-learn itself."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin._diagnostics.convergence import checked
from bayeslin._engines.fitted import Options, run
from bayeslin._fit import fitted_of
from bayeslin._warnings import warn

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "bayeslin.sklearn needs scikit-learn 1.6 or later: pip install -U scikit-learn"
    ) from error

__all__ = ["BayesianLinearRegression", "BayesianLogisticRegression"]

_FITTED_ATTRIBUTES = ("fit_", "coef_", "intercept_", "sigma_", "_waiting", "_roles", "_totals")


class BayesianLinearRegression(RegressorMixin, BaseEstimator):
    """`bayeslin.fit` for pipelines, grid searches and cross-validation.

    A ``sample_weight`` of 3 is three copies of the row, and a fraction is a part of one. If the
    weights average under 1 they are relative precisions instead, and every row counts once.

    Args:
        prior: For the coefficients. A dict takes column names, or ``x0``, ``x1``, ...
        intercept_prior: For the intercept.
        sigma: The noise sd, in the units of y: a known number, or a prior.
        fit_intercept: Whether the model has an intercept.
        method: ``"auto"``, ``"exact"``, ``"collapsed"``, ``"map"`` or ``"nuts"``.
        draws: NUTS draws per chain.
        chains: NUTS chains.
        random_state: Seeds NUTS and the collapsed method.

    Attributes:
        coef_: Posterior means of the slopes, (n_features,); modes for MAP.
        intercept_: Likewise, or 0.0 without an intercept.
        sigma_: The noise sd of a row of weight 1.
        fit_: The whole fit, with its `summary` and intervals.

    Examples:
        >>> model = BayesianLinearRegression(prior=bl.Flat(), sigma=1)
        >>> model = model.fit([[0], [1], [2], [3], [4]], [1, 3, 2, 5, 4])
        >>> [each.round(3) for each in model.predict([[2]], return_std=True)]
        [array([3.]), array([1.095])]
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        intercept_prior: Any = None,
        sigma: Any = None,
        fit_intercept: bool = True,
        method: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.intercept_prior = intercept_prior
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.method = method
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X`` (n, n_features) and ``y`` (n,), forgetting any earlier rows."""
        for name in _FITTED_ATTRIBUTES:
            self.__dict__.pop(name, None)
        X, y, weight = self._checked(X, y, sample_weight, first=True)
        try:
            return self._add(X, y, weight)
        except ValueError as error:
            if len(y) > 1:
                raise
            raise ValueError(f"Found 1 sample. {error}") from None

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one `fit` on all the rows so far.

        First rows that are too few to fit are held, with a warning, until more come.
        """
        waiting = getattr(self, "_waiting", None)
        fitted = self.__sklearn_is_fitted__()
        rows = self._checked(X, y, sample_weight, first=not (fitted or waiting))
        if fitted:
            return self._add(*rows)
        X, y, weight = map(np.concatenate, zip(waiting, rows, strict=True)) if waiting else rows
        try:
            self._add(X, y, weight)
        except ValueError as error:
            if len(y) > X.shape[1] + 2 and np.ptp(y):
                raise
            self._waiting = X, y, weight
            warn(f"The model is not fitted yet, and waits for more rows. {error}")
        else:
            self.__dict__.pop("_waiting", None)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean (n,), and with ``return_std`` the sd of a new observation.

        That observation has weight 1, or the training rows' average weight if that is less.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        mean = X @ self.coef_ + self.intercept_
        if not return_std:
            return mean
        weight = np.full(len(X), min(1.0, self._totals[0] / self._totals[1]))
        table = self.fit_.predict(_named(self, X), weights=weight)
        return mean, table["obs_sd"].to_numpy(copy=True)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def _checked(self, X: Any, y: Any, weight: Any, first: bool) -> tuple[np.ndarray, ...]:
        X, y = validate_data(self, X, y, reset=first, dtype=np.float64, y_numeric=True)
        if weight is None or np.isscalar(weight):
            weight = np.full(len(y), 1.0 if weight is None else weight)
        weight = check_array(weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if weight.shape != y.shape:
            raise ValueError(f"`sample_weight` must have shape {y.shape}, not {weight.shape}.")
        if (weight < 0).any() or (first and not weight.any()):
            raise ValueError("`sample_weight` must not be negative, nor zero for every row.")
        return X, y, weight

    def _add(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Self:
        if np.ndim(self.sigma) or isinstance(self.sigma, str):
            raise TypeError("`sigma` must be one number or a prior. Rows take `sample_weight`.")
        # A fit that once had weights or counts expects them with all later rows.
        roles: dict[str, Any] = dict.fromkeys(getattr(self, "_roles", ()), np.ones(len(y)))
        roles |= _as_roles(weight)
        totals = getattr(self, "_totals", 0) + np.array([weight.sum(), (weight > 0).sum()])
        if self.__sklearn_is_fitted__():
            old, options = fitted_of(self.fit_), _options(self)
            if options.pop("intercept") != old.dataset.design.intercept:
                raise ValueError("`fit_intercept` has changed since the first rows. Call `fit`.")
            dataset = old.dataset.update(_named(self, X), y, **roles)
            # Rounding each batch's weight to whole rows would add up to another number of them.
            factor = replace(dataset.factor, n=_row_count(*totals))
            # `set_params` may have been called since the last rows.
            chosen = Options().changed(**options)
            fit = bl.Fit(checked(run(replace(dataset, factor=factor), chosen)))
        else:
            fit = bl.fit(_named(self, X), y, **roles, likelihood="gaussian", **_options(self))
        coef = fit.coef.to_numpy(copy=True)
        self.fit_: Any = fit
        self.coef_, self.sigma_ = coef[-X.shape[1] :], fit.sigma
        self.intercept_ = float(coef[0]) if len(coef) > X.shape[1] else 0.0
        self._roles = tuple(roles)
        self._totals: Any = totals
        return self


class BayesianLogisticRegression(ClassifierMixin, BaseEstimator):
    """Logistic regression for two classes, whose probabilities average over the posterior.

    The arguments are those of `BayesianLinearRegression`, and ``link``: ``"logit"``, ``"probit"``
    or ``"cloglog"``. For more classes, wrap it in scikit-learn's ``OneVsRestClassifier``.

    Attributes:
        classes_: The two labels, of which the second is success.
        coef_: Posterior means of the slopes on the link scale, (1, n_features); modes for MAP.
        intercept_: Likewise, (1,).
        fit_: The whole fit, with its `summary` and intervals.

    Examples:
        >>> model = BayesianLogisticRegression().fit([[0], [1], [2], [3], [4], [5]], list("aababb"))
        >>> model.predict([[0], [5]]).tolist()
        ['a', 'b']
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        intercept_prior: Any = None,
        link: str = "logit",
        fit_intercept: bool = True,
        method: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.intercept_prior = intercept_prior
        self.link = link
        self.fit_intercept = fit_intercept
        self.method = method
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to ``X`` (n, n_features) and the labels ``y`` (n,)."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            raise ValueError(
                f"Only binary classification is supported, and `y` has {count} class(es)."
                + " Use sklearn.multiclass.OneVsRestClassifier." * (count > 2)
            )
        self.fit_ = bl.fit(_named(self, X), codes, likelihood="binomial", **_options(self))
        coef = self.fit_.coef.to_numpy(copy=True)
        self.coef_ = coef[None, -X.shape[1] :]
        self.intercept_ = coef[:1] if self.fit_intercept else np.zeros(1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior predictive probability of each class, (n, 2)."""
        check_is_fitted(self, "fit_")
        X = validate_data(self, X, reset=False, dtype=np.float64)
        success = self.fit_.predict(_named(self, X))["mean"].to_numpy()
        return np.column_stack([1 - success, success])

    def predict(self, X: Any) -> np.ndarray:
        """Return the more probable class, (n,)."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _named(estimator: BaseEstimator, X: np.ndarray) -> Any:
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or not {"Intercept", "sigma"}.isdisjoint(names):  # those name parameters
        return X
    return pd.DataFrame(X, columns=names, copy=False)


def _options(estimator: BaseEstimator) -> dict[str, Any]:
    options = estimator.get_params(deep=False)
    seed = options.pop("random_state")
    if not (seed is None or isinstance(seed, Integral)):
        seed = int(check_random_state(seed).randint(2**31 - 1))
    intercept = options.pop("fit_intercept")
    return options | {"intercept": intercept, "seed": seed}


def _row_count(weight: float, rows: float) -> int:
    # The inner rounding makes a sum that ends in a half the same in any order.
    return max(round(round(weight, 6)), int(rows))


def _as_roles(weight: np.ndarray) -> dict[str, np.ndarray]:
    """Split sample weights into whole counts and precisions whose product they are."""
    if (weight == 1).all():
        return {}
    if (weight == np.round(weight)).all():
        return {"counts": weight}
    # The likelihood sees only the sum of the counts, so one row can carry all the extra ones.
    counts, rows = np.ones(len(weight)), int(np.count_nonzero(weight))
    counts[weight.argmax()] += _row_count(weight.sum(), rows) - rows
    return {"counts": counts, "weights": weight / counts}
