"""The model that every method fits: the factor with its priors, checked. NumPy only."""

from bayeslin._model.build import build_problem
from bayeslin._model.problem import Block, Coordinates, Problem
from bayeslin._model.resolve import Priors, resolve_priors

__all__ = ["Block", "Coordinates", "Priors", "Problem", "build_problem", "resolve_priors"]
