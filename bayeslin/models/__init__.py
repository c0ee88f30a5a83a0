"""Plain NumPyro models, for your own ``MCMC``, ``SVI`` or ``Predictive``.

They run in the precision that JAX is set to; use ``with jax.enable_x64(True):`` for float64.
"""

from bayeslin._fit.numpyro_model import Model
from bayeslin.models._formula import from_formula
from bayeslin.models._regression import factor_regression, linear_regression, triangular_factor

__all__ = ["Model", "factor_regression", "from_formula", "linear_regression", "triangular_factor"]
