"""``Fit``: the public face of a fitted model."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeslin._answers import (
    back_transform,
    contrasts,
    edf,
    generalised,
    inverse_prediction,
    marginal_effects,
    predictions,
    r2_icc,
)
from bayeslin._answers.queries import new_rows, reader, scored_rows, split_sigma, training_rows
from bayeslin._diagnostics import checks, loo, loo_by_group, parameter_tables
from bayeslin._diagnostics.convergence import checked, within_bounds
from bayeslin._engines import check_seed, log_evidence
from bayeslin._engines.fitted import Fitted, run
from bayeslin._fit import display
from bayeslin._fit.draws import draws_table
from bayeslin._fit.prior_only import check_stated, rows_with_response
from bayeslin._fit.prior_summary import prior_summary
from bayeslin._scalars import check_count, check_prob
from bayeslin._warnings import imported

if TYPE_CHECKING:
    from bayeslin._fit.numpyro_model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model, made by `fit` or `load`. It is immutable.

    Methods take rows as the fit did: a table, or ``X`` (and ``y``). Their ``weights``, ``counts``
    and ``sigma`` are column names or arrays for those rows, and default to the fit's columns.

    With ``groups="population"`` rows need no labels: the mean is averaged over new groups, and an
    observation is of a member of one. ``"typical"`` sets the random effects to 0 instead. A list
    of groupings keeps the random effects of just those, and averages over the others.

    >>> table = {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]}
    >>> fit = bl.fit("y ~ x", table, prior=bl.Flat(), sigma=bl.Jeffreys())
    >>> fit.predict({"x": [5]})[["mean", "obs_lower", "obs_upper"]].round(2)
       mean  obs_lower  obs_upper
    0   5.4       0.35      10.45
    >>> float(fit.contrast({"x": [1]}, {"x": [0]})["prob_greater"].round(3))
    0.948
    """

    _fitted: Fitted

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fitted", within_bounds(self._fitted))

    @property
    def formula(self) -> str | None:
        """The formula as given, or None for a fit of X and y."""
        return self._fitted.dataset.design.formula

    @property
    def n(self) -> int:
        """How many rows were used, each as often as its count."""
        return int(self._fitted.dataset.factor.n)

    @property
    def method(self) -> str:
        """What ran: exact, collapsed, map or nuts; or else ``"prior"``, or a user's ``"draws"``."""
        return self._fitted.method

    @property
    def coef(self) -> pd.Series:
        """The p posterior means (modes, for MAP): fixed effects, smooths, then random effects."""
        return parameter_tables.coef(self._fitted)

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance, (p, p). For MAP, the inverse Hessian at fixed sds."""
        return parameter_tables.cov(self._fitted)

    @property
    def sigma(self) -> float | None:
        """The noise sd at weight 1; 1 if it is known for each row, and None if there is a link."""
        if not (fitted := self._fitted).is_linear:
            return None
        return float(fitted.problem.hypers.value("sigma", parameter_tables.hyper(fitted).mean))

    @property
    def scales(self) -> pd.Series:
        """The variance components, as sds: of each smooth, random effect or hierarchical prior."""
        return parameter_tables.of_kind(self._fitted, "scale").rename("scales")

    @property
    def edf(self) -> pd.Series:
        """Each smooth's effective degrees of freedom: a posterior mean, 1 for a straight line."""
        return edf.edf(self._fitted.require_posterior("edf"))

    @property
    def correlations(self) -> pd.Series:
        """The correlation of each pair of correlated random effects, as ``cor(1,x|g)``."""
        return parameter_tables.of_kind(self._fitted, "correlation").rename("correlations")

    @property
    def noise(self) -> pd.Series:
        """The noise formula's parameters, as ``log_sigma[g[T.b]]`` and ``ar[1]``."""
        return parameter_tables.of_kind(self._fitted, "noise").rename("noise")

    @property
    def priors(self) -> dict[str, Any]:
        """Each parameter's prior, with a joint one under its term. ``prior=`` takes this dict."""
        return parameter_tables.priors(self._fitted)

    def prior_summary(self) -> pd.DataFrame:
        """Return each ``prior``, whether it is a ``default``, and what it is ``placed_on``."""
        return prior_summary(self._fitted)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, log p(y), for Bayes factors. It needs proper priors."""
        fitted = self._fitted.require_own_posterior("log_evidence")
        return log_evidence(fitted.problem, fitted.posterior)

    @property
    def diagnostics(self) -> pd.Series:
        """What the method measured of its own accuracy; empty for a closed form or MAP.

        NUTS gives the worst ``r_hat``, ``ess_bulk`` and ``ess_tail``, and its ``divergences``. The
        collapsed method gives its importance sample's ``pareto_k``, its least ``ess`` for any
        hyperparameter, and the ``error``: the largest standard error of a posterior mean, in
        posterior sds. It and the exact method's quadrature also give their number of ``nodes``.
        """
        return parameter_tables.diagnostics(self._fitted)

    def summary(
        self, prob: float = 0.95, *, group_effects: bool = True, exponentiate: bool = False
    ) -> pd.DataFrame:
        """Return ``mean, sd, lower, upper`` for the coefficients, sigma, sds and correlations.

        The credible interval has equal tails. NUTS and the collapsed method add ``mcse_mean,
        mcse_sd``, and NUTS ``ess_bulk, ess_tail, r_hat``. An undefined moment is inf or NaN.
        ``group_effects=False`` leaves out the random effects and the smooths' basis coefficients.
        ``exponentiate=True`` gives the coefficients as odds, rate or time ratios.
        """
        table = parameter_tables.summary if group_effects else parameter_tables.population_level
        found = table(self._fitted, check_prob(prob))
        return parameter_tables.exponentiated(self._fitted, found) if exponentiate else found

    def draws(self, n: int = 4000, seed: int | None = None) -> pd.DataFrame:
        """Return ``n`` joint draws, with a column for each row of `summary`.

        They are independent, except that NUTS's are its chains' in random order. MAP's come from
        the curvature, with sigma and the sds at their estimates.

        >>> fit = bl.fit("y ~ x", bl.datasets.sine())
        >>> fit.draws(100, seed=0).columns.tolist()
        ['Intercept', 'x', 'sigma']
        """
        rng = np.random.default_rng(check_seed(seed))
        return draws_table(self._fitted, check_count("n", n), rng)

    def design_matrix(self, data: Any, *, groups: Any = None) -> pd.DataFrame:
        """Return a column for each coefficient: times `coef`, it is the linear predictor.

        Any offset is left out. A new level's random effects count as 0, and a row with a missing
        value is NaN.
        """
        return predictions.design_matrix(self._fitted, new_rows(self._fitted, data, groups, False))

    def predict(
        self,
        new: Any,
        prob: float = 0.95,
        *,
        groups: Any = None,
        scale: str = "response",
        weights: Any = None,
        sigma: Any = None,
    ) -> pd.DataFrame:
        """Return a row for each of ``new``, on the scale of the formula's left side.

        ``mean, mean_sd, mean_lower, mean_upper`` describe the mean response, and ``obs_sd,
        obs_lower, obs_upper`` the posterior predictive of a new observation. A row with a missing
        value is NaN. For MAP, ``mean_*`` comes from the curvature at the mode, and ``obs_*`` is the
        plug-in predictive, without the coefficients' uncertainty. Autoregressive noise adds
        ``obs_mean``: the mean response plus the forecast of the noise.

        A binomial ``mean`` is a probability, and ``obs_*`` counts successes in the row's trials,
        or in one. Censoring is left out. ``scale="link"`` gives ``mean*`` of the linear predictor.
        """
        prob = check_prob(prob)
        if not isinstance(scale, str) or scale not in ("response", "link"):
            raise ValueError(f'`scale` must be "response" or "link"; found {scale!r}.')
        if scale == "link":
            blocks = new_rows(self._fitted, new, groups, False)
            return predictions.linear_predictor(self._fitted, blocks, prob)
        blocks = new_rows(self._fitted, new, groups, weights=weights, sigma=sigma)
        return predictions.predict(self._fitted, blocks, prob)

    def predict_response(
        self,
        new: Any,
        prob: float = 0.95,
        *,
        groups: Any = None,
        weights: Any = None,
        sigma: Any = None,
    ) -> pd.DataFrame:
        """Return `predict` on y's own scale, for a left side such as ``log(y)`` or ``sqrt(y)``.

        The curve there is y's median, not its mean, so the columns are ``median, median_lower,
        median_upper, obs_lower, obs_upper``. A Weibull, lognormal or gamma fit gives its median
        too, such as the median survival time.
        """
        if not self._fitted.is_linear:
            blocks = new_rows(self._fitted, new, groups, weights=weights, sigma=sigma)
            table, index = generalised.predict(self._fitted, blocks, check_prob(prob), median=True)
            predicted = pd.DataFrame(table.T, index, predictions.COLUMNS)
        else:
            predicted = self.predict(new, prob, groups=groups, weights=weights, sigma=sigma)
        return back_transform.on_own_scale(self._fitted.dataset.design, predicted)

    def probabilities(self, new: Any, *, groups: Any = None) -> pd.DataFrame:
        """Return each row's predictive probability of each category of an ordinal response."""
        return generalised.probabilities(self._fitted, new_rows(self._fitted, new, groups, False))

    def survival(
        self, new: Any, times: Any, prob: float = 0.95, *, groups: Any = None
    ) -> pd.DataFrame:
        """Return ``mean, sd, lower, upper`` of P(y > t), indexed by ``row`` and ``time``."""
        blocks = new_rows(self._fitted, new, groups, False)
        return generalised.survival(self._fitted, blocks, times, check_prob(prob))

    def sample_predictive(
        self,
        new: Any,
        draws: int = 1000,
        seed: int | None = None,
        noise: bool = True,
        prior: bool = False,
        *,
        groups: Any = None,
        weights: Any = None,
        sigma: Any = None,
    ) -> np.ndarray:
        """Return joint posterior predictive draws, (draws, rows); without noise, of the mean.

        With ``prior=True`` they are prior predictive, and the prior must be proper. For the
        population, each draw of observations puts all the rows in one new group. MAP's are plug-in.
        """
        draws, rng = check_count("draws", draws), np.random.default_rng(check_seed(seed))
        blocks = new_rows(self._fitted, new, groups, noise, weights=weights, sigma=sigma)
        return predictions.sample_predictive(self._fitted, blocks, rng, draws, noise, prior)

    def contrast(
        self,
        rows_a: Any,
        rows_b: Any,
        threshold: float = 0,
        prob: float = 0.95,
        *,
        groups: Any = None,
        counts: Any = None,
        counts_b: Any = None,
    ) -> pd.Series:
        """Return the mean response over ``rows_a`` minus that over ``rows_b``.

        The Series has ``mean, sd, lower, upper`` and ``prob_greater``, the probability that the
        difference exceeds ``threshold``. Rows weigh by their ``counts``, a column name or an array:
        by default the fit's column, if they have it. ``counts_b`` gives ``rows_b`` their own.

        Without ``groups`` it is about the population. A grouping's effects are kept only if either
        set of rows is all of one level, or if the sets differ in nothing but their labels.
        """
        threshold = contrasts.check_threshold(threshold)
        both = counts, counts if counts_b is None else counts_b
        return contrasts.contrast(
            self._fitted, (rows_a, rows_b), both, threshold, check_prob(prob), groups
        )

    def means(
        self,
        variable: str,
        data: Any,
        by: Any = None,
        at: Any = None,
        equal: bool = False,
        *,
        prob: float = 0.95,
        groups: Any = None,
        counts: Any = None,
    ) -> pd.DataFrame:
        """Return marginal means: the mean response with ``variable`` set in every row of ``data``.

        The columns are ``mean, sd, lower, upper``. A warning names any mean that rests on the
        prior because a cell is empty.

        Args:
            variable: A predictor's column.
            data: The rows to average over, which need no response.
            by: A column, or a list: each of its levels is averaged over its own rows.
            at: The variable's values, by default its levels. A dict sets other predictors too.
            equal: Weigh the other categories' levels equally, as emmeans does, and not as the rows
                have them. A category in ``by`` is then set in all the rows.
            prob: Of the credible intervals.
            groups: Groupings whose random effects to keep. By default none, unless ``by`` names
                their labels: each level then has its own answer.
            counts: Of the rows; by default the fit's column, if they have it.

        >>> data = {"arm": list("aabbb"), "y": [1, 3, 4, 5, 9]}
        >>> fit = bl.fit("y ~ arm", data, prior=bl.Flat(), sigma=bl.Jeffreys())
        >>> fit.means("arm", data)["mean"].round(6).to_dict()
        {'a': 2.0, 'b': 6.0}
        """
        asked = marginal_effects.Question(variable, data, by, at, equal, groups, counts)
        return marginal_effects.means(self._fitted, asked, check_prob(prob))[0]

    def differences(
        self,
        variable: str,
        data: Any,
        by: Any = None,
        at: Any = None,
        equal: bool = False,
        *,
        against: Any = None,
        kind: str = "difference",
        threshold: float = 0,
        prob: float = 0.95,
        groups: Any = None,
        counts: Any = None,
    ) -> pd.DataFrame:
        """Return each pair of `means`, the later less the earlier, labelled ``"b - a"``.

        ``against`` names a control: there is then only each other value less that one.
        ``kind="ratio"`` or ``"odds_ratio"`` divides the means or their odds, labelled ``"b / a"``.
        ``prob_greater`` is the chance of exceeding ``threshold``; for a ratio, 0 stands for 1.
        """
        asked = marginal_effects.Question(variable, data, by, at, equal, groups, counts)
        return marginal_effects.differences(
            self._fitted, asked, threshold, check_prob(prob), against, kind
        )

    def slopes(
        self,
        variable: str,
        data: Any,
        by: Any = None,
        at: Any = None,
        equal: bool = False,
        *,
        prob: float = 0.95,
        groups: Any = None,
        counts: Any = None,
    ) -> pd.DataFrame:
        """Return the average marginal effect: the derivative in ``variable``, per unit or per day.

        It is taken at each row's own value or, with ``at``, at each of those. The rest is as in
        `means`.
        """
        asked = marginal_effects.Question(variable, data, by, at, equal, groups, counts)
        return marginal_effects.slopes(self._fitted, asked, check_prob(prob))

    def r2(
        self,
        data: Any,
        y: Any = None,
        *,
        prob: float = 0.95,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> pd.DataFrame:
        """Return R², the proportion of the variance that the model explains in rows like these.

        ``marginal`` counts the fixed effects and smooths, and ``conditional`` the random effects
        too. Both assume that the model is right: to test it on held-out rows, use `score`.
        """
        dataset = reader(self._fitted, "population")
        data, y, _ = rows_with_response(self._fitted, data, y)
        rows = dataset.rows(data, y, weights=weights, counts=counts, sigma=sigma, warn=True)
        return r2_icc.r2(self._fitted, rows, check_prob(prob))

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Return each grouping's intraclass correlation, at the predictors' means."""
        return r2_icc.icc(self._fitted, check_prob(prob))

    def group_effects(self, grouping: str, prob: float = 0.95) -> pd.DataFrame:
        """Return the random effects: ``mean, sd, lower, upper``, and each level's ``n`` rows."""
        return parameter_tables.group_effects(self._fitted, grouping, check_prob(prob))

    def inverse_predict(
        self,
        y: Any,
        solve_for: str,
        bounds: tuple[Any, Any] | None = None,
        at: Any = None,
        prob: float = 0.95,
        *,
        weights: float | None = None,
        sigma: float | None = None,
    ) -> pd.Series:
        """Return ``mean, sd, lower, upper`` of the predictor's value behind a new reading.

        Args:
            y: One reading or its replicates, on the scale of the formula's left side.
            solve_for: The predictor's column.
            bounds: Where its flat prior lies; by default the training range, widened as far as
                the reading needs.
            at: The other predictors' values, as a dict or one row.
            prob: Of the credible interval.
            weights: Of each reading, if the fit has weights.
            sigma: The known sd of each reading, if the fit's rows had theirs.
        """
        roles = {"weights": weights, "sigma": sigma}
        fitted, prob = self._fitted.require_posterior("inverse_predict"), check_prob(prob)
        return inverse_prediction.inverse_predict(fitted, y, solve_for, bounds, at, prob, **roles)

    def score(
        self,
        data: Any,
        y: Any = None,
        *,
        prob: float = 0.95,
        groups: Any = None,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> pd.Series:
        """Return ``rmse``, mean ``log_density`` and interval ``coverage`` on these rows.

        Those with a missing value are dropped, with a warning. A discrete or censored response
        counts as covered by the chance that its randomised quantile is, so that ``coverage`` is
        near ``prob`` for a right model.
        """
        roles = {"weights": weights, "counts": counts, "sigma": sigma, "warn": True}
        rows = scored_rows(self._fitted.require_posterior("score"), groups, data, y, **roles)
        return predictions.score(self._fitted, rows, check_prob(prob))

    def loo(
        self,
        data: Any,
        y: Any = None,
        *,
        by: Any = None,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> pd.DataFrame:
        """Return ``mean, residual, elpd`` for each training row, as the other rows predict it.

        The priors and bases stay fixed. It is exact for an exact fit, Pareto-smoothed importance
        sampling for NUTS, and the plug-in predictive of a refit for MAP. A row with a count loses
        one occurrence.

        ``by``, a column's name or a label for each row, leaves out a whole group at a time. There
        is then a row for each level, with its rows' joint ``elpd``, their ``rmse`` and ``n``.
        """
        data = list(data) if by is not None and isinstance(data, Iterator) else data  # read twice
        roles = {"weights": weights, "counts": counts, "sigma": sigma}
        rows = training_rows(self._fitted.require_own_posterior("loo"), data, y, **roles)
        if by is None:
            return loo.loo(self._fitted, rows)
        folds = loo_by_group.folds_of(self._fitted, rows, by, data, y, **roles)
        return loo_by_group.loo(self._fitted, rows, folds)

    def check(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> pd.DataFrame:
        """Test the training rows for what would make the intervals wrong.

        Each check is a row, with ``ok`` and a ``finding`` in plain words.
        """
        fitted = self._fitted.require_own_posterior("check")
        rows = training_rows(fitted, data, y, weights=weights, counts=counts, sigma=sigma)
        return checks.check(fitted, rows, data)

    def compare_methods(self, seed: int | None = None) -> pd.DataFrame:
        """Return the exact or collapsed method, MAP and NUTS side by side, for each parameter.

        The columns are named for the methods. ``z_mean`` and ``z_sd`` are NUTS less the first, in
        Monte Carlo standard errors: beyond about 4, they disagree. A method that the model does
        not allow is NaN, with a warning.
        """
        fitted = self._fitted.require_own_posterior("compare_methods")
        return parameter_tables.compare_methods(fitted, check_seed(seed))

    def refit(self, **options: Any) -> "Fit":
        """Return a fit of the same rows with some of `fit`'s priors or sampler options changed."""
        self._fitted.require_refittable("refit")
        if "sigma" in options:
            options["sigma"], per_row = split_sigma(options["sigma"])
            if per_row is not None or self._fitted.dataset.roles.sigma is not None:
                raise ValueError(
                    "A sigma for each row is part of the sufficient statistics, so `refit` can "
                    "neither add nor change it. Call bl.fit again."
                )
        return Fit(checked(check_stated(self._fitted.refit(**options))))

    def update(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> "Fit":
        """Return the fit of the old rows and these, with the first fit's knots and centring.

        New levels are taken, and default priors are read again from all the rows.
        """
        options = self._fitted.require_own_posterior("update").options
        roles = {"weights": weights, "counts": counts, "sigma": sigma}
        dataset = self._fitted.dataset.update(data, y, progress=options.settings.progress, **roles)
        return Fit(checked(run(dataset, options)))

    def to_arviz(
        self,
        data: Any = None,
        y: Any = None,
        *,
        prior: bool = False,
        seed: int | None = None,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> Any:
        """Return draws as the installed ArviZ takes them: a DataTree, or InferenceData in 0.23.

        ``posterior`` has a variable for each term and each hyperparameter. Rows add
        ``log_likelihood``, ``posterior_predictive`` and ``observed_data``. ``prior=True`` adds
        ``prior`` and ``log_prior`` and, with rows, ``prior_predictive`` and ``constant_data``.
        Only NUTS has ``sample_stats`` or several chains: other methods give `draws` as one chain.
        """
        from bayeslin._arviz import as_installed
        from bayeslin._fit.export import to_tree

        if data is None and y is not None:
            raise TypeError("`y` needs its `X`: call to_arviz(X, y).")
        roles = {"weights": weights, "counts": counts, "sigma": sigma}
        seed = self._fitted.options.settings.seed if seed is None else check_seed(seed)
        rng = np.random.default_rng(seed).spawn(1)[0]  # apart from the stream that a fit drew from
        return as_installed(to_tree(self._fitted, rng, prior, data, y, **roles))

    def numpyro_model(self) -> "Model":
        """Return the model as a NumPyro function, with this fit's knots, levels and priors."""
        model, fitted = imported("bayeslin._fit.numpyro_model").Model, self._fitted  # and JAX
        return model._of(fitted.dataset, fitted.options, fitted.priors)

    def save(self, path: str | os.PathLike[str], *, keep_rows: bool = False) -> None:
        """Write one netCDF file, which `load` and ArviZ open. A failure changes nothing.

        It replaces only a saved fit or an empty file. The responses are reduced to sufficient
        statistics. Where those would give rows away, saving needs ``keep_rows=True``.
        """
        from bayeslin._fit.export import file_tree
        from bayeslin._storage import write

        fitted = self._fitted.require_own_posterior("save")
        rng = np.random.default_rng(fitted.options.settings.seed or 0)
        write(path, fitted, file_tree(fitted, rng), keep_rows)

    def __repr__(self) -> str:
        return display.as_text(self._fitted)

    def _repr_html_(self) -> str:
        return display.as_html(self._fitted)


def fitted_of(fit: Any) -> Fitted:
    """Return a fit's internals. The front ends reach them by no other way."""
    if not isinstance(fit, Fit):
        raise TypeError(
            "This needs a posterior, so `fit` must be the result of bl.fit; found "
            f"{type(fit).__name__}."
        )
    return fit._fitted
