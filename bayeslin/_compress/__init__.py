"""Rows to factor: the only code that a fit's rows pass through."""

from bayeslin._compress.dataset import Dataset, compress
from bayeslin._compress.factor import Factor
from bayeslin._compress.kernel import factor_of
from bayeslin._compress.roles import Roles
from bayeslin._compress.rows import NewRows, Rows

__all__ = ["Dataset", "Factor", "NewRows", "Roles", "Rows", "compress", "factor_of"]
