"""The Normal posterior of the coefficients given the scales, at many scales at once.

Both families write phi = centre + basis @ u, in a basis where a node costs O(p), not O(p³).
``sds`` has shape (K, 1) for sigma alone and (K, 2) with an estimated sd.
"""

from dataclasses import dataclass

import numpy as np

from bayeslin._numerics.triangular import r_factor

# Cells in one batch of the nodes' small matrices.
_BATCH_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Nodes:
    """K Normals over u. Its first q entries are independent given the last f.

    The last f are ``mean + root @ z``; each of the first q is its mean, plus noise of the given
    variance, less ``gain`` times ``coupling @ root @ z``.
    """

    means: np.ndarray  # (K, q + f)
    variances: np.ndarray  # (K, q)
    gain: np.ndarray  # (K, q)
    coupling: np.ndarray  # (q, f)
    root: np.ndarray  # (K, f, f)

    def variance_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the variance of ``rows @ u`` at each node, (N, K)."""
        q, f = self.coupling.shape
        variance = (self.variances @ np.square(rows[:, :q].T)).T
        if not f:
            return variance
        step = max(_BATCH_CELLS // (f * len(self.gain)), 16)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            direct = (part[:, None, :q] * self.coupling.T).reshape(-1, q) @ self.gain.T
            loading = part[:, q:, None] - direct.reshape(len(part), f, len(self.gain))
            spread = self.root.mT @ np.ascontiguousarray(loading.T)
            variance[start : start + step] += np.einsum("kjn,kjn->nk", spread, spread)
        return variance

    def covariance(self, weights: np.ndarray) -> np.ndarray:
        """Return the covariance of u under the mixture of the nodes."""
        q, f = self.coupling.shape
        spread = (self.means - weights @ self.means) * np.sqrt(weights)[:, None]
        total = spread.T @ spread
        total[np.diag_indices(q)] += weights @ self.variances
        for column in range(f):
            last = self.root[:, :, column] * np.sqrt(weights)[:, None]
            shared = np.hstack([-self.gain * (last @ self.coupling.T), last])
            total += shared.T @ shared
        return total

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return one draw of u from each node."""
        last = (self.root @ rng.standard_normal((*self.root.shape[:2], 1)))[..., 0]
        first = np.sqrt(self.variances) * rng.standard_normal(self.variances.shape)
        return self.means + np.hstack([first - self.gain * (last @ self.coupling.T), last])


@dataclass(frozen=True, eq=False)
class Pencil:
    """Sigma alone varies. With t = (reference / sigma)², −2 log density is, up to a constant,

    t·(‖data·u − target‖² + data_rest) + Σ(prior·u)² − 2·pull·u + prior_rest + count·log(1 / t).
    """

    centre: np.ndarray
    basis: np.ndarray
    reference: float
    data: np.ndarray
    target: np.ndarray
    data_rest: float
    prior: np.ndarray
    pull: np.ndarray
    prior_rest: float
    count: int
    constant: float

    def _solve(self, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        t = (self.reference / sds[:, :1]) ** 2
        precision = t * self.data**2 + self.prior**2
        return t, precision, (t * self.data * self.target + self.pull) / precision

    def log_likelihood(self, sds: np.ndarray) -> np.ndarray:
        """Return log p(y | sigma), the coefficients integrated out."""
        t, precision, mean = self._solve(sds)
        # data·mean − target, written so that nothing cancels when t is huge.
        residual = (self.data * self.pull - self.prior**2 * self.target) / precision
        terms = t * residual**2 + (self.prior**2 * mean - 2 * self.pull) * mean + np.log(precision)
        t = t[:, 0]
        total = terms.sum(axis=1) + t * self.data_rest + self.prior_rest - self.count * np.log(t)
        return self.constant - total / 2

    def at(self, sds: np.ndarray) -> Nodes:
        _, precision, mean = self._solve(sds)
        empty = np.empty((len(self.data), 0)), np.empty((len(sds), 0, 0))
        return Nodes(mean, 1 / precision, np.zeros_like(mean), *empty)


@dataclass(frozen=True, eq=False)
class Arrow:
    """Sigma and one block's sd vary. The block's q columns are rotated to be orthogonal.

    Row j of ``linked`` is the residual singular_j·u_j + a·(the other f entries of u) − b.
    """

    centre: np.ndarray
    basis: np.ndarray
    singular: np.ndarray  # (q,)
    linked: np.ndarray  # (q, f + 1): [a | b], with sd sigma
    unlinked: np.ndarray  # (at most f + 1, f + 1), with sd sigma
    fixed: np.ndarray  # (at most f, f + 1), with sd 1
    count: int
    constant: float

    def _solve(self, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Integrate the block out: return the linked rows' variances and the others' factor."""
        variance = sds[:, :1] ** 2 + (sds[:, 1:] * self.singular) ** 2
        rows = np.vstack([self.linked, self.unlinked, self.fixed])
        noise = np.repeat(sds[:, :1], len(self.unlinked), axis=1)
        sd = np.hstack([np.sqrt(variance), noise, np.ones((len(sds), len(self.fixed)))])
        batches = np.array_split(sd, min(len(sd), 1 + len(sd) * rows.size // _BATCH_CELLS))
        return variance, np.vstack([r_factor(rows / b[..., None]) for b in batches])

    def log_likelihood(self, sds: np.ndarray) -> np.ndarray:
        """Return log p(y | sigma, sd), the coefficients integrated out."""
        variance, factor = self._solve(sds)
        diagonal = np.abs(np.diagonal(factor, axis1=1, axis2=2))
        with np.errstate(divide="ignore"):
            volume = np.log(diagonal[:, :-1]).sum(axis=1) + np.log(variance).sum(axis=1) / 2
        noise = (self.count - len(self.singular)) * np.log(sds[:, 0])
        return np.where(
            np.isfinite(volume), self.constant - noise - volume - diagonal[:, -1] ** 2 / 2, -np.inf
        )

    def at(self, sds: np.ndarray) -> Nodes:
        variance, factor = self._solve(sds)
        root = np.linalg.inv(factor[:, :-1, :-1])
        last = (root @ factor[:, :-1, -1:])[..., 0]
        shrunk = sds[:, 1:] ** 2 / variance
        gain, coupling = shrunk * self.singular, self.linked[:, :-1]
        first = gain * (self.linked[:, -1] - last @ coupling.T)
        return Nodes(np.hstack([first, last]), shrunk * sds[:, :1] ** 2, gain, coupling, root)
