"""A fit as text and as HTML."""

import html
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._answers.edf import edf
from bayeslin._diagnostics.parameter_tables import leading
from bayeslin._engines.fitted import Fitted
from bayeslin._posterior import Draws

_MAX_ROWS = 40  # of fixed effects: about a screen


def as_text(fitted: Fitted) -> str:
    title, about, tables, note = _parts(fitted)
    return "\n".join(filter(None, [title, about, *(each.to_string() for each in tables), note]))


def as_html(fitted: Fitted) -> str:
    title, about, tables, note = _parts(fitted)
    title, about, note = map(html.escape, (title, about, note))
    about = about.replace("\n", "<br>")
    # The classes keep a notebook from reading a $ in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><code>{title}</code><br>{about}</p>'
        f"{''.join(each.to_html(border=0) for each in tables)}<p>{note}</p></div>"
    )


def _parts(fitted: Fitted) -> tuple[str, str, list[pd.DataFrame], str]:
    design, posterior = fitted.dataset.design, fitted.posterior
    about = "exact posterior"
    if fitted.method == "collapsed":
        about = "full posterior, collapsed"
    elif isinstance(posterior, Draws):
        about = f"{posterior.nodes:,} draws" + " from the prior" * fitted.is_prior
        if fitted.has_chains:
            about = "NUTS, " * (fitted.method == "nuts")
            about += "{} chains of {:,} draws".format(*posterior.phi.shape)
    elif posterior.is_point:
        about = "MAP: modes, with sds from the curvature and plug-in obs_*"
    about = f"{fitted.dataset.factor.n:,} rows; {about}; 95% intervals"
    about += f"; noise {design.noise.text}" if design.noise else ""
    about = about if design.outcome is None else f"{describe_likelihood(fitted)}\n{about}"
    table, hidden = leading(fitted, 0.95, _MAX_ROWS)
    notes = [f"summary() has {hidden:,} more coefficients."] * bool(hidden)
    if levels := [f"{each.name} ({len(each.levels):,})" for each in design.groupings]:
        notes.append(f"group_effects() has the levels of {', '.join(levels)}.")
    note = " ".join(notes)
    tables = [_rounded(table)] if len(table) else []
    if design.smooths and not fitted.is_prior:
        tables.append(edf(fitted).map("{:.2f}".format).to_frame())
    return design.formula or f"{design.response} ~ X", about, tables, note


def describe_likelihood(fitted: Fitted) -> str:
    likelihood, outcome = fitted.problem.noise, fitted.dataset.design.outcome
    assert outcome is not None
    parts, seen = [f"{likelihood.title} likelihood, {likelihood.link.name} link"], outcome.levels
    if likelihood.absorbs_intercept:
        parts.append(" < ".join(seen))
    elif "trials" in outcome.auxiliary:
        parts.append("the first count is of successes")
    elif "trials" in likelihood.auxiliary:
        parts.append(f"success is {seen[1]!r}, not {seen[0]!r}" if seen else "success is 1")
    if "censored" in outcome.auxiliary and not fitted.options.response_absent:
        parts.append(f"{outcome.censored:,.0f} of {outcome.trials:,.0f} rows censored")
    return "; ".join(parts)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Give each row the digits that its sd supports."""
    cells = [[_number(value, row) for value in row] for row in table.to_numpy()[:, :4]]
    for row in (row for row in cells if row[1:] == ["nan"] * 3):  # a mode, with no spread
        row[1:] = "", "", ""
    text = pd.DataFrame(cells, table.index, table.columns[:4])
    for column, style in {"ess_bulk": "{:.0f}", "r_hat": "{:.3f}"}.items():
        if column in table:
            text[column] = table[column].map(style.format)
    return text


def _number(value: float, row: Any) -> str:
    width = row[1] if np.isfinite(row[1]) else row[3] - row[2]
    if not (np.isfinite(value) and 0 < width < np.inf):
        return f"{value:.4g}"
    decimals = 2 - int(np.floor(np.log10(width)))
    if -6 < decimals < 7:
        return f"{value:.{max(decimals, 0)}f}"
    return f"{value:.{int(np.clip(np.log10(abs(value) / width + 1) + 3, 3, 12))}g}"
