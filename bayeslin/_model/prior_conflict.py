"""Tests of prior-data conflict, for models whose design fits in a dense matrix.

"The data alone" means flat priors on the fixed effects and the sds. Random effects and smooths
stay Normal about their mean, since that is the model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, cholesky, svd
from scipy.linalg.lapack import dtrtri
from scipy.special import chdtrc, fdtrc

from bayeslin._model.problem import Block, Problem
from bayeslin._numerics.triangular import r_factor

_MAX_STEPS = 30  # of the REML iteration, which needs only two digits


class Conflict(NamedTuple):
    p_value: float  # under the hypothesis that the priors are right
    prior: str | None  # the parameter whose prior is to blame, if one stands out
    evidence: str = ""


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """The likelihood of the fixed effects, in the parameterisation of their priors."""

    columns: np.ndarray
    rows: np.ndarray  # [a | b]: residuals a·coef − b with sd 1
    df: float  # of the noise's estimate

    def p_value(self, squares: np.ndarray | float, count: float = 1) -> np.ndarray:
        """Return the p-value of a sum of ``count`` squared residuals."""
        return fdtrc(count, min(self.df, 1e6), squares / count)


def conflicts(
    problem: Problem, names: Sequence[str], mean: np.ndarray, root: np.ndarray, scales: np.ndarray
) -> Iterator[Conflict]:
    """Test a posterior, given by phi's mean and root and typical values of sigma and the sds."""
    matrix, shift = problem.prior_map
    x = problem.data[:, :-1] @ problem.phi_of(np.eye(problem.size))
    y = problem.data[:, -1] + x @ shift
    alone, of_scales = _data_alone(problem, x, y, scales)
    yield from (each for each in of_scales if each.prior)
    yield from _outlying_priors(problem, names, alone, scales[0])
    fixed = matrix[alone.columns]
    yield from _shifts(names, alone, fixed @ mean + shift[alone.columns], fixed @ root)
    yield from of_scales


def _is_random(block: Block) -> bool:
    return block.estimated and not block.prior._local


def _column_space(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a basis U of x's span, the map from Uᵀy to coefficients, and which it fixes."""
    sizes = np.where(x.any(axis=0), np.linalg.norm(x, axis=0), 1)
    u, values, vt = svd(x / sizes, full_matrices=False)
    kept = values > 1e-12
    inverse = vt[kept].T / values[kept] / sizes[:, None]
    return u[:, kept], inverse, (vt[kept] ** 2).sum(axis=0) > 1 - 1e-9


def _data_alone(
    problem: Problem, x: np.ndarray, y: np.ndarray, scales: np.ndarray
) -> tuple[_Likelihood, list[Conflict]]:
    """Estimate the sds again, since a conflict inflates the posterior's and hides behind them."""
    blocks = [block for block in problem.blocks if _is_random(block)]
    random = np.array([k for block in blocks for k in block.columns], int)
    owner = np.repeat(np.arange(len(blocks)), [len(block.columns) for block in blocks])
    fixed = np.setdiff1d(np.arange(problem.size), random)
    y = y - x[:, random] @ np.array([loc for block in blocks for loc in block.loc])
    span, rest = _column_space(x[:, fixed])[0], np.column_stack([x[:, random], y])
    rest -= span @ (span.T @ rest)
    gram, df = rest.T @ rest, problem.n - span.shape[1]
    floor = 1e-9 * np.linalg.norm(y) or 1.0  # less noise than this is rounding
    free_sigma = df > 2 and not problem.sigma_known
    least = 1e-12 * (x[:, random] ** 2).sum(axis=0) + 1e-300

    def restricted(sds: np.ndarray) -> tuple[float, np.ndarray]:
        """Return REML's deviance, and a Fellner–Schall update that keeps the sds off 0."""
        penalty = np.maximum((sds[0] / sds[1:][owner]) ** 2, least)
        upper = cholesky(gram[:-1, :-1] + np.diag(penalty))
        inverse = dtrtri(upper)[0] if len(upper) else upper
        effects = inverse @ (gram[:-1, -1] @ inverse)
        squares = ((rest[:, -1] - rest[:, :-1] @ effects) ** 2).sum() + penalty @ effects**2
        deviance = np.log(upper.diagonal() ** 2 / penalty).sum() + 2 * df * np.log(sds[0])
        edf = np.bincount(owner, 1 - penalty * (inverse**2).sum(axis=1))
        spread = (np.bincount(owner, effects**2) + sds[1:] ** 2) / np.maximum(edf, 1e-6)
        noise = max(np.sqrt(squares / df), floor) if free_sigma else sds[0]
        return deviance + squares / sds[0] ** 2, np.append(noise, np.sqrt(spread))

    typical = np.array([problem.typical_sd(block) for block in blocks])
    estimated = scales[[1 + problem.estimated.index(block) for block in blocks]]
    start = np.append(max(scales[0], floor), np.maximum(estimated, 1e-8 * typical))

    def descend(sds: np.ndarray) -> tuple[np.ndarray, list[float]]:
        # With one or two levels, the estimate would grow without end.
        deviances, most = [], np.maximum(sds, np.append(np.inf, 10 * typical))
        for _ in range(_MAX_STEPS):
            deviance, step = restricted(sds)
            deviances.append(deviance)
            if np.allclose(step := np.minimum(step, most), sds, rtol=0.01, atol=0):
                break
            sds = step
        return sds, deviances

    sds, deviances = descend(start)
    if blocks:  # Columns that nearly cancel give a second mode, at a far larger sd.
        wide, others = descend(np.append(start[0], 1e4 * typical))
        if others[-1] < min(deviances) - 10:
            sds, deviances = wide, deviances + others

    rows = np.column_stack([x[:, random], x[:, fixed], y]) / sds[0]
    if blocks:
        rows = np.vstack([rows, np.eye(len(random), rows.shape[1]) / sds[1:][owner, None]])
        rows = r_factor(rows)[len(random) :, len(random) :]
    priors = [problem.sigma, *(block.prior.scale for block in blocks)]
    labels = ["sigma", *(f"sd({block.name})" for block in blocks)]
    moved = [k for k in range(not free_sigma, len(sds)) if abs(np.log(sds[k] / start[k])) > 0.05]
    found = []
    if moved and sds[0] > floor:
        k = max(moved, key=lambda k: log_prior_ratio(priors[k], start[k], sds[k]))
        p_value = chdtrc(len(blocks) + free_sigma, deviances[0] - min(deviances))
        evidence = f"`{labels[k]}` is {start[k]:.3g}, where the data alone give {sds[k]:.3g}."
        # Or else a coefficient's prior inflated it.
        blamed = log_prior_ratio(priors[k], start[k], sds[k]) > 1
        found.append(Conflict(p_value, labels[k] if blamed else None, evidence))
    return _Likelihood(fixed, rows, df if free_sigma else np.inf), found


def log_prior_ratio(prior: Any, fitted: float, alone: float) -> float:
    """Return the log ratio of an sd's prior density at the fit's value to that at the data's."""
    return float(-np.diff(prior._log_density(np.array([fitted, alone])))[0])


def _outlying_priors(
    problem: Problem, names: Sequence[str], alone: _Likelihood, sigma: float
) -> Iterator[Conflict]:
    """Take each prior as one more observation, and test its studentised residual."""
    roots, locs, dfs = [np.empty((0, 0))], [np.empty(0)], []
    blocks = [block for block in problem.blocks if not _is_random(block)]
    for block in blocks:
        root, df = block.prior._t_approximation(len(block.columns))
        root = root / (sigma if block.prior._scales_with_sigma else 1)
        roots.append(root)
        locs.append(root @ block.loc)
        dfs += [df] * len(root)
    if not dfs:
        return
    rows = block_diag(*roots)[:, np.argsort(np.concatenate([block.columns for block in blocks]))]
    span = _column_space(np.vstack([rows, alone.rows[:, :-1]]))[0]
    values = np.concatenate([*locs, alone.rows[:, -1]])
    residual = (values - span @ (span.T @ values))[: len(rows)]
    left = np.maximum(1 - (span[: len(rows)] ** 2).sum(axis=1), 1e-12)
    p_values = len(rows) * fdtrc(1, np.minimum(dfs, min(alone.df, 1e6)), residual**2 / left)
    yield Conflict(p_values.min(), names[alone.columns[np.abs(rows[p_values.argmin()]).argmax()]])


def _shifts(
    names: Sequence[str], alone: _Likelihood, mean: np.ndarray, root: np.ndarray
) -> Iterator[Conflict]:
    """Measure the shift in the data's standard errors. Right priors keep it near 1 or less."""
    x, y = alone.rows[:, :-1], alone.rows[:, -1]
    span, inverse, known = _column_space(x)
    offset, rank = span.T @ (y - x @ mean), span.shape[1]
    if known.any():
        move, error = inverse[known] @ offset, np.linalg.norm(inverse[known], axis=1)
        k = np.abs(move / error).argmax()
        yield Conflict(
            known.sum() * float(alone.p_value((move[k] / error[k]) ** 2)),
            None,
            f"They move `{names[alone.columns[known][k]]}` by {abs(move[k] / error[k]):.1f} "
            f"standard errors, from {mean[known][k] + move[k]:.4g} to {mean[known][k]:.4g}.",
        )
    # Only directions that the priors narrow can move. A tenth allows for a sampler's error.
    narrowed = 1 - np.minimum(svd(span.T @ x @ root, compute_uv=False), 1) ** 2
    yield Conflict(
        float(alone.p_value(offset @ offset, max(narrowed.sum(), rank / 10, 1))),
        None,
        f"Together they move a combination of the coefficients by {np.sqrt(offset @ offset):.1f} "
        "standard errors.",
    )
