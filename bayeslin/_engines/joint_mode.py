"""MAP for a Gaussian model with no variance component, which is a search over sigma alone."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from bayeslin._model import Problem
from bayeslin._model.propriety import fits_any_response
from bayeslin._numerics.mode_search import find_modes, log_mass, nearest
from bayeslin._posterior import FiniteMoments, Mode
from bayeslin._priors import InverseGammaOnVariance
from bayeslin._solve.decompose import pencil
from bayeslin._solve.few_scales import Pencil
from bayeslin._warnings import ConvergenceWarning, warn

SECOND_MODE = 0.1  # the posterior probability that makes another mode worth a warning
_NEAR = 30.0  # within this factor of its reference, a pencil keeps all but a few of its digits
_STEPS, _GRID = np.arange(240) / 4, np.arange(-20, 20.5, 0.5)  # in log(sigma)
_NO_AXES = np.empty(0, int)
_FLAT = 1e-7  # a gradient at which the mode is at 0, and going nearer would only lose digits


def infer(problem: Problem) -> Mode:
    """Return the joint mode or, where there is none, sigma's marginal mode."""
    sigma, marginal = problem.typical_sigma(), has_no_joint_mode(problem)
    family, second = pencil(problem, sigma), None
    for _ in range(0 if problem.sigma_known else 3):
        sigma, second = _search(problem, family, marginal)
        if 1 / _NEAR < sigma / family.reference < _NEAR:
            break
        family = pencil(problem, 2.0 ** round(np.log2(sigma)))
    if second:
        warn_multimodal(*second)
    node = family.at(np.array([[sigma]]))
    phi = family.centre + family.basis @ node.means[0]
    root = family.basis * np.sqrt(node.variances[0])
    return Mode(FiniteMoments((), ()), phi, root, np.array([sigma]), hypers=problem.hypers)


def has_no_joint_mode(problem: Problem) -> bool:
    """Whether the joint density rises without end as sigma falls; say so where that is news."""
    if isinstance(problem.sigma, float | InverseGammaOnVariance) or not fits_any_response(problem):
        return False
    if problem.only_sigma:
        warn(
            "The model can pass through every row, so the joint density has no mode above "
            "sigma = 0. Sigma is at its marginal mode, which may be 0 too, and the coefficients at "
            'theirs given it. For intervals, use method="exact".'
        )
    return True


def warn_not_converged() -> None:
    warn(
        "MAP stopped short of a mode, which may not exist under these priors. Use the default "
        "method, or priors that are smooth and bounded.",
        ConvergenceWarning,
    )


def warn_multimodal(mass: float, place: str) -> None:
    warn(
        f"The posterior has more than one mode, and MAP leaves out one with roughly {mass:.0%} of "
        f"the probability, at {place}. A prior in conflict with the data does this: widen it, or "
        "use the default method.",
        ConvergenceWarning,
    )


def _search(
    problem: Problem, family: Pencil, marginal: bool
) -> tuple[float, tuple[float, str] | None]:
    """Ascend from each mode of sigma's posterior. Return the highest, and any second mode."""

    def logp(logs: np.ndarray, joint: bool = not marginal) -> np.ndarray:
        sds = family.reference * np.exp(logs.reshape(-1, 1))
        found = family.log_likelihood(sds) + problem.hypers.parameters[0].prior._log_density(
            sds[:, 0]
        )
        return found - np.log(family.at(sds).variances).sum(axis=1) / 2 if joint else found

    def gradient(logs: np.ndarray) -> np.ndarray:
        """Complex-step differentiation gives every digit, as a finite difference would not."""
        return logp(logs + 1e-30j).imag / 1e-30

    modes = find_modes(lambda logs: logp(logs, False) + logs[:, 0], _starts(logp), 1e-6, _NO_AXES)
    maxima = np.array(
        [_ascend(gradient, start) for start in [mode.at[0] for mode in modes] or [0.0]]
    )
    best, second = maxima[logp(maxima).argmax()], None
    if len(modes) > 1:
        masses = softmax([log_mass(mode) for mode in modes])
        masses[nearest(modes, np.array([[best]]))] = 0
        if masses.max() > SECOND_MODE:
            sigma = family.reference * np.exp(modes[masses.argmax()].at[0])
            second = masses.max(), f"sigma = {sigma:.3g}"
    return float(family.reference * np.exp(best)), second


def _starts(logp: Callable[[np.ndarray, bool], np.ndarray]) -> np.ndarray:
    """Return the local maxima of log(sigma)'s density on a coarse grid, (S, 1)."""
    with np.errstate(all="ignore"):
        values = np.nan_to_num(logp(_GRID, False) + _GRID, nan=-np.inf)
        rises = np.diff(values, prepend=-np.inf, append=-np.inf) > 0
    return _GRID[rises[:-1] & ~rises[1:], None]


def _ascend(gradient: Callable[[np.ndarray], np.ndarray], start: float) -> float:
    """Return where the gradient first vanishes on the way up from ``start``."""
    way = 1.0 if gradient(np.array(start))[0] > 0 else -1.0
    for logs in (start + way * _STEPS[:count] for count in (4, len(_STEPS))):
        rises = way * gradient(logs)
        for k in np.flatnonzero(rises < _FLAT)[:1]:
            near = logs[k] + way * _STEPS[1] * np.array([-1, rises[k] >= 0])
            if np.prod(np.sign(gradient(near))) > 0:
                return float(logs[k])
            return float(brentq(lambda at: gradient(np.array(at))[0], *near, xtol=1e-15))
    warn_not_converged()
    return start
