"""The collapsed method: integrate the marginal likelihood over the hyperparameters numerically."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from bayeslin._engines.settings import Settings
from bayeslin._hyperparameters import Positive
from bayeslin._model import Problem
from bayeslin._model.noise import Structured
from bayeslin._model.propriety import find_finite_moments
from bayeslin._numerics import importance, thinning
from bayeslin._posterior import Weighted
from bayeslin._posterior.weighted import Accuracy
from bayeslin._priors import Foreign
from bayeslin._progress import progress_bar
from bayeslin._solve import Nested, solver
from bayeslin._warnings import ConvergenceWarning, warn

_MIN_NODES, _ENOUGH_NODES, _MAX_NODES = 12, 150, 400  # 150 resampled nodes serve any model
_NODE_SECONDS, _NODE_CELLS = 0.02, 2.5e8  # budgets for all the nodes: time, and 2 GB
_MAX_GREEDY = 40  # nodes at most, each chosen for what it corrects
_NODE_ERROR, _WORST_NODE_ERROR = 2e-3, 6e-3  # in sds: to aim for, and to accept
_MAX_SD_RATIO = 3e6  # of an sd to sigma: its square leaves three of a float's 16 digits
_MANY, _MAX_MINUTES = 10, 15  # hyperparameters, beyond which the estimated work has this limit
# Importance sampling took 20,000 points for 28 correlations and 65,000 for 45, and failed for 66.
MAX_CORRELATIONS = 48


class Marginal(Protocol):
    """Gives log p(y | hyper) for (K, H) values, at about ``cost`` seconds each."""

    @property
    def cost(self) -> float: ...
    def log_likelihood(self, hyper: np.ndarray) -> np.ndarray: ...


def obstacle(problem: Problem) -> str | None:
    """Return why the coefficients cannot be integrated out in NumPy, if they cannot."""
    if not problem.noise.gaussian:
        return f"a {problem.noise.title} likelihood has no closed form"
    return prior_obstacle(problem)


def prior_obstacle(problem: Problem) -> str | None:
    for block in problem.blocks:
        if not block.gaussian or block.prior._local:
            return f"the prior {block.prior} on `{block.name}` has no closed form"
    for parameter in problem.hypers.parameters:
        if isinstance(parameter.prior, Foreign):
            return f"only NumPyro can evaluate {parameter.prior}"
    return None


def check_work(problem: Problem, cost: float) -> None:
    """Refuse what would take hours. A few Hessians by finite differences take 3 d² points."""
    d = len(problem.hypers.estimated)
    if d > _MANY and (minutes := cost * 3 * d * d / 60) > _MAX_MINUTES:
        raise ValueError(
            f"The model has {d} hyperparameters, which would take about {minutes:,.0f} minutes, "
            f"and the limit is {_MAX_MINUTES}. A smooth has one for each level of `by`: lower its "
            "`k`, or write s(x) + (x | g). For fewer correlations, write diag(... | g)."
        )


def log_density(problem: Problem, solved: Marginal, points: np.ndarray) -> np.ndarray:
    """Return the log density of y and the hyperparameters, at unconstrained points."""
    values, log_jacobian = problem.hypers.bound(points)
    return solved.log_likelihood(values) + problem.hypers.log_prior(values) + log_jacobian


@dataclass(frozen=True)
class _Parameterisation:
    """The unconstrained coordinates that are integrated over.

    Under a prior on correlated effects as reported, the centred ones have a spike wherever a
    reported sd is 0. Axes for what is ``stated`` have none, but may make a ridge of the likelihood.
    """

    problem: Problem
    stated: bool

    def starts(self) -> np.ndarray:
        hypers = self.problem.hypers
        typical = hypers.starts()
        return np.vstack([typical, hypers.reframed(typical, True)[0]]) if self.stated else typical

    def placed(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Return points for `Hypers.bound`, and the log Jacobian."""
        points = self._sheared(points)
        return self.problem.hypers.reframed(points) if self.stated else (points, 0.0)

    def _sheared(self, points: np.ndarray) -> np.ndarray:
        """Take the first axis from the innovations' sd to sigma, which keeps volumes.

        The data determine that sd whatever the autocorrelation, but sigma lies on a curved ridge.
        """
        hypers, noise = self.problem.hypers, self.problem.noise
        if not noise.order or hypers.place("sigma") not in hypers.estimated:
            return points
        assert isinstance(noise, Structured)
        fraction = noise.innovation(hypers.bound(points)[0][:, hypers.places[noise]])
        first = points[:, 0] - np.log(np.maximum(fraction, 1e-100)) / 2
        return np.column_stack([first, points[:, 1:]])

    def log_density(self, solved: Marginal, points: np.ndarray) -> np.ndarray:
        placed, log_jacobian = self.placed(points)
        return log_density(self.problem, solved, placed) + log_jacobian

    def natural(self, points: np.ndarray) -> np.ndarray:
        """Return the values whose errors count. Sigma's is taken amid the rows, where it acts."""
        hypers = self.problem.hypers
        found = hypers.reported(values := hypers.bound(self.placed(points)[0])[0])
        # Towards a unit root, sigma has so long a tail that no sample settles its sd.
        if self.problem.noise.additive:
            sigma = hypers.sigma(values)
            found[:, hypers.place("sigma")] = np.log(sigma) if self.problem.noise.order else sigma
        for k in hypers.of_kind("likelihood"):  # a shape has as long a tail
            if (
                isinstance(hypers.parameters[k].support, Positive)
                and not self.problem.noise.absorbs_intercept
            ):
                found[:, k] = np.log(values[:, k])
        return found[:, list(hypers.estimated)]


def integral(
    problem: Problem, solved: Marginal, settings: Settings, noise: float = 0.0
) -> importance.Integral:
    """Return the first integral that passes its diagnostics, or else that of the largest ESS."""
    if not problem.hypers.estimated:
        total = float(log_density(problem, solved, np.empty((1, 0)))[0])
        return importance.Integral(np.empty((1, 0)), np.ones(1), total, np.inf, np.nan, 0, True, "")
    check_work(problem, solved.cost)
    if (count := len(problem.hypers.of_kind("correlation"))) > MAX_CORRELATIONS:
        raise ValueError(
            f"The model has {count} correlations, and the collapsed method's limit is "
            f"{MAX_CORRELATIONS}. Write diag(... | g) for independent effects, or use "
            'method="map". method="nuts" works too, in many minutes.'
        )
    found = []
    with progress_bar(settings.progress, "Integrating", " nodes") as bar:
        for stated in (True, False) if problem.hypers.restated else (False,):
            axes = _Parameterisation(problem, stated)
            result = importance.integrate(
                partial(axes.log_density, solved),
                axes.starts(),
                cost=solved.cost,
                rng=np.random.default_rng(settings.seed or 0),
                size=min(settings.chains * settings.draws, 50_000),
                step=bar.update,
                natural=axes.natural,
                noise=noise,
            )
            found.append(result._replace(points=axes.placed(result.points)[0]))
            if result.reliable:
                break
    return max(found, key=lambda each: (each.reliable, each.ess))


def rounding_failure(problem: Problem, values: np.ndarray) -> str:
    """Return a clause, if some effects so outweigh the noise that the solver loses its digits."""
    hypers, sigma = problem.hypers, problem.hypers.sigma(values) / problem.typical_sigma()
    for k, name in hypers.of_kind("scale").items():
        if values[k] / hypers.parameters[k].typical > _MAX_SD_RATIO * sigma:
            return (
                f"the effects under `{name}` are over a million times the noise, so rounding blurs "
                "them (if the response has no noise, pass a small known `sigma`)"
            )
    return ""


def _nodes(points: np.ndarray, weights: np.ndarray, solved: Nested) -> tuple[thinning.Rule, str]:
    """Return a quadrature rule that represents the sample, and why it falls short if it does."""
    cheap = min(int(_NODE_SECONDS / solved.cost), _MAX_NODES)
    room = max(int(_NODE_CELLS / solved.cells), _MIN_NODES)
    if cheap < _ENOUGH_NODES:
        rule = thinning.thin(points, weights, _NODE_ERROR, min(room, _MAX_GREEDY))
        if rule.error < _WORST_NODE_ERROR:
            return rule, ""
        if room < _ENOUGH_NODES:
            return rule, f"memory holds only {room} nodes, too few for sds this uncertain"
    resampled = max(cheap, _ENOUGH_NODES) - _MAX_GREEDY
    return thinning.thin(points, weights, _NODE_ERROR, _MAX_GREEDY, resampled), ""


def attempt(problem: Problem, settings: Settings) -> tuple[Weighted, str]:
    """Return the posterior, and why it fails its diagnostics if it does."""
    if reason := obstacle(problem):
        raise ValueError(f'The collapsed method does not apply: {reason}. Use `method="nuts"`.')
    hypers, solved = problem.hypers, solver(problem)
    found = integral(problem, solved, settings)
    points, weights, values = found.points, found.weights, hypers.bound(found.points)[0]
    rule, too_few = _nodes(points, weights, solved)
    failure = (
        rounding_failure(problem, hypers.bound((weights @ points)[None])[0][0])
        or found.reason
        or too_few
    )
    sample = values, weights, values[rule.chosen], rule.weights, found.log_total
    accuracy = Accuracy(float(np.hypot(found.error, rule.error)), found.pareto_k)
    return Weighted(find_finite_moments(problem), solved, *sample, accuracy, hypers=hypers), failure


def warn_of(failure: str) -> None:
    warn(
        f"The integral over the hyperparameters may be inexact: {failure}. Allow it more points "
        "with a larger `draws`, or use fewer correlated effects or firmer priors on their sds.",
        ConvergenceWarning,
    )


def infer(problem: Problem, settings: Settings) -> tuple[Problem, Weighted]:
    posterior, failure = attempt(problem, settings)
    if failure:
        warn_of(failure)
    return problem, posterior
