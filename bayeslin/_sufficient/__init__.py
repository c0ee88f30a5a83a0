"""Sufficient statistics: the only code that a fit's rows pass through."""

from bayeslin._io.roles import Roles
from bayeslin._sufficient.array_pass import factor_of
from bayeslin._sufficient.dataset import Dataset, compress
from bayeslin._sufficient.factor import Factor
from bayeslin._terms.rows import NewRows, Rows

__all__ = ["Dataset", "Factor", "NewRows", "Roles", "Rows", "compress", "factor_of"]
