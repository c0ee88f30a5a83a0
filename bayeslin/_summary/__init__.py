"""Rows to factor: the only code that a fit's rows pass through."""

from bayeslin._io.roles import Roles
from bayeslin._summary.dataset import Dataset, compress
from bayeslin._summary.factor import Factor
from bayeslin._summary.kernel import factor_of
from bayeslin._terms.rows import NewRows, Rows

__all__ = ["Dataset", "Factor", "NewRows", "Roles", "Rows", "compress", "factor_of"]
