"""Each family twice over: as options for `bl.fit`, and as a simulator in NumPy and SciPy.

Every prior is stated, since the defaults read the response and so cannot be simulated from. The
predictors stay fixed, so JAX compiles a family once. They are correlated and off centre, which
correlates the posterior, and the rows are few, which lets a wrong prior show.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import bayeslin as bl
from bayeslin._model import Problem


@dataclass(frozen=True, eq=False)
class Family:
    """Parameters are a dict laid out as ArviZ's ``posterior``: coef, sigma, scales and so on."""

    name: str
    formula: str
    table: pd.DataFrame
    design: np.ndarray  # (rows, coefficients), the intercept first
    options: dict
    draw_prior: Callable  # from a Generator to one value of the parameters
    methods: tuple[str, ...] = ("exact", "nuts")
    context: Callable = nullcontext  # entered round each fit

    def _mean_and_sd(self, parameters):
        sigma = parameters["sigma"] if "sigma" in parameters else self.options["sigma"]
        weights = self.table["w"].to_numpy() if "weights" in self.options else 1.0
        return parameters["coef"] @ self.design.T, np.expand_dims(sigma, -1) / np.sqrt(weights)

    def draw_data(self, parameters, rng):
        mean, sd = self._mean_and_sd(parameters)
        df, n = parameters.get("df"), len(mean)
        noise = rng.normal(size=n) if df is None else rng.standard_t(df, size=n)
        return self.table.assign(y=mean + sd * noise)

    def log_likelihood(self, parameters, data):
        """Return the sum over all the rows, for one value of the parameters or for each draw."""
        y, (mean, sd) = data["y"].to_numpy(), self._mean_and_sd(parameters)
        if "df" in parameters:
            return stats.t.logpdf(y, np.expand_dims(parameters["df"], -1), mean, sd).sum(axis=-1)
        return stats.norm.logpdf(y, mean, sd).sum(axis=-1)


def _table(n):
    rng = np.random.default_rng(n)
    x = 1 + rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, 5))
    table = pd.DataFrame(x * [1, 0.7, 1.5, 0.3, 3], columns=["x", "u", "v", "p", "q"])
    return table.assign(
        w=rng.lognormal(0.5, 1, n), g=np.array(list("abbcccdddd"))[np.arange(n) % 10]
    )


def _design(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


FEW, MORE = _table(12), _table(30)
_LEVELS = pd.get_dummies(FEW["g"]).to_numpy(float)
_USUAL = {"intercept_prior": bl.Normal(1, 2), "sigma": bl.HalfNormal(1.5)}


def _usual(rng, *slopes, **others):
    """Complete the parameters with an intercept and a sigma from `_USUAL`."""
    return {
        "coef": np.hstack([rng.normal(1, 2), *slopes]),
        "sigma": abs(rng.normal(0, 1.5)),
    } | others


def _line(name, draw_prior, options, table=FEW, columns="xuv", **others):
    design = _design(table[list(columns)])
    return Family(name, "y ~ " + " + ".join(columns), table, design, options, draw_prior, **others)


def known_sigma():
    loc, covariance = [0.5, -1, 0], [[1, 0.5, 0], [0.5, 2, -0.3], [0, -0.3, 0.5]]

    def draw(rng):
        return {"coef": np.append(rng.normal(1, 2), rng.multivariate_normal(loc, covariance))}

    options = _USUAL | {"prior": bl.MultivariateNormal(loc, covariance), "sigma": 0.7}
    return _line("known-sigma", draw, options)


def conjugate():
    def draw(rng):
        sigma = np.sqrt(2 / rng.gamma(3))
        return {
            "coef": rng.normal([1, 0.5, 0.5, 0.5], sigma / np.sqrt([0.25, 4, 4, 4])),
            "sigma": sigma,
        }

    options = {
        "prior": bl.Ridge(4, loc=0.5),
        "intercept_prior": bl.Ridge(0.25, loc=1),
        "sigma": bl.InverseGammaOnVariance(3, 2),
    }
    return _line("conjugate", draw, options)


def weighted():
    """The default priors' forms, on enough rows for NUTS to take its short warm-up."""
    means = np.average(MORE[list("xuv")], axis=0, weights=MORE["w"])

    def draw(rng):
        slopes = rng.normal(0.5, [0.3, 1, 2])
        return {
            "coef": np.append(rng.normal(1, 0.5) - means @ slopes, slopes),
            "sigma": rng.exponential(2),
        }

    options = {
        "prior": bl.Normal(0.5, [0.3, 1, 2]),
        "intercept_prior": bl.AtMeans(bl.Normal(1, 0.5)),
        "sigma": bl.Exponential(0.5),
        "weights": "w",
    }
    return _line("weighted", draw, options, MORE)


def estimated_ridge():
    def draw(rng):
        sd = abs(0.5 * rng.standard_cauchy(1))
        return _usual(rng, rng.normal(0, sd, 5), scales=sd)

    options = _USUAL | {"prior": bl.Normal(0, bl.HalfCauchy(0.5))}
    return _line("estimated-ridge", draw, options, columns="xuvpq")


def _with_terms(name, formula, design, sizes, **others):
    """A slope, then blocks of these sizes, each with its own sd."""

    def draw(rng):
        sds = abs(0.8 * rng.standard_t(3, len(sizes)))
        return _usual(rng, rng.normal(0, 0.5), rng.normal(0, np.repeat(sds, sizes)), scales=sds)

    options = _USUAL | {"prior": bl.Normal(0, 0.5), "scale_prior": bl.HalfStudentT(3, 0.8)}
    return Family(name, formula, FEW, design, options, draw, **others)


def smooth():
    # The basis depends on x alone. It is the one thing that a simulator takes from the package.
    formula = "y ~ s(x, k=6)"
    pilot = bl.fit(formula, FEW.assign(y=FEW["u"]))
    return _with_terms("smooth", formula, _design(pilot._fitted.dataset.design.encode(FEW).x), [4])


def group():
    return _with_terms("group", "y ~ x + (1 | g)", _design(FEW["x"], _LEVELS), [4])


def two_scales():
    design = _design(FEW["x"], _LEVELS, _LEVELS * FEW[["x"]].to_numpy())
    methods = ("collapsed", "nuts")
    return _with_terms("two-scales", "y ~ x + (x || g)", design, [4, 4], methods=methods)


def _correlated(name, effects, codes, scale=0.8, concentration=2.0, crossed=False):
    """A slope and correlated effects of `g`. The intercepts of `h`, if any, are all but 0."""
    table = MORE.assign(g=codes, h=np.arange(len(MORE)) % 4)
    levels, q = pd.get_dummies(table["g"]).to_numpy(float), 1 + len(effects)
    columns = [table["x"], levels, *(levels * table[[each]].to_numpy() for each in effects)]
    columns += [pd.get_dummies(table["h"]).to_numpy(float)] * crossed

    def draw(rng):
        sds = abs(rng.normal(0, [*np.broadcast_to(scale, q), *[0.01] * crossed]))
        # The correlations of a Wishart matrix follow LKJ.
        wishart = stats.wishart(2 * concentration + q - 1, np.eye(q)).rvs(random_state=rng)
        correlation = wishart / np.sqrt(np.outer(*[wishart.diagonal()] * 2))
        own = rng.multivariate_normal(np.zeros(q), correlation, levels.shape[1]) * sds[:q]
        others = rng.normal(0, sds[-1], 4 * crossed)
        hyper = {"scales": sds, "correlations": correlation[np.triu_indices(q, 1)]}
        return _usual(rng, rng.normal(0, 0.5), own.T.ravel(), others, **hyper)

    named = zip(["1", *effects], np.broadcast_to(scale, q), strict=True)
    scales = {f"{each}|g": bl.HalfNormal(size) for each, size in named}
    options = _USUAL | {
        "prior": bl.Normal(0, 0.5),
        "scale_prior": scales | ({"1|h": bl.HalfNormal(0.01)} if crossed else {}),
        "correlation_prior": bl.LKJ(concentration),
    }
    formula = f"y ~ x + ({' + '.join(effects)} | g)" + " + (1 | h)" * crossed
    return Family(name, formula, table, _design(*columns), options, draw, ("collapsed",))


def multilevel():
    """Under LKJ(0.3), over a third of the correlations are beyond ±0.95."""
    rows = np.arange(len(MORE))
    return (
        _correlated("three-groups", "x", rows % 3),
        _correlated("sds-near-zero", "x", rows % 5, scale=[0.8, 0.01], crossed=True),
        _correlated("strong-cor", "x", rows % 6, concentration=0.3),
        _correlated("one-row-groups", "x", np.minimum(rows, 20)),
        _correlated("three-effects", "xu", rows % 5),
        _correlated("four-effects", "xup", rows % 6),
    )


def laplace():
    def draw(rng):
        return _usual(rng, rng.laplace(0.2, 0.4, 3))

    return _line("laplace", draw, _USUAL | {"prior": bl.Laplace(0.2, 0.4)}, methods=("nuts",))


def t_prior():
    def draw(rng):
        return _usual(rng, 0.2 + 0.4 * rng.standard_t(3, 3))

    return _line("t-prior", draw, _USUAL | {"prior": bl.StudentT(3, 0.2, 0.4)}, methods=("nuts",))


def horseshoe(name, table):
    """Piironen and Vehtari (2017), expecting 2 of the standardised columns to matter."""
    (n, p), slab = table.shape, 2.0
    spread, original = table.std().to_numpy(), Problem.horseshoe_scales

    def draw(rng):
        sigma = abs(rng.normal(0, 1.5))
        shared = 2 / (p - 2) * sigma / np.sqrt(n) * abs(rng.standard_cauchy(1))
        unbounded, bound = (shared * rng.standard_cauchy(p)) ** 2, slab**2 * 4 / rng.chisquare(4)
        sd = np.sqrt(bound * unbounded / (bound + unbounded))
        return _usual(rng, rng.normal(0, sd / spread), sigma=sigma, scales=shared)

    def fixed_slab():
        # The package sets the slab's scale to 2 sd(y). A prior that reads y cannot be simulated
        # from, so that one number is held fixed here; the global scale is the package's own.
        return patch.object(Problem, "horseshoe_scales", lambda *args: (original(*args)[0], slab))

    options = _USUAL | {"prior": bl.Horseshoe(2)}
    return _line(name, draw, options, table, list(table), methods=("nuts",), context=fixed_slab)


def wide_horseshoe():
    """More columns than rows, and enough of them for steps of a set length."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(1 + rng.normal(size=(15, 1)) + rng.normal(size=(15, 30)))
    return horseshoe("wide-horseshoe", table.add_prefix("x"))


def t_likelihood():
    def draw(rng):
        return _usual(rng, rng.normal(0, 0.5, 3), df=2 + rng.gamma(2, 10))

    options = _USUAL | {"prior": bl.Normal(0, 0.5), "likelihood": bl.StudentT()}
    return _line("t-likelihood", draw, options, MORE, methods=("nuts",))


def numpyro_prior():
    """Skewed and bounded below, so a missing Jacobian would show."""

    def draw(rng):
        return _usual(rng, rng.gamma(2, 1 / 3, 3), sigma=rng.lognormal(0, 0.5))

    options = _USUAL | {"prior": dist.Gamma(2.0, 3.0), "sigma": dist.LogNormal(0.0, 0.5)}
    return _line("numpyro-prior", draw, options, methods=("nuts",))


FAMILIES = {
    family.name: family
    for family in (
        known_sigma(),
        conjugate(),
        weighted(),
        estimated_ridge(),
        smooth(),
        group(),
        two_scales(),
        *multilevel(),
        laplace(),
        t_prior(),
        horseshoe("horseshoe", FEW[list("xuvpq")]),
        wide_horseshoe(),
        t_likelihood(),
        numpyro_prior(),
    )
}
