"""A small study under each likelihood, with SciPy's distributions as the oracle."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bayeslin as bl

RNG, N = np.random.default_rng(5), 150
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=N) + 50,
        "arm": RNG.choice(["a", "b"], N),
        "site": RNG.choice(["u", "v"], N, p=[0.25, 0.75]),
        "g": [f"g{k % 15}" for k in range(N)],
        "size": RNG.integers(3, 12, N),
    }
)
ETA = 0.5 * (DATA["x"] - 50) + 0.6 * (DATA["arm"] == "b") + np.tile(RNG.normal(0, 0.6, 15), 10)
TIME = np.exp(ETA) * RNG.weibull(1.5, N)
DATA = DATA.assign(
    answer=np.where(RNG.random(N) < expit(ETA), "yes", "no"),
    cases=RNG.binomial(DATA["size"], expit(ETA)),
    visits=RNG.poisson(DATA["size"] * np.exp(ETA)),
    days=RNG.negative_binomial(2, 2 / (2 + 4 * np.exp(ETA))),
    catch=RNG.poisson(3 * np.exp(ETA)) * (RNG.random(N) > 0.3),
    cost=RNG.gamma(3, np.exp(ETA) / 3),
    cover=RNG.beta(8 * expit(ETA), 8 * expit(-ETA)),
    rating=1 + np.searchsorted([-1, 0.3, 1.5], ETA + RNG.logistic(size=N)),
    time=TIME.clip(upper=2),
    died=TIME < 2,
    level=ETA + RNG.normal(size=N),
)
MODELS = {
    "binary": ("answer ~ x + arm + site + (1 | g)", "binomial"),
    "binomial": ("cbind(cases, size - cases) ~ x + arm + (1 | g)", "binomial"),
    "poisson": ("visits ~ x + arm + offset(log(size)) + (1 | g)", "poisson"),
    "negative_binomial": ("days ~ x + arm", "negative_binomial"),
    "zero_inflated": ("catch ~ x + arm", "zero_inflated_poisson"),
    "gamma": ("cost ~ x + arm", "gamma"),
    "beta": ("cover ~ x + arm", "beta"),
    "ordinal": ("rating ~ x + arm", "ordinal"),
    "weibull": ("Surv(time, died) ~ x + arm", "weibull"),
    "lognormal": ("Surv(time, died) ~ x + arm", "lognormal"),
    "tobit": ("censored(level, low=0) ~ x + arm", "gaussian"),
}


@cache
def fitted(name, method="collapsed"):
    formula, likelihood = MODELS[name]
    return bl.fit(formula, DATA, likelihood=likelihood, method=method, seed=0)


def linear_predictor(fit, rows, groups=None):
    """Return the draws, and (draws, rows) values."""
    draws, X = fit.draws(4000, seed=0), fit.design_matrix(rows, groups=groups)
    offset = np.log(rows["size"].to_numpy()) if "offset" in fit.formula else 0
    return draws, draws[X.columns].to_numpy() @ X.to_numpy().T + offset


class Discrete:
    """A distribution on 0, 1, ..., from its cdf."""

    def __init__(self, cdf, last):
        self.cdf, self._values = cdf, range(last + 1)

    def pmf(self, y):
        return self.cdf(y) - self.cdf(y - 1)

    def mean(self):
        return sum(y * self.pmf(y) for y in self._values)

    def var(self):
        return sum(y * y * self.pmf(y) for y in self._values) - self.mean() ** 2


def distribution(name, rows, draws, eta):
    own, mu, p = {k: draws[[k]].to_numpy() for k in draws}, np.exp(eta.clip(max=99)), expit(eta)
    shape, zero = own.get("shape"), own.get("zero_prob")

    def cumulative(y):
        cuts = draws.filter(like="threshold").to_numpy()
        cuts = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        return expit(cuts[:, np.clip(np.atleast_1d(y), 0, 4).astype(int)] - eta)

    return {
        "binary": lambda: stats.bernoulli(p),
        "binomial": lambda: stats.binom(rows["size"].to_numpy(), p),
        "poisson": lambda: stats.poisson(mu),
        "negative_binomial": lambda: stats.nbinom(shape, shape / (shape + mu)),
        "zero_inflated": lambda: Discrete(
            lambda y: (y >= 0) * zero + (1 - zero) * stats.poisson.cdf(y, mu), 45
        ),
        "gamma": lambda: stats.gamma(shape, scale=mu / shape),
        "beta": lambda: stats.beta(own["precision"] * p, own["precision"] * (1 - p)),
        "ordinal": lambda: Discrete(cumulative, 4),
        "weibull": lambda: stats.weibull_min(shape, scale=mu),
        "lognormal": lambda: stats.lognorm(own["sigma"], scale=mu),
        "tobit": lambda: stats.norm(eta, own["sigma"]),
    }[name]()


def summarised(values):
    ends = np.quantile(values, [0.025, 0.975], axis=0)
    return np.column_stack([values.mean(axis=0), values.std(axis=0), *ends])


def assert_within(found, expected, sds):
    """Compare ``mean, sd, lower, upper``, in the expected sds."""
    errors = np.abs(np.asarray(found)[:, :4] - expected) / expected[:, 1:2]
    assert errors.max() < sds, errors.round(3)
