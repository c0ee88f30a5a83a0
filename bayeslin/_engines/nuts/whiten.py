"""Write a problem as a `Target`, in coordinates whitened by its Gaussian approximation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._engines.exact import locate
from bayeslin._engines.nuts import covariances, noises
from bayeslin._engines.nuts.gaussian_approximation import gaussian_surrogate
from bayeslin._engines.nuts.joint import Affine, Joint, MostlySparse, Squares
from bayeslin._engines.nuts.marginal import Marginal
from bayeslin._engines.nuts.ordering import arrange
from bayeslin._engines.nuts.prewhitening import Prewhitened, prewhiten
from bayeslin._engines.nuts.scales import NO_KNOT, Guess, Hyperpriors
from bayeslin._engines.nuts.target import Axes, Bounds, Diagonal, Target
from bayeslin._model import Block, Problem
from bayeslin._numpyro.distributions import Density
from bayeslin._priors import Foreign
from bayeslin._solve.decompose import residuals
from bayeslin._solve.few_scales import Pencil

# In whitened coordinates, a curvature this small changes no probability.
_NEGLIGIBLE = 1e-10
# Integrating out uses cross products, which keep too few digits past this signal-to-noise ratio.
_MAX_SQUARES = 1e14
_ROUNDING = 1e-14  # of a cosine


@dataclass(frozen=True, eq=False)
class Whitened:
    """phi = centre + basis @ u, and the target's positions give u."""

    target: Target
    centre: np.ndarray
    basis: np.ndarray
    guesses: list[Guess]  # one for each of the target's axes

    @property
    def dimension(self) -> int:
        return self.target.axes.size + (0 if self.target.joint is None else len(self.centre))


def whiten(problem: Problem, integrate: bool = False) -> Whitened:
    """Gaussian coefficients are integrated out if they have a variance component, or on request."""
    surrogate = gaussian_surrogate(problem)
    conditional: Diagonal | Marginal | Prewhitened
    if problem.estimated or integrate or not problem.noise.constant:
        sigma, width = surrogate.typical_sigma(), (2 * max(problem.n - problem.size, 2)) ** -0.5
        conditional, centre, basis = (arrange if problem.noise.constant else prewhiten)(
            surrogate, sigma
        )
        if np.sum(residuals(surrogate.scaled_rows, centre) ** 2) > _MAX_SQUARES * sigma**2:
            raise ValueError(
                "The noise is too small beside the smooth or group terms for MAP or NUTS to "
                'resolve in float64. Use `method="exact"`, or fit those terms as fixed ones.'
            )
    else:
        family, (axis,) = locate(surrogate)
        assert isinstance(family, Pencil)
        sigma, width = axis.centre, axis.zone * np.ptp(axis.t[:2])
        conditional, centre, basis = _diagonal(family), family.centre, family.basis
    hyperpriors, guesses = _hyperpriors(problem, sigma, width)
    start, step, knot = np.array([guess[:3] for guess in guesses]).reshape(-1, 3).T
    axes = Axes(start, step, knot if (knot > NO_KNOT).any() else None)
    joint, bounds = None, ()
    if isinstance(conditional, Diagonal) or not problem.gaussian:
        joint, bounds = _joint(problem, centre, basis, conditional, sigma)
    return Whitened(Target(hyperpriors, axes, conditional, joint, bounds), centre, basis, guesses)


def _diagonal(family: Pencil) -> Diagonal:
    data = family.data * family.reference
    return Diagonal(data**2, data * family.reference * family.target, family.prior**2, family.pull)


def _hyperpriors(problem: Problem, sigma: float, width: float) -> tuple[Hyperpriors, list[Guess]]:
    """Return the hyperpriors, and a guess at each value that they read."""
    noise, guesses = noises.HYPERPRIORS[type(problem.noise)].of(problem.noise, sigma, width)
    estimated: list[Any] = []
    for part in problem.covariances:
        hyperprior, own = covariances.HYPERPRIORS[type(part)].of(part, problem, sigma)
        estimated, guesses = [*estimated, hyperprior], guesses + own
    order = np.concatenate(list(problem.hypers.places.values())).argsort()
    return Hyperpriors(noise, tuple(estimated), tuple(order.tolist())), guesses


def _joint(
    problem: Problem, centre: np.ndarray, basis: np.ndarray, conditional: Any, sigma: float
) -> tuple[Joint, Any]:
    scaled, count, rows = problem.scaled_rows, problem.scaled_count, None
    if (seen := problem.observations) is not None:
        scaled, count = scaled[len(problem.data) :], count - problem.n
        root, design = np.sqrt(seen.precision), problem.coordinates.rows(seen.x)
        left = design @ centre - (seen.y - problem.coordinates.level)
        design_rows = MostlySparse.of(root[:, None] * (design @ basis))
        rows = Affine(design_rows, root * left), seen.counts.astype(float)
    matrix, shift = problem.prior_map
    others, bounds = [], []
    for block in problem.blocks:
        if not block.gaussian:
            own = matrix[block.columns]
            values = Affine(own @ basis, own @ centre + shift[block.columns])
            others.append((Density.of(block.prior), values))
            bounds.append(_bounds(problem, block, basis, values))
    spans = conditional.spans if isinstance(conditional, Marginal) else ()
    joint = Joint(
        # Penalised columns keep the data's units, in which no size is negligible.
        scaled=_squares(scaled, centre, basis, 0.0 if spans else sigma),
        count=float(count),
        fixed=_squares(problem.fixed_rows, centre, basis, 1.0),
        others=tuple(others),
        rows=rows,
        estimated=spans,
    )
    return joint, tuple(bounds)


def _squares(rows: np.ndarray, centre: np.ndarray, basis: np.ndarray, sd: float) -> Squares:
    matrix, left = rows[:, :-1] @ basis, residuals(rows, centre)
    gram = matrix.T @ matrix
    diagonal, upper = np.diag(gram).copy(), np.triu(gram, 1)
    # Measured, not assumed: a basis that fails to diagonalise keeps the whole matrix.
    upper[upper**2 <= _ROUNDING**2 * np.outer(diagonal, diagonal)] = 0
    kept = MostlySparse.of(2 * upper) if np.abs(upper).max() > _NEGLIGIBLE * sd**2 else None
    return Squares(diagonal, kept, matrix.T @ left, left @ left)


def _bounds(problem: Problem, block: Block, basis: np.ndarray, values: Affine) -> Bounds | None:
    if not isinstance(block.prior, Foreign):
        return None
    low, high = block.prior.bounds
    if np.isinf(low).all() and np.isinf(high).all():
        return None
    return Bounds(
        low=None if np.isinf(low).all() else low,
        high=None if np.isinf(high).all() else high,
        softness=np.minimum(np.linalg.norm(values.matrix, axis=1), (high - low) / 4),
        directions=np.linalg.solve(basis, problem.directions(block)),
    )
