"""Multilevel models by n × n matrices, built from nothing but the names in a fit's summary."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import bayeslin as bl

LOC, SCALE, SD, ETA = 0.3, 2.0, 1.5, 1.5
PRIORS = {
    "prior": bl.Normal(LOC, SCALE),
    "intercept_prior": bl.Normal(LOC, SCALE),
    "sigma": bl.HalfNormal(SD),
    "scale_prior": bl.HalfNormal(SD),
    "correlation_prior": bl.LKJ(ETA),
}


def priors_for(formula):
    """Return those of `PRIORS` that the model uses, since a fit refuses the others."""
    fixed, *random = formula.partition("~")[2].replace("s(", "S[").split("(")
    effects = [term.partition("|")[0].split("+") for term in random if "||" not in term]
    effects = [{name.strip() for name in names} - {"1"} for names in effects]
    used = {
        "prior": "s(" in formula
        or any(re.fullmatch(r"[a-z]+", term.strip()) for term in re.split(r"[+*]", fixed)),
        "intercept_prior": "~ 0" not in formula,
        "correlation_prior": any(len(each) > 2 * ("0" in each) or "f" in each for each in effects),
    }
    return {name: prior for name, prior in PRIORS.items() if used.get(name, True)}


REML = {
    "prior": bl.Flat(),
    "sigma": bl.Flat(),
    "scale_prior": bl.Flat(),
    "correlation_prior": bl.LKJ(1),
    "method": "map",
}


def table(n=48, seed=0, g=6, h=5):
    """Off-centre predictors. `g` lies in `top`, which lies in `all`; `h` and `k` cross them."""
    rng = np.random.default_rng(seed)
    codes = {
        name: rng.permutation(np.append(np.arange(size), rng.integers(size // 2, size, n))[:n])
        for name, size in {"g": g, "h": h, "k": 3, "f": 3}.items()
    }
    codes |= {"top": codes["g"] // 2, "all": codes["g"] // 4}
    data = pd.DataFrame({name: [f"{name}{k}" for k in own] for name, own in codes.items()})
    x, z = rng.normal([[2], [-1]], 1, (2, n))
    effects = rng.normal(size=(2, g))[:, codes["g"]]
    y = 1 + effects[0] + (0.5 + 0.4 * effects[1]) * x + 0.6 * rng.normal(size=h)[codes["h"]]
    return data.assign(
        x=x, z=z, w=rng.lognormal(0, 0.7, n), c=rng.integers(1, 4, n), y=y + rng.normal(0, 0.7, n)
    )


def effect(name, data):
    if name in ("1", "Intercept"):
        return np.ones(len(data))
    if found := re.fullmatch(r"(\w+)\[(?:T\.)?(\w+)\]", name):
        return (data[found[1]] == found[2]).to_numpy(float)
    return data[name].to_numpy(float)


def labels(grouping, data):
    return data[grouping.split(":")].agg(":".join, axis=1).to_numpy()


class Dense:
    """Hyperparameters are a dict of (K,) arrays, by their names in the summary."""

    def __init__(self, fit, data, weights=None, ridge=False):
        self.fit, self.names, self.ridge = fit, list(fit.coef.index), ridge
        self.sds, self.cors = list(fit.scales.index), list(fit.correlations.index)
        self.X, self.y = self.columns(data), data["y"].to_numpy()
        self.noise = np.ones(len(data)) if weights is None else 1 / data[weights].to_numpy()
        self.terms = np.array([name[: name.rfind("[")] for name in self.names])
        self.plain = ~np.isin(self.terms, [name[3:-1] for name in self.sds])

    def columns(self, data):
        found = []
        for k, name in enumerate(self.names):
            if own := re.fullmatch(r"(.*)\|(.*?)\[(.*)\]", name):
                found.append(effect(own[1], data) * (labels(own[2], data) == own[3]))
            elif name.startswith("s("):  # a smooth's basis is the one thing taken from the package
                found.append(self.fit._fitted.dataset.design.encode(data).x[:, k - 1])
            else:
                found.append(effect(name, data))
        return np.column_stack(found)

    def pairs(self, hyper):
        """Yield two terms and the covariance of their effects at one level, in both orders."""
        for name in self.sds:
            yield name[3:-1], name[3:-1], hyper[name] ** 2
        for name in self.cors:
            a, b, by = re.fullmatch(r"cor\((.*),(.*)(\|.*)\)", name).groups()
            value = hyper[name] * hyper[f"sd({a}{by})"] * hyper[f"sd({b}{by})"]
            yield from [(a + by, b + by, value), (b + by, a + by, value)]

    def prior_covariance(self, hyper):
        cov = np.zeros((len(hyper["sigma"]), *[len(self.names)] * 2))
        cov[:, self.plain, self.plain] = (SCALE * hyper["sigma"][:, None] ** self.ridge) ** 2
        for a, b, value in self.pairs(hyper):
            cov[:, self.terms == a, self.terms == b] = value[:, None]
        return cov

    def _marginal(self, hyper):
        cov = self.prior_covariance(hyper)
        total = self.X @ cov @ self.X.T + hyper["sigma"][:, None, None] ** 2 * np.diag(self.noise)
        return cov, total, self.y - self.X @ (LOC * self.plain)

    def log_likelihood(self, hyper):
        _, total, left = self._marginal(hyper)
        squares = np.linalg.solve(total, left) @ left
        return -(squares + np.linalg.slogdet(2 * np.pi * total)[1]) / 2

    def conditional(self, hyper):
        """Return the coefficients' means and covariances."""
        cov, total, left = self._marginal(hyper)
        gain = np.linalg.solve(total, self.X @ cov).mT
        return LOC * self.plain + gain @ left, cov - gain @ self.X @ cov

    def left_out(self, hyper):
        """Return each row's mean and sd given the others, (K, n)."""
        _, total, left = self._marginal(hyper)
        inverse = np.linalg.inv(total)
        variance = 1 / np.einsum("kii->ki", inverse)
        return self.y - inverse @ left * variance, np.sqrt(variance)

    def new_levels(self, hyper, new, old):
        """Return the covariance, (K, rows, rows), that the effects of new labels add."""
        total = 0.0
        for a, b, value in self.pairs(hyper):
            if "|" in a:
                (a, by), b = a.split("|"), b.split("|")[0]
                own = labels(by, new)
                shared = (own == own[:, None]) & ~np.isin(own, labels(by, old))
                total += value[:, None, None] * np.outer(effect(a, new), effect(b, new)) * shared
        return total

    def log_prior(self, hyper):
        """Under `PRIORS`."""
        total = sum(stats.halfnorm.logpdf(hyper[name], scale=SD) for name in ["sigma", *self.sds])
        for by in {name[name.rindex("|") :] for name in self.cors}:
            own = [name for name in self.cors if name.endswith(by)]
            q = round(0.5 + np.sqrt(2 * len(own) + 0.25))
            matrix = np.tile(np.eye(q), (len(total), 1, 1))
            for (i, j), name in zip(combinations(range(q), 2), own, strict=True):
                matrix[:, i, j] = matrix[:, j, i] = hyper[name]
            k = np.arange(1, q)  # Lewandowski, Kurowicka and Joe (2009), equation 16
            shape = ETA + (k - 1) / 2
            volume = k @ ((2 * shape - 1) * np.log(2) + special.betaln(shape, shape))
            values = np.linalg.eigvalsh(matrix)
            density = (ETA - 1) * np.log(np.abs(values)).sum(axis=1) - volume
            total = np.where(values[:, 0] > 0, total + density, -np.inf)
        return total


class LongRun:
    """Importance sampling from a Student-t on Halton's points, under `PRIORS`."""

    def __init__(self, dense, size, kept=3000):
        self.dense, self.names = dense, ["sigma", *dense.sds, *dense.cors]
        rng, d = np.random.default_rng(0), len(self.names)
        mean, cov = np.zeros(d), np.eye(d)
        for count in [size // 20] * 5 + [size]:
            proposal = stats.multivariate_t(mean, cov, df=5)
            cube = stats.qmc.Halton(d + 1, seed=rng).random(count)
            normal = stats.norm.ppf(cube[:, 1:]) @ np.linalg.cholesky(cov).T
            points = (mean + normal / np.sqrt(stats.chi2.ppf(cube[:, :1], 5) / 5)).clip(-25, 8)
            logs = np.concatenate([self._height(part) for part in np.array_split(points, 40)])
            logs -= proposal.logpdf(points)
            weights = special.softmax(logs)
            capped = np.minimum(weights, np.sort(weights)[-5 * d])
            mean, cov = np.average(points, 0, capped), np.cov(points.T, aweights=capped)
        self.log_evidence = special.logsumexp(logs) - np.log(size)
        self.weights, self.hyper, self.ess = weights, self._hyper(points), 1 / (weights @ weights)
        order = points[:, 1].argsort()
        taken = order[np.searchsorted(weights[order].cumsum(), np.arange(0.5, kept) / kept)]
        self.draws = {name: values[taken] for name, values in self.hyper.items()}
        self.means, self.covs = dense.conditional(self.draws)

    def _hyper(self, points):
        pairs = zip(self.names, points.T, strict=True)
        return {name: np.tanh(u) if name in self.dense.cors else np.exp(u) for name, u in pairs}

    @np.errstate(all="ignore")
    def _height(self, points):
        hyper, sds = self._hyper(points), 1 + len(self.dense.sds)
        total = self.dense.log_prior(hyper) + points[:, :sds].sum(axis=1)
        total -= 2 * np.log(np.cosh(points[:, sds:])).sum(axis=1)
        valid = (total > -80) & (points[:, 0] > -12)
        total[valid] += self.dense.log_likelihood({k: v[valid] for k, v in hyper.items()})
        return np.where(valid, total, -np.inf)

    def of_rows(self, rows, extra=0.0):
        """Summarise ``rows @ coefficients``, plus noise of this variance, (draws, rows)."""
        means = self.means @ rows.T
        sds = np.sqrt(np.einsum("kij,ij->ki", rows @ self.covs, rows) + extra)
        return pd.DataFrame([_mixture(*each) for each in zip(means.T, sds.T, strict=True)])

    def summary(self):
        rows = []
        for values in self.hyper.values():
            mean, how = self.weights @ values, {"weights": self.weights, "method": "inverted_cdf"}
            ends = np.quantile(values, [0.025, 0.975], **how)
            rows.append([mean, np.sqrt(self.weights @ (values - mean) ** 2), *ends])
        found = np.vstack([self.of_rows(np.eye(len(self.dense.names))), rows])
        return pd.DataFrame(found, self.dense.names + self.names, ["mean", "sd", "lower", "upper"])


def _mixture(means, sds):
    mean, sd = means.mean(), np.sqrt(means.var() + np.mean(sds**2))

    def excess(value, prob):
        return special.ndtr((value - means) / sds).mean() - prob

    ends = [optimize.brentq(excess, mean - 7 * sd, mean + 7 * sd, (p,)) for p in (0.025, 0.975)]
    return [mean, sd, *ends]


def errors(found, expected):
    """Return the errors of mean, sd, lower and upper as shares of what the manual promises."""
    found, expected = np.asarray(found)[:, :4], np.asarray(expected)[:, :4]
    return np.abs(found - expected) / expected[:, 1:2] / [0.05, 0.05, 0.15, 0.15]
