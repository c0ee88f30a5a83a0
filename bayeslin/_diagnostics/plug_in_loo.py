"""Cross-validation of MAP: the plug-in predictive density of each fold, from the other rows' mode.

Leaving a fold out moves the hyperparameters' mode. Most folds move it little, and one Newton step
finds it (the infinitesimal jackknife). The influential ones, which are few however many rows
there are, get a fit of their own.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.sparse.linalg import splu, spsolve_triangular

from bayeslin._answers.queries import covariances_of
from bayeslin._diagnostics.leave_group_out import HeldOutGroups, design_and_response, problem_of
from bayeslin._engines import collapsed, infer
from bayeslin._engines.fitted import Fitted
from bayeslin._engines.joint_mode import has_no_joint_mode
from bayeslin._hyperparameters import Hypers
from bayeslin._model import Problem
from bayeslin._numerics import newton
from bayeslin._posterior import Posterior
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._solve import solver
from bayeslin._solve.downdate import Sets, sets_of
from bayeslin._sufficient import Rows
from bayeslin._threads import blas_for
from bayeslin._warnings import silenced

# A move of the mode in posterior sds, or a fold's fraction of the curvature. One Newton step errs
# by about its square.
_INFLUENTIAL = 0.2
_STEP = 0.05  # of the finite differences, in posterior sds: well inside the quadratic region
_MOST_SECONDS = 120.0  # the estimated time allowed for the refits


def cross_validate(fitted: Fitted, rows: Rows, codes: np.ndarray | None = None) -> HeldOutGroups:
    """Leave out each fold or, without ``codes``, one occurrence of each row."""
    held = rows if codes is not None else replace(rows, counts=np.ones(len(rows.y)))
    codes = np.arange(len(rows.y)) if codes is None else codes
    noise = fitted.problem.noise
    if not noise.gaussian:
        raise _refusal("under Student-t noise, which needs draws", "nuts")
    if not noise.constant and noise.model.smooth_sds:  # type: ignore[attr-defined]
        raise _refusal("with a smooth in `noise`")
    # Warnings about the data without one fold would mislead.
    with silenced(), blas_for(fitted.problem.size), np.errstate(all="ignore"):
        problem, new = problem_of(fitted, rows), _only_in_fold(rows, held, codes)
        folds = _Folds(problem, held, codes, new)
        found = (
            HeldOutGroups.blank(codes) if collapsed.obstacle(problem) else _by_newton(fitted, folds)
        )
        influential = np.flatnonzero(np.isnan(found.elpd))
        each = 0.05 + 1e-7 * rows.x.size
        each += (
            0.2 if collapsed.obstacle(problem) else 50 * len(problem.hypers) * solver(problem).cost
        )
        if len(influential) * each > _MOST_SECONDS:
            raise _refusal(f"here, where it would take {len(influential):,} refits")
        for number in influential.tolist():
            at = codes == number
            left = replace(rows, counts=rows.counts - at * held.counts)
            if (rest := _refit(fitted, left.take(left.counts > 0))) is None:
                found.residual[at] = np.nan
                continue
            x, y = design_and_response(rest[0], own := held.take(at))
            found.residual[at] = residual = y - x @ rest[1].mean
            fold = _Folds(rest[0], own, 0 * codes[at], new[:, at])
            found.elpd[number] = fold.log_density(_mode(rest[1]), residual)[0]
    return found._replace(error=np.zeros(len(found.elpd)))


def _refusal(where: str, method: str = "auto") -> ValueError:
    return ValueError(
        f'Leave-one-out is not offered for MAP {where}. Fit with method="{method}", or `score` '
        "this fit on held-out rows."
    )


def _mode(posterior: Posterior) -> np.ndarray:
    return posterior.sample_hyper(np.random.default_rng(0), 1)


def _refit(fitted: Fitted, rows: Rows) -> tuple[Problem, Posterior] | None:
    settings = replace(fitted.options.settings, progress=False)
    try:
        return infer(problem_of(fitted, rows), fitted.names, "map", settings)[1:]
    except ValueError:  # the other rows do not identify a coefficient
        return None


def _only_in_fold(rows: Rows, held: Rows, codes: np.ndarray) -> np.ndarray:
    """Return, (groupings, n), whether the row's level is new to a fit without its fold."""
    found = np.zeros((len(rows.groups), len(codes)), bool)
    for new, members in zip(found, rows.groups, strict=True):
        pair = np.unique(members.codes * np.int64(len(codes)) + codes, return_inverse=True)[1]
        totals = np.bincount(members.codes, rows.counts)[members.codes]
        new[:] = np.bincount(pair, held.counts)[pair] == totals
    return found


class _Folds:
    """The rows that are left out. Methods take one value of the hyperparameters, (1, H)."""

    def __init__(self, problem: Problem, rows: Rows, codes: np.ndarray, new: np.ndarray) -> None:
        self.problem, self.rows, self.codes, self.new = problem, rows, codes, new
        self.series = None if problem.noise.constant else Neighbours(problem, rows)
        self.order = np.arange(len(codes)) if self.series is None else self.series.order
        if self.series and np.diff(codes[self.order])[np.isfinite(self.series.gaps[1:])].any():
            raise _refusal("on a part of an autoregressive series")

    def _whitening(self, hyper: np.ndarray) -> csr_array:
        """Return the lower triangle that takes the noise, in ``order``, to an sd of sigma."""
        if self.series is None:
            return diags_array(np.sqrt(self.rows.precision * self.rows.counts), format="csr")
        bands = self.series.bands(hyper)[0] * hyper[0, 0]
        return self.series.matrix(bands * np.sqrt(self.rows.counts[self.order]))

    def _log_constant(self, hyper: np.ndarray, whitening: csr_array) -> np.ndarray:
        counts = self.rows.counts[self.order]
        logs = np.log(whitening.diagonal() / np.sqrt(2 * np.pi * counts) / hyper[0, 0])
        return np.bincount(self.codes[self.order], counts * logs)

    def _sets(self, whitening: csr_array) -> list[Sets]:
        x, y = design_and_response(self.problem, self.rows.take(self.order))
        return list(
            sets_of(whitening @ x, whitening @ y, self.codes[self.order], self.problem.size)
        )

    @cached_property
    def _fixed_sets(self) -> list[Sets]:
        return self._sets(self._whitening(np.empty(0)))

    def left_out(
        self, hyper: np.ndarray, conditional: Any, joint: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each fold's term in MAP's objective function, and the rows' residuals."""
        whitening = self._whitening(hyper)
        part, errors = np.full(self.codes.max() + 1, np.nan), np.zeros(len(self.codes))
        for sets in self._sets(whitening) if self.series else self._fixed_sets:
            found = sets.downdate(conditional)
            part[sets.numbers] = ((not joint) * found.log_determinant[0] - found.squares[0]) / 2
            at, own = sets.by_row(np.nan_to_num(found.errors[0]))
            errors[at] = own
        residual = spsolve_triangular(whitening, errors)[self.order.argsort()]
        return part + self._log_constant(hyper, whitening), residual

    def log_density(self, hyper: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Return each fold's joint Normal density, with new levels' random effects as noise."""
        whitening, codes = self._whitening(hyper), self.codes[self.order]
        white = whitening @ residual[self.order] / hyper[0, 0]
        found = self._log_constant(hyper, whitening) - np.bincount(codes, white**2) / 2
        if not self.new.any():
            return found
        # By Woodbury's identity. The matrix is block diagonal, since a new level is in one fold.
        z = (whitening @ self._loadings(hyper)[self.order] / hyper[0, 0]).tocoo()
        owner = np.zeros(z.shape[1], int)
        owner[z.col] = codes[z.row]
        z = z.tocsc()
        inner = splu((eye_array(len(owner)) + z.T @ z).tocsc(), "MMD_AT_PLUS_A", 0.0)
        projected, logs = z.T @ white, np.log(np.abs(inner.U.diagonal()))[inner.perm_c]
        return found + np.bincount(owner, projected * inner.solve(projected) - logs, len(found)) / 2

    def _loadings(self, hyper: np.ndarray) -> csr_array:
        """Return what each row loads on the standardised random effects of new levels."""
        problem, parts = self.problem, []
        where = problem.coordinates
        groups = zip(where.groupings, where.framed(self.rows.groups), self.new, strict=True)
        for grouping, members, new in (each for each in groups if each[2].any()):
            at, level = np.flatnonzero(new), np.unique(members.codes[new], return_inverse=True)[1]
            for k, own in covariances_of(problem, grouping):
                covariance = problem.covariances[k]
                root = covariance.root(hyper[:, problem.hypers.places[covariance]])[0]
                for values in (members.values[at][:, list(own)] @ root).T:
                    parts.append(csr_array((values, (at, level)), (len(new), level.max() + 1)))
        return hstack(parts, format="csr")


def _by_newton(fitted: Fitted, folds: _Folds) -> HeldOutGroups:
    """Influential folds get a density of NaN."""
    problem, codes = folds.problem, folds.codes
    hypers, solved = problem.hypers, solver(problem)
    joint = problem.only_sigma and not has_no_joint_mode(problem)

    def log_posterior(points: np.ndarray) -> np.ndarray:
        values = hypers.folded(points)
        return solved.log_likelihood(values) + hypers.log_prior(values, mode=True)

    def evaluate(hyper: np.ndarray) -> tuple[np.ndarray, ...]:
        part, residual = folds.left_out(hyper, solved.conditional(hyper), joint)
        return part, folds.log_density(hyper, residual), residual

    part, elpd, residual = evaluate(mode := _mode(fitted.posterior))
    moved, curved = 0 * part, np.zeros(len(part), bool)
    if hypers.estimated:
        centre = _unfolded(hypers, mode[0])
        curvatures, axes = np.linalg.eigh(_curvature(newton.guarded(log_posterior), centre))
        for axis in (axes / np.sqrt(np.maximum(curvatures, 1))).T:
            up, down = (evaluate(hypers.folded(centre[None] + s * axis)) for s in (_STEP, -_STEP))
            fraction = (2 * part - up[0] - down[0]) / _STEP**2
            step = (down[0] - up[0]) / (2 * _STEP) / (1 - fraction)
            elpd = elpd + step * (up[1] - down[1]) / (2 * _STEP)
            residual = residual + step[codes] * (up[2] - down[2]) / (2 * _STEP)
            moved, curved = moved + step**2, curved | (np.abs(fraction) > _INFLUENTIAL)
    elpd[curved | ~(moved < _INFLUENTIAL**2)] = np.nan
    return HeldOutGroups(elpd, moved, residual)


def _curvature(log_density: Any, at: np.ndarray) -> np.ndarray:
    """Return minus the Hessian, by central differences."""
    steps = 1e-3 * np.eye(len(at))
    sums, differences = steps[:, None] + steps, steps[:, None] - steps
    across, along = (log_density(at + s) + log_density(at - s) for s in (differences, sums))
    return np.nan_to_num(across - along, posinf=0, neginf=0) / 4e-6


def _unfolded(hypers: Hypers, values: np.ndarray) -> np.ndarray:
    """Invert `Hypers.folded` by bisection."""
    low, high = np.outer([-25, 25], np.ones(len(hypers.estimated)))
    for _ in range(60):
        middle = (low + high) / 2
        above = (hypers.bound(np.sinh(middle)[None])[0][0] > values)[list(hypers.estimated)]
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return hypers.as_folded(np.sinh(low))
