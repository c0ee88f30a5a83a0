"""How far the data contradict the priors."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtr, stdtr

from bayeslin._model.problem import Problem
from bayeslin._priors import Horseshoe, Laplace, MultivariateNormal, Normal, Ridge, StudentT


def prior_conflict(problem: Problem, names: Sequence[str], scales: np.ndarray) -> tuple[str, float]:
    """Return the parameter whose prior is most at odds with the rest, and the chance of that.

    Each prior is one more observation of its coefficient, tested by its studentised residual.
    ``scales`` are typical values of sigma and the learnt sds.
    """
    spare, sigma = problem.n - problem.size, scales[0]
    # A conflict inflates the posterior's sigma, which would hide it.
    own = spare > 2 and not isinstance(problem.sigma, float) and problem.data[-1, -1] != 0
    noise = abs(problem.data[-1, -1]) / np.sqrt(spare) if own else sigma
    rows, tested = _prior_rows(problem, scales)
    stacked = np.vstack([rows, problem.data / noise])
    sizes = np.linalg.norm(stacked[:, :-1], axis=0)
    span = orth(stacked[:, :-1] / np.where(sizes > 0, sizes, 1))
    residual = (stacked[:, -1] - span @ (span.T @ stacked[:, -1]))[: len(rows)]
    left = 1 - (span[: len(rows)] ** 2).sum(axis=1)
    z = np.abs(residual) / np.sqrt(np.maximum(left, 1e-12))
    chances = {
        names[column]: 2 * len(tested) * stdtr(min(df, spare if own else np.inf), -z[row])
        for row, (column, df) in tested.items()
    }
    if own and problem.likelihood is None and min(chances.values(), default=1) > 0.01:
        below = chdtr(spare, spare * (noise / sigma) ** 2)
        chances["sigma"] = 2 * min(below, 1 - below) if abs(np.log(noise / sigma)) > 0.05 else 1
    return min(chances.items(), key=lambda item: item[1], default=("", 1.0))


def _prior_rows(
    problem: Problem, scales: np.ndarray
) -> tuple[np.ndarray, dict[int, tuple[int, float]]]:
    """Return residuals with sd 1 and, for those of fixed priors, a coefficient and a df."""
    matrix, shift = problem.prior_map
    rows: list[np.ndarray] = []
    tested: dict[int, tuple[int, float]] = {}
    for block in problem.blocks:
        prior, eye, df = block.prior, np.eye(len(block.columns)), np.inf
        if block.learnt and not isinstance(prior, Horseshoe):
            root = eye / max(
                scales[1 + problem.learnt.index(block)], 1e-8 * problem.typical_sd(block)
            )
        elif isinstance(prior, Normal | MultivariateNormal | Ridge):
            root = block.precision_root[0] / (scales[0] if isinstance(prior, Ridge) else 1)
        elif isinstance(prior, Laplace | StudentT):
            root, df = eye / prior.scale, np.min(getattr(prior, "df", 4.0))
        else:
            continue
        if not block.learnt:
            columns = block.columns[np.abs(root).argmax(axis=1)]
            tested |= {len(rows) + k: (column, df) for k, column in enumerate(columns)}
        rows += list(
            root @ np.column_stack([matrix[block.columns], block.loc - shift[block.columns]])
        )
    return np.reshape(rows, (-1, problem.size + 1)), tested
