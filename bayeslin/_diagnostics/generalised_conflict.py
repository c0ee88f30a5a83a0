"""Prior-data conflict under a likelihood with a link, from a second fit under diffuse priors."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeslin._diagnostics import parameter_tables
from bayeslin._diagnostics.findings import ALPHA, Finding
from bayeslin._diagnostics.suggestions import Suggestions
from bayeslin._engines.fitted import Fitted, Options, run
from bayeslin._model import resolve_priors
from bayeslin._priors import Flat, Normal
from bayeslin._sufficient import Rows
from bayeslin._warnings import silenced

_WIDENING = 10  # of the default priors: next to no shrinkage, yet finite under separation


def prior_conflict(fitted: Fitted, rows: Rows, suggest: Suggestions) -> Finding | None:
    """A right prior moves an estimate by less than a standard Normal times its standard error."""
    options = ("prior", "intercept_prior")
    stated = [k for k in options if not isinstance(getattr(fitted.options, k), Flat | None)]
    if not stated:
        return None
    design = fitted.dataset.design
    fixed = [k + design.intercept for t in design.terms if t.kind == "fixed" for k in t.columns]
    at = np.array([0] * bool(design.intercept) + fixed, int)
    ours, diffuse = (
        parameter_tables.summary(each, 0.95, at)[: np.sum(at >= fitted.shown.start)]
        for each in (fitted, _under_diffuse_priors(fitted, rows))
    )
    shift = ours["mean"] - diffuse["mean"]
    # A skewed posterior is wider on one side than its sd says.
    side = np.where(shift < 0, diffuse["lower"], diffuse["upper"]) - diffuse["mean"]
    z = shift.abs() / np.maximum(diffuse["sd"], side.abs() / 2)
    if not len(z) or not 2 * ndtr(-z.max()) < ALPHA / len(z):
        return Finding("The data do not contradict the priors.", ok=True)
    name = z.idxmax()
    changes: dict[str, Any] = dict.fromkeys(stated, "None")
    return Finding(
        f"The priors conflict with the data: they move `{name}` from {diffuse['mean'][name]:.3g} "
        f"to {ours['mean'][name]:.3g}, by {z[name]:.0f} standard errors. Check the units.",
        suggest.refit(**changes),
    )


def _under_diffuse_priors(fitted: Fitted, rows: Rows) -> Fitted:
    dataset, likelihood = replace(fitted.dataset, held=rows), fitted.priors.likelihood
    given = {"likelihood": likelihood.option, "link": likelihood.link.name}
    with silenced():
        priors = resolve_priors(dataset.design, dataset.factor, **given)
        blocks = tuple(
            replace(each, prior=Normal(each.prior.loc, _WIDENING * each.prior.scale))
            if isinstance(each.prior, Normal) and not each.estimated
            else each
            for each in priors.blocks
        )
        return run(
            dataset, Options(method="collapsed", **given), priors=replace(priors, blocks=blocks)
        )
