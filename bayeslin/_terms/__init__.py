"""Model formulas: from a table to the design matrices of the fixed effects, smooths and groups."""

from bayeslin._terms.build import build_design, build_design_by, used_columns
from bayeslin._terms.design import Design, Encoded, array_design
from bayeslin._terms.layout import Term
from bayeslin._terms.limits import MAX_COLUMNS
from bayeslin._terms.values import Variable

__all__ = [
    "MAX_COLUMNS",
    "Design",
    "Encoded",
    "Term",
    "Variable",
    "array_design",
    "build_design",
    "build_design_by",
    "used_columns",
]
