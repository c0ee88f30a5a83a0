"""Regression on the rows near each query: local polynomials and nearest neighbours."""

from bayeslin._classic.local.entry import local, neighbors
from bayeslin._classic.local.results import LocalFit, NeighborsFit

__all__ = ["LocalFit", "NeighborsFit", "local", "neighbors"]
