"""Write a problem as a `Target`, in coordinates whitened by its Gaussian approximation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from bayeslin._engines.exact import locate
from bayeslin._engines.nuts.joint import Affine, Joint, Squares
from bayeslin._engines.nuts.marginal import Marginal
from bayeslin._engines.nuts.ordering import arrange
from bayeslin._engines.nuts.scales import HorseshoeLaw, ScaleLaws
from bayeslin._engines.nuts.surrogate import gaussian_surrogate
from bayeslin._engines.nuts.target import Axes, Diagonal, Target, Wall
from bayeslin._model import Block, Problem
from bayeslin._priors import Foreign, Horseshoe, Prior
from bayeslin._solve.conditionals import Pencil
from bayeslin._solve.decompose import residuals
from bayeslin.models._laws import Law

# In whitened coordinates, a curvature this small changes no probability.
_NEGLIGIBLE = 1e-10
# Integrating out works on squares; beyond this signal to noise they keep too few digits.
_MAX_SQUARES = 1e14
_NO_KNEE = -1e4


@dataclass(frozen=True, eq=False)
class Whitened:
    """phi = centre + basis @ u, and the target's positions give u."""

    target: Target
    centre: np.ndarray
    basis: np.ndarray

    @property
    def dimension(self) -> int:
        return self.target.axes.size + (0 if self.target.joint is None else len(self.centre))


def whiten(problem: Problem, integrate: bool = False) -> Whitened:
    """Gaussian coefficients are integrated out if a scale of theirs is learnt, or on request."""
    surrogate = gaussian_surrogate(problem)
    guide: Diagonal | Marginal
    if problem.learnt or integrate:
        sigma, width = surrogate.typical_sigma(), (2 * max(problem.n - problem.size, 2)) ** -0.5
        guide, centre, basis = arrange(surrogate, sigma)
        if guide.scaled[-1, -1] > _MAX_SQUARES * sigma**2:
            raise ValueError(
                "The noise is too small beside the smooth or group terms for MAP or NUTS to "
                'resolve in float64. Use `method="exact"`, or fit those terms as fixed ones.'
            )
    else:
        family, (axis,) = locate(surrogate)
        assert isinstance(family, Pencil)
        sigma, width = axis.centre, axis.zone * np.ptp(axis.t[:2])
        guide, centre, basis = _diagonal(family), family.centre, family.basis
    laws, axes = _scale_laws(problem, sigma, width)
    joint, walls = None, ()
    if isinstance(guide, Diagonal) or not problem.gaussian:
        joint, walls = _joint(problem, centre, basis, guide, sigma)
    return Whitened(Target(laws, axes, guide, joint, walls), centre, basis)


def _diagonal(family: Pencil) -> Diagonal:
    data = family.data * family.reference
    return Diagonal(data**2, data * family.reference * family.target, family.prior**2, family.pull)


def _scale_laws(problem: Problem, sigma: float, width: float) -> tuple[ScaleLaws, Axes]:
    """Return the laws, and an axis for each value that `ScaleLaws.scales` takes."""
    guesses: list[tuple[float, float, float]] = []

    def law(prior: Any, typical: float, step: float, faint: float | None = None) -> Any:
        if not isinstance(prior, Prior):
            return prior
        start = _unconstrained(prior, typical)
        knee = _NO_KNEE if faint is None else (_unconstrained(prior, faint) - start) / step
        # A higher knee would start the chains far down the parabola.
        guesses.append((start, step, min(knee, 1.0)))
        return Law.of(prior)

    noise = law(problem.sigma, sigma, width)
    learnt = []
    for block in problem.learnt:
        size = len(block.columns)
        if isinstance(block.prior, Horseshoe):
            learnt.append(
                HorseshoeLaw(*problem.horseshoe_scales(block), problem.spread[block.columns])
            )
            guesses.extend([(0.0, 1.0, _NO_KNEE)] * (size + 2))
        else:
            # The standard error of the block's best-measured coefficient.
            error = sigma / problem.spread[block.columns].max() / np.sqrt(problem.total_weight)
            typical = problem.typical_sd(block)
            learnt.append(law(block.prior.scale, typical, size**-0.5, faint=1.5 * error))
    df = None if problem.likelihood is None else law(problem.likelihood.df, 5.0, 0.5)
    if problem.learns_df and df is None:
        df = Law("DegreesOfFreedom")
        guesses.append((1.0, 0.5, _NO_KNEE))
    start, step, knee = np.array(guesses).reshape(-1, 3).T
    axes = Axes(start, step, knee if (knee > _NO_KNEE).any() else None)
    return ScaleLaws(noise, tuple(learnt), df), axes


def _unconstrained(prior: Prior, typical: float) -> float:
    low, high = prior.bounds if isinstance(prior, Foreign) else (0.0, np.inf)
    if np.isinf(high):
        return float(np.log(max(typical - low, 0.01 * low)))
    return float(logit(np.clip((typical - low) / (high - low), 1e-9 if low == 0 else 0.01, 0.99)))


def _joint(
    problem: Problem, centre: np.ndarray, basis: np.ndarray, guide: Any, sigma: float
) -> tuple[Joint, Any]:
    scaled, count, rows = problem.scaled_rows, problem.scaled_count, None
    if (seen := problem.observations) is not None:
        scaled, count = scaled[len(problem.data) :], count - problem.n
        root, design = np.sqrt(seen.precision), problem.coordinates.rows(seen.x)
        left = design @ centre - (seen.y - problem.coordinates.level)
        rows = Affine(root[:, None] * (design @ basis), root * left), seen.counts.astype(float)
    matrix, shift = problem.prior_map
    others, walls = [], []
    for block in problem.blocks:
        if not block.gaussian:
            own = matrix[block.columns]
            values = Affine(own @ basis, own @ centre + shift[block.columns])
            others.append((Law.of(block.prior), values))
            walls.append(_wall(problem, block, basis, values))
    spans = {}
    if isinstance(guide, Marginal):
        stops = np.cumsum(guide.sizes).tolist()
        spans = dict(zip(guide.order, zip([0, *stops], stops, strict=False), strict=True))
    joint = Joint(
        # Learnt columns keep the data's units, in which no size is negligible.
        scaled=_squares(scaled, centre, basis, 0.0 if spans else sigma),
        count=float(count),
        fixed=_squares(problem.fixed_rows, centre, basis, 1.0),
        others=tuple(others),
        rows=rows,
        learnt=tuple(spans[k] for k in sorted(spans)),
    )
    return joint, tuple(walls)


def _squares(rows: np.ndarray, centre: np.ndarray, basis: np.ndarray, sd: float) -> Squares:
    matrix, left = rows[:, :-1] @ basis, residuals(rows, centre)
    gram = matrix.T @ matrix
    # Measured, not assumed: a basis that fails to diagonalise keeps the whole matrix.
    if np.abs(np.triu(gram, 1)).max() <= _NEGLIGIBLE * sd**2:
        gram = np.diag(gram).copy()
    return Squares(gram, matrix.T @ left, left @ left)


def _wall(problem: Problem, block: Block, basis: np.ndarray, values: Affine) -> Wall | None:
    if not isinstance(block.prior, Foreign):
        return None
    low, high = block.prior.bounds
    if np.isinf(low).all() and np.isinf(high).all():
        return None
    return Wall(
        low=None if np.isinf(low).all() else low,
        high=None if np.isinf(high).all() else high,
        softness=np.minimum(np.linalg.norm(values.matrix, axis=1), (high - low) / 4),
        lift=np.linalg.solve(basis, problem.directions(block)),
    )
