"""The entry point and its result."""

from bayeslin._fit.entry import fit, load
from bayeslin._fit.result import Fit, fitted_of

__all__ = ["Fit", "fit", "fitted_of", "load"]
