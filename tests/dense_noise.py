"""Noise models by the n × n covariance, which shares no code with the package."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter

WIDTH = 3.0


def autocorrelation(coefficients, lags):
    """From the moving-average weights, or for one coefficient at any lag."""
    if len(coefficients) == 1:
        return coefficients[0] ** lags
    weights = lfilter([1], [1, *-coefficients], np.arange(4000) == 0)
    lags = np.round(lags).astype(int)
    sums = np.array([weights[k:] @ weights[: len(weights) - k] for k in range(lags.max() + 1)])
    return sums[lags] / sums[0]


def one_hot(labels, among):
    return (np.asarray(labels)[:, None] == np.unique(among)).astype(float)


def table(seed=0, series=4, length=14, lost=0.2):
    """Series with gaps, in no order, and one of a single row."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"id": np.repeat(range(series), length), "t": np.tile(range(length), series)}
    )
    n = len(rows)
    noise = rng.normal(size=n)
    for k in range(2, n):
        noise[k] += 0.8 * noise[k - 1] - 0.3 * noise[k - 2]
    rows = rows.assign(x=rng.normal(size=n), g=rng.choice(list("abc"), n), w=rng.uniform(0.5, 2, n))
    rows["y"] = (
        1 + rows.x + 2 * rng.normal(size=series)[rows.id] + noise * np.where(rows.g == "b", 2, 1)
    )
    rows["y"] += (rows.t % 3) * 1.5
    rows = rows.assign(phase=rows.t % 3)[rng.random(n) > lost]
    rows = pd.concat([rows, rows.iloc[:1].assign(id=series, y=0.3)])
    return rows.sample(frac=1, random_state=seed).reset_index(drop=True)


class Joint:
    """y on these rows at a fit's hyperparameters, under Normal(0, WIDTH) on 1 and x."""

    def __init__(self, rows, values, by="id"):
        values = pd.Series(values)
        logs = sum(values.get(f"log_sigma[g[T.{level}]]", 0) * (rows.g == level) for level in "bc")
        logs = logs + values.get("log_sigma[x]", 0) * rows.x
        sds = (values["sigma"] * np.exp(logs) / np.sqrt(rows.w)).to_numpy()
        t, ar = rows.t.to_numpy(), values.filter(regex=r"^ar\[").to_numpy()
        together = np.equal.outer(*[rows[by].to_numpy()] * 2)
        near = autocorrelation(ar, np.abs(t[:, None] - t)) * together if len(ar) else np.eye(len(t))
        self.noise = near * np.outer(sds, sds)
        plain = np.c_[np.ones(len(t)), rows.x]
        self.curve = WIDTH**2 * plain @ plain.T
        for name in ("id", "phase"):
            z = one_hot(rows[name], rows[name])
            self.curve += values.get(f"sd(1|{name})", 0) ** 2 * z @ z.T
        self.cov, self.y = self.curve + self.noise, rows.y.to_numpy()

    def log_density(self):
        return stats.multivariate_normal(cov=self.cov).logpdf(self.y)

    def left_out(self):
        precision = np.linalg.inv(self.cov)
        residual, sd = precision @ self.y / precision.diagonal(), precision.diagonal() ** -0.5
        return self.y - residual, stats.norm.logpdf(residual, 0, sd)

    def given_first(self, n):
        """The mean and covariance of the later rows."""
        gain = np.linalg.solve(self.cov[:n, :n], self.cov[:n, n:]).T
        return gain @ self.y[:n], self.cov[n:, n:] - gain @ self.cov[:n, n:]
