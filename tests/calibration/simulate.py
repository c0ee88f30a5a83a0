"""Simulate, fit and rank. A sampler takes (family, data, rng) and returns `Posterior`."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayeslin as bl
from tests.calibration.uniformity import FALSE_ALARM, p_values, position

LOG_LIKELIHOOD = "log-likelihood"
# Ranks are uniform only among independent draws, so the chains are thinned to this many in all.
KEPT = 40


class Posterior(NamedTuple):
    draws: dict  # each of the family's parameters, with the draws along a first axis
    warned: bool = False
    diverged: bool = False


@dataclass(frozen=True, eq=False)
class Calibration:
    positions: pd.DataFrame  # a row for each simulation, a column for each quantity
    warned: int  # fits that gave a ConvergenceWarning; they are ranked like the rest
    diverged: int  # fits with a divergent draw

    @property
    def p_values(self):
        return pd.Series(p_values(self.positions.to_numpy()), self.positions.columns)

    @property
    def failed(self):
        """The quantities whose ranks are not uniform."""
        return [name for name, p in self.p_values.items() if p < FALSE_ALARM]


def fitted_by(method, **settings):
    """Return the sampler that is `bl.fit`, read through `Fit.to_arviz`."""

    def sampler(family, data, rng):
        run = {"method": method, "seed": int(rng.integers(2**31)), "progress": False}
        with family.context(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", bl.ConvergenceWarning)
            fit = bl.fit(family.formula, data, **family.options, **run, **settings)
            tree = fit.to_arviz()
        others = [each for each in caught if each.category is not bl.ConvergenceWarning]
        for each in others:
            warnings.warn(each.message, stacklevel=1)
        table = _thin(np.dstack(list(tree["posterior"].data_vars.values())))
        table = pd.DataFrame(table, columns=fit.summary().index)
        names = {"coef": fit.coef, "scales": fit.scales, "correlations": fit.correlations}
        draws = {kind: table[each.index].to_numpy() for kind, each in names.items() if len(each)}
        draws |= {name: table[name].to_numpy() for name in ("sigma", "df") if name in table}
        diverged = method == "nuts" and tree["sample_stats"]["diverging"].to_numpy().any()
        return Posterior(draws, len(caught) > len(others), bool(diverged))

    return sampler


def _thin(chains):
    pooled = np.concatenate(chains)
    step = len(pooled) // KEPT
    return pooled[step - 1 :: step][:KEPT]


def calibrate(family, sampler, simulations, seed=0):
    """Rank every parameter, and the log-likelihood of all the rows.

    A parameter's rank is uniform under any sampler that has its marginal right given *some* of
    the data, even none. The log-likelihood involves every parameter and every row at once.
    """
    rows, warned, diverged = [], 0, 0
    for k in range(simulations):
        rng = np.random.default_rng([seed, k, *family.name.encode()])
        truth = family.draw_prior(rng)
        data = family.draw_data(truth, rng)
        try:
            posterior = sampler(family, data, rng)
        except Exception as error:
            error.add_note(f"In simulation {k} of {family.name} with seed {seed}, from {truth}.")
            raise
        assert posterior.draws.keys() == truth.keys()
        true = np.hstack([*truth.values(), family.log_likelihood(truth, data)])
        drawn = [
            *(posterior.draws[name] for name in truth),
            family.log_likelihood(posterior.draws, data),
        ]
        rows.append(position(true, np.column_stack(drawn), rng))
        warned, diverged = warned + posterior.warned, diverged + posterior.diverged
    names = [
        f"{name}[{k}]" if np.ndim(value) else name
        for name, value in truth.items()
        for k in range(np.size(value))
    ]
    return Calibration(pd.DataFrame(rows, columns=[*names, LOG_LIKELIHOOD]), warned, diverged)
