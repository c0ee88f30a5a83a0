"""Warnings that `fit` gives once: misspecified responses, confounded terms and collinearity."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import svd

from bayeslin._diagnostics.missing_codes import far_codes
from bayeslin._engines.fitted import Fitted
from bayeslin._model.column_spreads import column_spreads
from bayeslin._terms.formula import columns_in
from bayeslin._warnings import warn

_FEW_ROWS = 5  # fewer show no pattern in a response
_MANY_ZEROS = 0.15  # a fraction of the rows; a Poisson count has it up to a mean of 1.9
_NEAR_ZERO = 1.28  # sds from the mean to 0, at which a tenth of a Normal is negative
_FAR = 5  # sds from the mean to 0: about a range's length outside the range
_VERY_FAR = 20  # as for calendar years; nearer, sigma at 0 can still be read
_ROUNDING = 1e-13  # relative error of a column after QR


def advise(fitted: Fitted) -> None:
    for topic in (far_codes, _on_response, _on_groups, _on_noise, _on_collinearity):
        for message in topic(fitted):
            warn(message)


def _on_noise(fitted: Fitted) -> Iterator[str]:
    if (noise := fitted.dataset.design.noise) is None:
        return
    moments = fitted.dataset.factor.lagged.moments
    far = np.abs(moments.means) > _VERY_FAR * column_spreads(moments, centred=True)
    for k in np.flatnonzero(far[:-1])[:1]:
        yield (
            f"Sigma is the noise's sd where `{noise.names[k]}` is 0, which is far from its values, "
            "so sigma and any prior stated for it say little of these rows. Predictions are sound. "
            f"In `noise`, write center({noise.names[k]}) to have sigma at its mean."
        )


def _on_response(fitted: Fitted) -> Iterator[str]:
    factor, name = fitted.dataset.factor, fitted.dataset.design.response
    stated = fitted.options.likelihood is not None
    if stated or (ends := factor.ends) is None or not ends.whole or factor.n < _FEW_ROWS:
        return
    if ends.at_low + ends.at_high == factor.n:
        if (ends.low, ends.high) in ((1, 2), (-1, 1)):
            yield (
                f"`{name}` is always {ends.low:g} or {ends.high:g}, and this is a Gaussian model, "
                "whose predictions can leave that range. For logistic regression, write "
                f'I({name} == {ends.high:g}) and pass likelihood="binomial". To keep this model, '
                'pass likelihood="gaussian".'
            )
        return
    # Ratings and scores have a top that is well used, where counts tail off.
    counts = ends.low == 0 and ends.at_low >= max(_FEW_ROWS, 4 * ends.at_high)
    negative = 0 < factor.means[-1] < _NEAR_ZERO * column_spreads(factor, centred=True)[-1]
    if counts and (negative or ends.at_low >= _MANY_ZEROS * factor.n):
        yield (
            f"`{name}` looks like counts, {ends.at_low / factor.n:.0%} of them 0, and this is a "
            'Gaussian model, whose predictions go below 0. Pass likelihood="poisson" or '
            '"negative_binomial", or "gaussian" to keep this model.'
        )


@dataclass(frozen=True)
class _RandomEffect:
    """A random slope in the column ``slope``, or a random intercept if that is empty."""

    name: str
    by: frozenset[str]
    levels: int
    slope: str
    mean: float  # of what the effects multiply; 0 if the origin does not matter
    sd: float


def _random_effects(fitted: Fitted) -> Iterator[_RandomEffect]:
    design, factor = fitted.dataset.design, fitted.dataset.factor
    for k, grouping in enumerate(design.groupings):
        values = factor.effects(design, k)
        sds = np.linalg.norm(values.r[1:, 1:], axis=0) / values.r[0, 0]
        by = frozenset(columns_in(g.by for g in design.parsed.groups if g.name == grouping.name))  # type: ignore[attr-defined]
        for own in grouping.sets:
            for j in own:
                slope = "" if grouping.effects[j] == "1" else grouping.effects[j]
                pivots = not any(grouping.effects[each] == "1" for each in own)
                at = values.means[j] * (pivots and not grouping.orders[j].categories)
                yield _RandomEffect(grouping.term([j]), by, len(grouping.levels), slope, at, sds[j])


def _on_groups(fitted: Fitted) -> Iterator[str]:
    design, factor = fitted.dataset.design, fitted.dataset.factor
    widths = {term.name: len(term.columns) for term in design.terms if term.kind == "fixed"}
    # Known or unequal noise, as in a meta-analysis, does tell a level's effect from its one row's.
    even = np.isclose(factor.log_weight / factor.n, np.log(factor.r[0, 0] ** 2 / factor.n))
    reported, seen = set(), list[_RandomEffect]()
    for term in _random_effects(fitted):
        by = ":".join(sorted(term.by))
        width = max(widths.get(by, 0), widths.get(f"C({by})", 0))
        fixed = width >= max(term.levels - 1, 1)
        alike = (t for t in seen if (t.levels, t.slope) == (term.levels, term.slope))
        same = next((t for t in alike if t.by < term.by or term.by < t.by), None)
        seen.append(term)
        date = getattr(design.variables.get(term.slope), "kind", None) == "date"
        if term.by in reported:
            continue
        if term.levels == 1:
            reported.add(term.by)
            yield (
                f"`{by}` has only one level, so the data cannot tell the effect in `({term.name})` "
                f"from the overall {'slope' if term.slope else 'intercept'}, or estimate its sd. "
                "Remove the term, or add rows from other levels."
            )
        elif term.levels == factor.n and even and "sigma" in fitted.hyper_names.values():
            reported.add(term.by)
            yield (
                f"`{by}` has one row to each level, so the data cannot tell `sd({term.name})` from "
                "sigma: only the priors divide the variance between them. Remove the term, or "
                "pass a known `sigma`."
            )
        elif same or (fixed and not term.slope):
            other = f"`({same.name})`" if same else f"the fixed effect of `{by}`"
            yield (
                f"`({term.name})` and {other} divide the rows in the same way, so the data cannot "
                "tell their effects apart. Keep one of them."
            )
        elif term.slope and not fixed and 0 < (2 if date else _FAR) * term.sd < abs(term.mean):
            yield (
                f"The slopes in `({term.name})` pivot on {'1970' if date else '0'}, far from the "
                f"values of `{term.slope}`, which ties each slope to its intercept. Centre it, "
                f"as in `(center({term.slope}) || {by})`, or use `({term.slope} | {by})`."
            )


def _on_collinearity(fitted: Fitted) -> Iterator[str]:
    """A stated prior is taken as the user's remedy. Constant columns have their own warning."""
    design, factor, prior = fitted.dataset.design, fitted.dataset.factor, fitted.options.prior
    if not (prior is None or isinstance(prior, Mapping)):
        return
    blocks = [b for b in fitted.problem.blocks if b.name == "coef"]
    at = np.array([k + 1 - design.intercept for block in blocks for k in block.columns], int)
    raw = factor.r[:, :-1].copy()
    raw[0, 1:] += raw[0, 0] * factor.shift[:-1]
    sizes, spreads = np.linalg.norm(raw, axis=0), np.linalg.norm(raw[design.intercept :], axis=0)
    for term in (t for t in design.terms if t.name.startswith(("cr(", "bs(")) and len(t.columns)):
        # These may span the intercept by design, and have no column that could be removed.
        own = np.array(term.columns) + 1
        if design.intercept and np.linalg.norm(raw[1:, own].sum(axis=1)) < 1e-9 * sizes[0]:
            at = at[at != own[-1]]
    at = np.r_[[0] * design.intercept, at[spreads[at] > _ROUNDING * sizes[at]]].astype(int)
    # Wide data are collinear of necessity. A dependent column shows on the diagonal, at no cost.
    if factor.n <= len(at) or (np.abs(raw[at, at]) > 1e-9 * sizes[at]).all():
        return
    _, values, vectors = svd(raw[:, at] / sizes[at], full_matrices=False)
    if not len(null := vectors[values < _ROUNDING]):
        return
    weight = np.linalg.norm(null, axis=0)
    loading = weight * spreads[at] / sizes[at]
    names = [f"`{design.names[k - 1]}`" for k in at[loading > 1e-6 * loading.max()]]
    listed = ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)
    by_level = {term.call.by.text for term in design.smooths if term.call.by and term.level}
    straight = (t for t in design.terms if t.kind == "fixed" and t not in design.effects)
    per_level = {k for t in straight if by_level & set(t.name.split(":")) for k in t.columns}
    if set(at[loading > 1e-6 * loading.max()] - 1) <= per_level:
        yield (
            f"A level has too few distinct values for a curve of its own: the data cannot tell "
            f"{listed} apart. Away from that level's rows, its curve rests on the prior. Merge it "
            "with another level, or add rows."
        )
        return
    yield (
        f"{listed}{' and the intercept' * bool(design.intercept and weight[0] > 1e-6)} are exactly "
        "collinear, so only the prior separates their coefficients. Predictions for rows like "
        f"these are sound. Remove {len(null)} of the columns, or state a `prior`."
    )
