"""Centre a flat-prior posterior on the iteratively refined least-squares solution."""

import numpy as np

from bayeslin._model import Problem
from bayeslin._model.problem import Coordinates
from bayeslin._posterior import Draws, Posterior, Weighted
from bayeslin._sufficient import Factor
from bayeslin._sufficient.iterative_refinement import Solution


def applies(problem: Problem, posterior: Posterior) -> bool:
    """It takes Gaussian noise of known weights, and flat priors. Draws stay as drawn."""
    if not problem.noise.gaussian or isinstance(posterior, Draws | Weighted):
        return False
    return problem.flat_directions.shape[1] == problem.count


def phi_of(solution: Solution, factor: Factor, coordinates: Coordinates) -> np.ndarray:
    phi = solution.coef.copy()
    if coordinates.intercept:
        moved = (coordinates.centre - factor.shift[:-1]) @ phi[1:]
        phi[0] = solution.middle + moved + (factor.shift[-1] - coordinates.level)
    return phi
