"""Matplotlib plots of results. Each takes ``ax=`` and returns the axes that it drew on."""

from bayeslin.plot._checks import qq, residuals
from bayeslin.plot._densities import methods, prior_posterior
from bayeslin.plot._discrete_checks import calibration, rootogram
from bayeslin.plot._effects import coefficients, group_effects, means
from bayeslin.plot._predictive import panels, predictive
from bayeslin.plot._predictive_check import predictive_check
from bayeslin.plot._probabilities import probabilities
from bayeslin.plot._survival import survival
from bayeslin.plot._terms import term
from bayeslin.plot._toolkit import complexity, descent, ridge_path

__all__ = [
    "calibration",
    "coefficients",
    "complexity",
    "descent",
    "group_effects",
    "means",
    "methods",
    "panels",
    "predictive",
    "predictive_check",
    "prior_posterior",
    "probabilities",
    "qq",
    "residuals",
    "ridge_path",
    "rootogram",
    "survival",
    "term",
]
