"""Local polynomial regression, in blocks that stay in cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayeslin._classic.local.estimates import Estimates
from bayeslin._classic.local.kernels import Gaussian, Tricube
from bayeslin._threads import on_all_cores

_BLOCK = 2**17  # numbers in one block's basis
_DEPENDENT = 1e-10  # a term with less than this fraction of its square left is redundant
_MAX_VARIANCE = 1e8  # a term that adds more than this many sigma² of variance is not determined


@dataclass(frozen=True, eq=False)
class LocalPolynomial:
    """A local polynomial smoother. Distances are measured in ``x``, predictors over ``units``."""

    x: np.ndarray  # (n, d), sorted by column `axis`
    y: np.ndarray  # (n,)
    units: np.ndarray  # (d,)
    axis: int
    tree: Any  # a KD-tree of x
    degree: int
    kernel: Gaussian | Tricube

    def at(self, queries: np.ndarray) -> Estimates:
        """Return the estimates at predictors of shape (m, d)."""
        scaled = queries / self.units
        return self._estimate(scaled, self.tree.query(scaled)[0], None)

    def leave_out(self, rows: np.ndarray) -> Estimates:
        """Return the estimate at each of these training rows from all the other rows."""
        return self._estimate(self.x[rows], self.tree.query(self.x[rows], k=2)[0][:, 1], rows)

    def _estimate(
        self, queries: np.ndarray, nearest: np.ndarray, own: np.ndarray | None
    ) -> Estimates:
        m = len(queries)
        out = Estimates(np.empty(m), np.empty(m), np.empty(m), np.empty(m, bool), np.empty(m, bool))
        terms = _terms(self.x.shape[1], self.degree)

        def fill(job: tuple[np.ndarray, slice]) -> None:
            block, window = job
            skip = None if own is None else own[block] - window.start
            x, y = self.x[window], self.y[window]
            parts = _fit_block(x, y, queries[block], skip, terms, self.kernel)
            for whole, part in zip(out, parts, strict=True):
                whole[block] = part

        on_all_cores(fill, list(self._blocks(queries, nearest, _BLOCK // len(terms))))
        return out

    def _blocks(
        self, queries: np.ndarray, nearest: np.ndarray, pairs: int
    ) -> Iterator[tuple[np.ndarray, slice]]:
        """Yield runs of neighbouring queries, each with the slice of rows that it can reach."""
        line, order = self.x[:, self.axis], np.argsort(queries[:, self.axis])
        at = queries[order, self.axis]
        radius = self.kernel.radius(self.x, queries, nearest)[order] * (1 + 1e-9)
        low = np.searchsorted(line, at - radius, "left").tolist()
        high = np.searchsorted(line, at + radius, "right").tolist()
        start = 0
        while start < len(order):
            stop, first, last = start + 1, low[start], high[start]
            while stop < len(order):
                wider = min(first, low[stop]), max(last, high[stop])
                if (wider[1] - wider[0]) * (stop + 1 - start) > pairs:
                    break
                stop, (first, last) = stop + 1, wider
            yield order[start:stop], slice(first, last)
            start = stop


def _terms(dimensions: int, degree: int) -> list[tuple[int, ...]]:
    """Return each monomial as the predictors that it multiplies, lowest degree first."""
    columns = range(dimensions)
    return [t for k in range(degree + 1) for t in combinations_with_replacement(columns, k)]


def _basis(x: np.ndarray, centres: np.ndarray, terms: list[tuple[int, ...]]) -> np.ndarray:
    """Return the monomials (terms, m, n) of x (d, 1 or m, n) minus centres (d, m, 1)."""
    basis = np.empty((len(terms), centres.shape[1], x.shape[2]))
    place = {term: j for j, term in enumerate(terms)}
    basis[0] = 1
    for j, term in enumerate(terms[1:], start=1):
        if len(term) == 1:
            np.subtract(x[term[0]], centres[term[0]], out=basis[j])
        else:
            np.multiply(basis[place[term[:-1]]], basis[place[term[-1:]]], out=basis[j])
    return basis


def _fit_block(
    x: np.ndarray,
    y: np.ndarray,
    queries: np.ndarray,
    skip: np.ndarray | None,
    terms: list[tuple[int, ...]],
    kernel: Gaussian | Tricube,
) -> Estimates:
    from scipy.spatial.distance import cdist

    each = np.arange(len(queries))
    squared = cdist(queries, x, "sqeuclidean")
    if skip is not None:
        squared[each, skip] = np.inf
    closest = squared.argmin(axis=1)
    weights, far = kernel.weights(squared, squared[each, closest, None])
    # Centred on the heaviest row, ties are exactly zero and the moments cancel least.
    centres = x[closest].T[:, :, None]
    if 2 * np.count_nonzero(weighted_rows := weights.any(axis=0)) < len(x):
        kept = np.flatnonzero(weighted_rows)
        x, y, weights = x[kept], y[kept], weights[:, kept]
    basis = _basis(x.T[:, None, :], centres, terms).transpose(1, 0, 2)
    target = _basis(queries.T[:, :, None], centres, terms)[:, :, 0].T
    weighted = basis * weights[:, None, :]
    solution, reduced, unknown = _solve(weighted @ basis.transpose(0, 2, 1), target, far)
    influence = (solution[:, None, :] @ weighted)[:, 0]
    variance = np.einsum("mn,mn->m", influence, influence)
    # Read as precisions, the weights give a posterior variance; its excess stands for the bias.
    squared_bias = np.maximum((solution * target).sum(axis=1) - variance, 0)
    return Estimates(influence @ y, variance, np.where(unknown, np.inf, squared_bias), reduced, far)


def _solve(
    gram: np.ndarray, target: np.ndarray, far: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve gram·solution = target by Cholesky, skipping terms that the rows do not determine.

    Also returns where a term was skipped, and where the answer depended on such a term.
    LAPACK has no stacked Cholesky that skips columns.
    """
    m, p = target.shape
    lower, forward, inverse = np.zeros((m, p, p)), np.zeros((m, p)), np.zeros((m, p))
    unknown = np.zeros(m, bool)
    for j in range(p):
        column = gram[:, j:, j] - np.einsum("mik,mk->mi", lower[:, j:, :j], lower[:, j, :j])
        left = target[:, j] - np.einsum("mk,mk->m", lower[:, j, :j], forward[:, :j])
        pivot = column[:, 0]
        keep = (
            (pivot > _DEPENDENT * gram[:, j, j])
            & (left**2 < _MAX_VARIANCE * pivot)
            & ~(far & (j > 0))
        )
        unknown |= ~keep & (np.abs(left) > 1e-6 * np.sqrt(gram[:, j, j]))
        inverse[keep, j] = pivot[keep] ** -0.5
        lower[:, j:, j] = column * inverse[:, j, None]
        forward[:, j] = left * inverse[:, j]
    solution = np.zeros((m, p))
    for j in reversed(range(p)):
        later = np.einsum("mk,mk->m", lower[:, j + 1 :, j], solution[:, j + 1 :])
        solution[:, j] = (forward[:, j] - later) * inverse[:, j]
    return solution, (inverse == 0).any(axis=1), unknown


def polynomial_of(
    x: np.ndarray, y: np.ndarray, units: np.ndarray, degree: int, kernel: Gaussian | Tricube
) -> LocalPolynomial:
    """Sort the rows along their widest predictor, so that each query needs one slice of them."""
    from scipy.spatial import KDTree

    scaled = x / units
    axis = int(scaled.std(axis=0).argmax())
    order = np.argsort(scaled[:, axis], kind="stable")
    scaled = scaled[order]
    return LocalPolynomial(scaled, y[order], units, axis, KDTree(scaled), degree, kernel)
