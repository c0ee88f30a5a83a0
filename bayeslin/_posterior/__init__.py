"""Posteriors as frozen values, behind one interface."""

from bayeslin._posterior.base import FiniteMoments, Interval, Posterior
from bayeslin._posterior.closed_form import Conjugate, Mode
from bayeslin._posterior.draws import Draws
from bayeslin._posterior.mixture import Mixture
from bayeslin._posterior.weighted import MarginalMode, Weighted

__all__ = [
    "Conjugate",
    "Draws",
    "FiniteMoments",
    "Interval",
    "MarginalMode",
    "Mixture",
    "Mode",
    "Posterior",
    "Weighted",
]
