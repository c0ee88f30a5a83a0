"""The priors as a table: each one's distribution, whether it is a default, and what it is on."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._diagnostics.parameter_tables import priors
from bayeslin._engines.fitted import Fitted
from bayeslin._model.named_priors import THRESHOLDS, destinations
from bayeslin._model.noise_priors import term_name
from bayeslin._model.resolve import INTERCEPT
from bayeslin._model.variance_components import REST, spelling
from bayeslin._priors import AtMeans, Flat, Foreign, Horseshoe, Normal, Prior

_AT_MEANS = " at the predictors' means"


class _Row(NamedTuple):
    name: str
    prior: Any
    default: bool
    placed_on: str
    option: str


def prior_summary(fitted: Fitted) -> pd.DataFrame:
    rows = [row._replace(prior=_text(row.prior))[:4] for row in _rows(fitted)]
    table = pd.DataFrame(rows, columns=["parameter", "prior", "default", "placed_on"])
    return table.set_index("parameter")


def from_the_response(fitted: Fitted) -> dict[str, str]:
    """Return the parameters whose priors depend on the response, with their options."""
    if not fitted.is_linear:  # on the link scale, only the intercept's centre does
        return {r.name: r.option for r in _rows(fitted) if r.default and r.name == INTERCEPT}
    scaled = ("prior", "intercept_prior", "sigma", "scale_prior")
    return {
        row.name: row.option
        for row in _rows(fitted)
        if (row.default and row.option in scaled) or isinstance(row.prior, Horseshoe)
    }


def _rows(fitted: Fitted) -> Iterator[_Row]:
    design, options = fitted.dataset.design, fitted.options
    fixed = [term for term in design.terms if term.kind == "fixed"]
    terms = {design.names[k]: term.name for term in fixed for k in term.columns}
    terms |= {term.name: term.name for term in fixed}
    targets = {spelling(name): (option, key) for name, option, key in destinations(design)}
    for name, prior in priors(fitted).items():
        moved = isinstance(prior, AtMeans)
        prior = prior.prior if moved else prior
        option, key = ("prior", name) if name in terms else targets.get(spelling(name), ("", ""))
        if option == "prior":
            default = _given(options.prior, name, terms.get(name), REST) is None
            own = "the overall effect, averaged over the rows" if moved else "the coefficient"
            joint = name not in fitted.names
            yield _Row(name, prior, default, "the coefficients, jointly" if joint else own, option)
        elif name in (INTERCEPT, THRESHOLDS):
            stated = options.intercept_prior or _given(options.prior, name)
            default = stated is None and not isinstance(prior, Flat)
            where = _AT_MEANS if moved else " where the predictors are 0"
            what = "the mean response" if fitted.is_linear else "the linear predictor"
            what = what if name == INTERCEPT else "each threshold, given their order,"
            yield _Row(name, prior, default, what + where, "intercept_prior")
        elif design.outcome is not None and option in ("likelihood", "link"):
            continue
        elif design.outcome is not None and option in ("sigma", "likelihood_prior"):
            likelihood = fitted.problem.noise
            what = f"the {likelihood.title} likelihood's {name}"
            yield _Row(name, prior, name not in likelihood.stated, what, option)
        elif option == "likelihood":
            text = "2 + Gamma(concentration=2, rate=0.1)" if prior.df is None else prior.df
            yield _Row("df", text, prior.df is None, "the Student-t's degrees of freedom", option)
        else:
            yield _hyperparameter(fitted, name, prior, moved, option, key)


def _hyperparameter(
    fitted: Fitted, name: str, prior: Any, moved: bool, option: str, key: Any
) -> _Row:
    design, given = fitted.dataset.design, getattr(fitted.options, option)
    keys, where = [key, REST], _AT_MEANS * moved
    if option == "sigma":
        if not moved and design.noise and design.noise.names:
            where = " where the columns of `noise` are 0"
        return _Row(name, prior, given is None, f"the residual sd{where}", option)
    if option == "correlation_prior":
        what = f"the correlation matrix of the random effects{where}"
    elif option == "scale_prior":
        smooth = next((term for term in design.smooths if name.startswith(term.name)), None)
        keys += [smooth.name, smooth.call.text] if smooth else []
        what = "the sd of the " + (
            "smooth's penalised part" if smooth else f"random effects{where}"
        )
        name, prior = f"sd({name})", prior.scale
    elif name.startswith("ar["):
        keys, what = [*keys, "ar"], "the partial autocorrelation, truncated to its range"
    elif name.startswith("sd("):
        keys, what = [key], "the sd of the penalised part of the log residual sd"
    else:
        assert design.noise is not None
        at = design.noise.names.index(key)
        keys += [term.name for term in design.noise.terms if at in term.columns]
        what = f"the {'overall effect on' if moved else 'coefficient of'} the log residual sd"
    if option == "noise_prior" and isinstance(given, Mapping):
        given = {term_name(each): value for each, value in given.items()}
    return _Row(name, prior, _given(given, *sorted(keys, key=REST.__eq__)) is None, what, option)


def _given(option: Any, *keys: str | None) -> Any:
    """Return what the option states under the first of these keys that it has."""
    named = option if isinstance(option, Mapping) else {REST: option}
    named = {spelling(str(key)): value for key, value in named.items()}
    return next((named[spelling(k)] for k in keys if k and spelling(k) in named), None)


def _text(prior: Any) -> str:
    if isinstance(prior, Foreign):
        prior = prior.distribution
    if isinstance(prior, Normal) and isinstance(prior.scale, Foreign):
        return repr(prior).replace(repr(prior.scale), _text(prior.scale))
    if isinstance(prior, Prior | str):
        return str(prior)
    if isinstance(prior, float):
        return f"known: {prior:.6g}"
    values = (
        f"{name}={np.array2string(np.asarray(getattr(prior, name)), precision=6, threshold=12)}"
        for name in prior.arg_constraints
        if hasattr(prior, name)
    )
    base = [_text(prior.base_dist)] if hasattr(prior, "base_dist") else []
    return f"{type(prior).__name__}({', '.join([*base, *values])})"
