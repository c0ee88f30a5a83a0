"""`fit` and its result, `Fit`, with printing, export to ArviZ and model comparison."""

from bayeslin._fit.entry import fit, load
from bayeslin._fit.result import Fit, fitted_of

__all__ = ["Fit", "fit", "fitted_of", "load"]
