"""Plain NumPyro models, for your own ``MCMC``, ``SVI`` or ``Predictive``.

They run in the precision that JAX is set to; use ``with jax.enable_x64(True):`` for float64.
"""

from bayeslin.models import _lazy_import
from bayeslin.models._regression import factor_regression, linear_regression, triangular_factor

__all__ = ["factor_regression", "linear_regression", "triangular_factor"]

_lazy_import.reattach_submodules()
