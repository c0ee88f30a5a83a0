"""The coefficients left once nested groupings are eliminated, solved by one dense Cholesky."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from bayeslin._model import Problem
from bayeslin._solve.decompose import residuals
from bayeslin._solve.nested_levels import Effects

_LEAST_SD = 1e-100  # over sigma; it stands in for 0
_BATCHED = 48  # up to this width, one call for all the nodes beats one for each


class Factored(NamedTuple):
    """The Cholesky factor at K nodes, and what the marginal likelihood takes from it."""

    lower: np.ndarray  # y's row included
    log_volume: np.ndarray  # half the log determinant of posterior precision times prior covariance
    total: np.ndarray  # y's sum of squares, before this block is fitted
    explained: np.ndarray


class DenseBlock:
    """Its columns are the crossed groupings' effects, then u, then y.

    The problem's own columns are ``centre + basis @ u``. Those with no estimated sd are fitted,
    whitened and taken out of the others first, so that squaring them loses no digits.
    """

    def __init__(self, problem: Problem, crossed: Sequence[Effects]) -> None:
        p, sigma, self.hypers = problem.size, problem.typical_sigma(), problem.hypers
        self.crossed = sum(each.places.size for each in crossed)
        self.places = np.concatenate([*(each.places.ravel() for each in crossed), np.arange(p)])
        spot = np.empty(problem.count, np.intp)
        spot[self.places] = np.arange(len(self.places))
        own = [each for each in problem.covariances if each.block.columns[0] < p]
        sets = [*(s for each in crossed for s in each.sets), *own]
        self.sets = [(s, self.hypers.places[s], _span(spot[s.block.columns])) for s in sets]

        self.centre, self.basis, unpenalised = np.zeros(p), np.eye(p), np.ones(p, bool)
        for each in own:
            self.centre[each.block.columns], unpenalised[each.block.columns] = each.block.loc, False
        stacked = np.vstack([problem.scaled_rows, sigma * problem.fixed_rows])
        q, r = np.linalg.qr(stacked[:, :-1][:, unpenalised])
        inverse = solve_triangular(r, np.eye(len(r))) if len(r) else r
        self.centre[unpenalised] = inverse @ (q.T @ residuals(stacked, self.centre))
        self.basis[np.ix_(unpenalised, ~unpenalised)] = -inverse @ (
            q.T @ stacked[:, :-1][:, ~unpenalised]
        )
        self.basis[np.ix_(unpenalised, unpenalised)] = inverse

        fixed = self.in_basis(problem.fixed_rows)
        self.prior, self.count = fixed.T @ fixed, problem.scaled_count - unpenalised.sum()
        priors = np.vstack([problem.scaled_rows[p + 1 :], problem.fixed_rows])[:, :-1][
            :, unpenalised
        ]
        proper = np.linalg.slogdet(priors)[1] if len(priors) == unpenalised.sum() else 0.0
        self.constant = proper - np.log(np.abs(r.diagonal())).sum()

    def in_basis(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([rows[:, :-1] @ self.basis, residuals(rows, self.centre)])

    def factor(self, gram: np.ndarray, hyper: np.ndarray) -> Factored:
        """Add the priors to the cross products, which are overwritten, and factorise them."""
        sigma, diagonal = self.hypers.sigma(hyper), np.einsum("kii->ki", gram)
        gram[:, self.crossed :, self.crossed :] += sigma[:, None, None] ** 2 * self.prior
        for view in (gram, gram.mT):
            self._times_root(hyper, view, transposed=True)
        volume = np.zeros(len(hyper))
        for covariance, own, at in self.sets:
            # Independent coefficients need no pass over the matrix: their prior is on its diagonal.
            sds = np.ones((*diagonal[:, at].shape, 1))
            if covariance.effects == 1:
                covariance.times_root(hyper[:, own], sigma, sds)
            sds = sds[..., 0].clip(_LEAST_SD)
            diagonal[:, at] += sds**-2
            volume += np.log(sds).sum(axis=1)
        # The last pivot is not used, and must not fail when the fit is close.
        total, diagonal[:, -1] = diagonal[:, -1].copy(), 1e300
        lower = _cholesky(gram)
        volume += np.log(np.einsum("kii->ki", lower)[:, :-1]).sum(axis=1)
        return Factored(lower, volume, total, (lower[:, -1, :-1] ** 2).sum(axis=1))

    def solved(self, lower: np.ndarray, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means, (K, r), and roots of the covariances, (K, r, r)."""
        r = lower.shape[1] - 1
        root = np.empty((len(lower), r, r))
        for k, each in enumerate(lower if r else ()):
            root[k] = dtrtri(each[:-1, :-1].T)[0]
        root *= np.tri(r).T
        self._times_root(hyper, root)
        mean = (root @ lower[:, -1, :-1, None])[..., 0]
        root *= self.hypers.sigma(hyper)[:, None, None]
        return mean, root

    def _times_root(self, hyper: np.ndarray, rows: np.ndarray, transposed: bool = False) -> None:
        for covariance, own, at in (each for each in self.sets if each[0].effects > 1):
            part = rows[:, at]
            covariance.times_root(hyper[:, own], self.hypers.sigma(hyper), part, transposed)
            if not isinstance(at, slice):
                rows[:, at] = part


def _span(places: np.ndarray) -> slice | np.ndarray:
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """Factorise in place from the lower triangles. A failure gives NaN."""
    if matrices.shape[1] <= _BATCHED:
        try:
            return np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            pass
    for each in matrices:
        if dpotrf(each.T, overwrite_a=True, clean=False)[1]:
            each[:] = np.nan
    return matrices
