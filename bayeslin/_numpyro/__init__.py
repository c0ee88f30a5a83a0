"""Any of our models as NumPyro ``sample`` statements, with the same priors."""

from bayeslin._numpyro import lazy_import

lazy_import.reattach_submodules()
