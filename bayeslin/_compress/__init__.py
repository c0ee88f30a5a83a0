"""Rows to factor: the only code that a fit's rows pass through."""

from bayeslin._compress.factor import Factor
from bayeslin._compress.kernel import factor_of

__all__ = ["Factor", "factor_of"]
