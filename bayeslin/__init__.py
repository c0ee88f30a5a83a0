"""Bayesian linear and basis-function regression."""

from bayeslin._warnings import BayeslinWarning, ConvergenceWarning, DataWarning, ExtrapolationWarning

__all__ = ["BayeslinWarning", "ConvergenceWarning", "DataWarning", "ExtrapolationWarning"]
