"""Stationary autoregressions with a variance of 1, for K sets of partial autocorrelations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin._terms.series import runs

_OFTEN, _SHORT = 6, 24  # episodes with the same gaps, and their rows, for one filter to serve all


class Process:
    """Its state is the last p values, the latest first."""

    def __init__(self, partial: np.ndarray) -> None:
        count, self.p = partial.shape
        self.coefficients, self.innovation = np.zeros((count, 0)), np.ones(count)
        self._lags = np.ones((count, self.p + 1))
        self.shorter = []  # the coefficients and error variance from fewer than p earlier values
        for k, own in enumerate(partial.T):  # Levinson and Durbin's recursion
            self.shorter.append((self.coefficients, self.innovation))
            earlier = (self.coefficients * self._lags[:, k:0:-1]).sum(axis=1)
            self._lags[:, k + 1] = earlier + own * self.innovation
            shorter = self.coefficients - own[:, None] * self.coefficients[:, ::-1]
            self.coefficients = np.column_stack([shorter, own])
            self.innovation = self.innovation * (1 - own) * (1 + own)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the state, (K, p, p)."""
        return self._lags[:, np.abs(np.subtract.outer(range(self.p), range(self.p)))]

    def transition(self, gaps: np.ndarray) -> np.ndarray:
        """Return the (K, G, p, p) matrices that carry the state's mean over these many steps.

        Only for p = 1 do gaps count to a fraction of a step.
        """
        known = np.isfinite(gaps)
        whole = np.round(np.where(known, np.minimum(gaps, 2.0**60), 0)).astype(np.int64)
        if self.p == 1:
            rho = self.coefficients
            return (np.abs(rho) ** gaps * np.where(whole % 2, np.sign(rho), 1) * known)[
                ..., None, None
            ]
        power = np.tile(np.eye(self.p, k=-1), (len(self._lags), 1, 1, 1))
        power[:, 0, 0] = self.coefficients
        found = np.tile(np.eye(self.p) * known[:, None, None], (len(power), 1, 1, 1))
        for bit in range(int(whole.max(initial=0)).bit_length()):
            at = (whole >> bit) % 2 == 1
            found[:, at], power = found[:, at] @ power, power @ power
        return found

    def correlation(self, gaps: np.ndarray) -> np.ndarray:
        """Return (K, *gaps.shape)."""
        distinct, which = np.unique(np.abs(gaps), return_inverse=True)
        found = (self.transition(distinct)[:, :, 0] * self.covariance[:, None, 0]).sum(axis=2)
        return found[:, which.reshape(gaps.shape)]

    def moves(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `transition`, and the covariance of what it leaves unexplained."""
        carried, whole = self.transition(gaps), self.covariance[:, None]
        return carried, whole - carried @ whole @ carried.mT

    def simulate(self, gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a path for each set, (K, n), over rows in order with these gaps before them."""
        found, rank = np.empty((len(self._lags), len(gaps))), runs(np.isfinite(gaps))
        starts = np.flatnonzero(rank == 0)
        lengths = np.diff(starts, append=len(gaps))
        state, known = np.zeros((len(found), len(starts), self.p, 1)), {}
        for k in range(lengths.max(initial=0)):
            live = np.flatnonzero(lengths > k)
            at = starts[live] + k
            distinct, which = np.unique(gaps[at], return_inverse=True)
            if (key := distinct.tobytes()) not in known:
                carried, rest = self.moves(distinct)
                values, axes = np.linalg.eigh(rest)
                known = {key: (carried, axes * np.sqrt(values.clip(0))[..., None, :])}
            carried, root = (each[:, which] for each in known[key])
            state[:, live] = carried @ state[:, live] + root @ rng.standard_normal(
                state[:, live].shape
            )
            found[:, at] = state[:, live, 0, 0]
        return found


@dataclass(frozen=True, eq=False)
class Episodes:
    """Rows to predict from all the earlier ones in their series, by Kalman's filter.

    After p unbroken steps the state is known, and nothing earlier matters. So the filter starts
    afresh there, and runs over all such episodes side by side.
    """

    p: int
    gaps: np.ndarray  # (n,), of rows in order
    wanted: np.ndarray  # the rows' numbers

    @cached_property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's first place among the wanted rows, and its length, the longest first."""
        known = runs(self.gaps == 1)[self.wanted - 1] >= self.p - 1
        starts = np.flatnonzero(known | np.isinf(self.gaps[self.wanted]))
        lengths = np.diff(starts, append=len(self.wanted))
        order = np.argsort(-lengths, kind="stable")
        return starts[order], lengths[order]

    @property
    def longest(self) -> int:
        return int(self.spans[1].max(initial=0))

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, ...]:
        return np.unique(self.gaps[self.wanted], return_inverse=True)

    @cached_property
    def _patterns(self) -> tuple[list[np.ndarray], np.ndarray]:
        """Sets of episodes with like gaps, as after weekends, and which episodes are in none."""
        (starts, lengths), found = self.spans, []
        alone = np.ones(len(starts), bool)
        for length in np.unique(lengths[lengths <= _SHORT])[::-1]:
            own = np.flatnonzero(lengths == length)
            at = starts[own, None] + np.arange(length)
            _, kind, counts = np.unique(
                self._distinct[1][at], axis=0, return_inverse=True, return_counts=True
            )
            kind = kind.ravel()
            found += [at[kind == k].T for k in np.flatnonzero(counts >= _OFTEN)]
            alone[own] = counts[kind] < _OFTEN
        return found, alone

    @cached_property
    def _heads(self) -> list[np.ndarray] | None:
        """The wanted rows by place in their series, if all are among its first p, unbroken."""
        rank = runs(self.gaps == 1)[self.wanted]
        if rank.max(initial=0) >= self.p or np.isfinite(self.gaps[self.wanted - rank]).any():
            return None
        return [np.flatnonzero(rank == k) for k in range(self.p)]

    def _of_heads(
        self, process: Process, values: np.ndarray, heads: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        errors = np.empty((len(process.innovation), values.shape[1], len(self.wanted)))
        variances = np.empty(errors[:, 0].shape)
        for at, (coefficients, variance) in zip(heads, process.shorter, strict=True):
            error = values[..., self.wanted[at]]
            for lag, own in enumerate(coefficients.T, 1):
                error = error - own[:, None, None] * values[..., self.wanted[at] - lag]
            errors[..., at], variances[:, at] = (
                error / np.sqrt(variance)[:, None, None],
                variance[:, None],
            )
        return errors, variances

    def innovations(self, process: Process, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take (K or 1, w, n) values to the wanted rows' standardised errors and variances."""
        distinct, which = self._distinct
        if self.p == 1:
            carried = process.transition(distinct)[:, which, 0, 0]
            variance = (1 - carried) * (1 + carried)
            error = values[..., self.wanted] - carried[:, None] * values[..., self.wanted - 1]
            return error / np.sqrt(variance)[:, None], variance
        if self._heads is not None:
            return self._of_heads(process, values, self._heads)
        moves, (patterns, alone) = process.moves(distinct), self._patterns
        errors, variances = self._filtered(moves, values, *(each[alone] for each in self.spans))
        if not patterns:
            return errors, variances
        # The filter is linear. Rows that lie a whole episode apart can share a probe of it.
        width, rows = len(patterns[0]) + self.p, np.arange(len(self.gaps))
        probes = (rows % width == np.arange(width)[:, None])[None].astype(float)
        firsts = np.array([(at[0, 0], len(at)) for at in patterns]).T
        weights, shared = self._filtered(moves, probes, *firsts)
        for at in patterns:
            read = self.wanted[at[0]] + np.arange(-self.p, len(at))[:, None]
            own = weights[:, read[:, :1] % width, at[:, 0]].mT * (read[:, 0] >= 0)
            errors[..., at] = own[:, None] @ values[..., read]
            variances[:, at] = shared[:, at[:, :1]]
        return errors, variances

    def _filtered(
        self,
        moves: tuple[np.ndarray, ...],
        values: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill in `innovations` for these episodes, the longest first."""
        (carried, rest), which = moves, self._distinct[1]
        before = np.maximum(self.wanted[starts, None] - 1 - np.arange(self.p), 0)
        mean, spread = (
            np.moveaxis(values[..., before], 1, -1),
            np.zeros((1, len(starts), self.p, self.p)),
        )
        errors = np.empty((len(carried), values.shape[1], len(self.wanted)))
        variances = np.empty(errors[:, 0].shape)
        for k, live in enumerate((-lengths).searchsorted(-np.arange(lengths.max(initial=0)))):
            at = starts[:live] + k
            move = carried[:, which[at]]
            mean, spread = (
                move @ mean[:, :live],
                move @ spread[:, :live] @ move.mT + rest[:, which[at]],
            )
            error = values[..., self.wanted[at]].mT - mean[:, :, 0]
            errors[..., at] = (error / np.sqrt(spread[..., 0, :1])).mT
            variances[:, at], gain = spread[..., 0, 0], spread[..., :1] / spread[..., :1, :1]
            mean, spread = mean + gain * error[:, :, None], spread - gain * spread[:, :, :1]
        return errors, variances
