"""Gaussian noise that may be heteroscedastic, and autocorrelated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslin._hyperparameters import Domain, Parameter, Unit, Vanishing
from bayeslin._likelihoods import Gaussian
from bayeslin._model.autoregression import Episodes, Process
from bayeslin._priors import Flat, ScalePrior
from bayeslin._sufficient.lagged import Lagged, RowBlock


class NoiseSmooth(NamedTuple):
    """A smooth in the log of the sd."""

    name: str
    columns: np.ndarray
    prior: ScalePrior


@dataclass(frozen=True, eq=False)
class NoisePriors:
    """Row i has the sd ``sigma * exp((z_i - centre) @ gamma)``, for inference's sigma."""

    names: tuple[str, ...]  # of z's k columns
    centre: np.ndarray
    rotation: np.ndarray  # (k, k): takes the overall effects to gamma
    priors: tuple[Any, ...]  # for each column; None in a smooth
    overall: tuple[bool, ...]  # whether each is on the overall effect, and not on gamma
    smooth_sds: tuple[NoiseSmooth, ...]
    partial: tuple[Any, ...]  # for each partial autocorrelation
    stated_sigma: bool  # whether sigma's prior is on its value at z = 0


class _Share(Domain):
    """From 0 to 1: at uneven times, a negative correlation has no meaning."""

    ends = (0.0, 1.0)

    def bound(self, free: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray]:
        value, slope = Unit().bound(free, typical)
        return (1 + value) / 2, slope - np.log(2)


@dataclass(frozen=True, eq=False, kw_only=True)
class Structured(Gaussian):
    """Its own values are sigma, one for each column of z, the smooths' sds, and the partials.

    A smooth's coefficients are held in rough units of their posterior sd, given the smooth's. That
    removes the funnel at an sd of 0, and makes the joint mode Laplace's estimate of the marginal.
    """

    model: NoisePriors
    summary: Lagged

    constant = False

    @property
    def order(self) -> int:
        return self.summary.p

    @cached_property
    def _sizes(self) -> np.ndarray:
        r = self.summary.moments.r
        sizes = np.linalg.norm(r[1:, 1:-1] @ self.model.rotation, axis=0) / r[0, 0]
        return np.where(sizes > 0, sizes, 1)

    @property
    def _others(self) -> tuple[Parameter, ...]:
        model, found = self.model, []
        for name, prior, size in zip(model.names, model.priors, self._sizes, strict=True):
            typical = 0.5 / size if prior else max(np.sqrt(self.summary.moments.n) / 8, 1)
            found.append(Parameter(f"log_sigma[{name}]", "noise", Domain(), prior, typical))
        for name, columns, prior in model.smooth_sds:
            typical = 0.5 / float(np.linalg.norm(self._sizes[columns]))
            found.append(Parameter(f"sd(log_sigma[{name}])", "scale", Vanishing(), prior, typical))
        support = Unit() if self.summary.clock is None or self.summary.clock.signed else _Share()
        found += [
            Parameter(f"ar[{k}]", "noise", support, p) for k, p in enumerate(model.partial, 1)
        ]
        return tuple(found)

    @cached_property
    def plausible_partial(self) -> float:
        """A first partial autocorrelation near which the likelihood is not flat.

        Across gaps of many steps, any value far from ±1 leaves no correlation at all.
        """
        gaps = self.summary.gaps[self.episodes.wanted]
        gaps = gaps[np.isfinite(gaps)]
        unit_gaps = self.summary.moments.n - len(self.episodes.wanted)
        if len(gaps) <= unit_gaps or (typical := np.median(gaps)) < 2:
            return 0.0
        return float(0.5 ** (1 / typical))

    def starts(self) -> list[np.ndarray]:
        if not (self.order and self.plausible_partial):
            return []
        (low, high), first = self.parameters[-1].support.ends, len(self.parameters) - self.order
        partials = [v for v in (self.plausible_partial, -self.plausible_partial) if v > low]
        free = np.arctanh(2 * (np.array(partials) - low) / (high - low) - 1)
        return list(np.outer(free, np.arange(len(self.parameters)) == first))

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first = 1 + len(self.model.names)
        second = first + len(self.model.smooth_sds)
        return values[:, 1:first], values[:, first:second], values[:, second:]

    def _units(self, sds: np.ndarray) -> np.ndarray:
        """Return each coordinate's multiplier, over its smooth's sd; 1 outside the smooths."""
        found = np.ones((len(sds), len(self.model.names)))
        for smooth_sd, sd in zip(self.model.smooth_sds, sds.T, strict=True):
            information = 2 * self.summary.moments.n * self._sizes[smooth_sd.columns] ** 2
            found[:, smooth_sd.columns] = (1 + sd[:, None] ** 2 * information) ** -0.5
        return found

    def gamma(self, values: np.ndarray) -> np.ndarray:
        held, sds, _ = self._split(values)
        overall = held * self._units(sds)
        for smooth_sd, sd in zip(self.model.smooth_sds, sds.T, strict=True):
            overall[:, smooth_sd.columns] *= sd[:, None]
        return overall @ self.model.rotation.T

    def process(self, values: np.ndarray) -> Process:
        return Process(self._split(values)[2])

    def innovation(self, values: np.ndarray) -> np.ndarray:
        return (1 - self._split(values)[2] ** 2).prod(axis=1)

    def log_factors(self, values: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return the log of the sd over sigma for (k, n) columns, (K, n)."""
        return self.gamma(values) @ (z - self.model.centre[:, None])

    def log_prior(self, values: np.ndarray, mode: bool = False) -> np.ndarray:
        model, (held, sds, partial), gamma = self.model, self._split(values), self.gamma(values)
        total, units = np.zeros(len(values)), self._units(sds)
        if not isinstance(self.sigma, float):
            shift = -gamma @ model.centre * model.stated_sigma
            total += self.sigma._log_density(values[:, 0] * np.exp(shift)) + shift * (not mode)
        for k, (prior, overall) in enumerate(zip(model.priors, model.overall, strict=True)):
            if prior is None:
                total += (
                    np.log(units[:, k] / np.sqrt(2 * np.pi)) - (held[:, k] * units[:, k]) ** 2 / 2
                )
            else:
                total += prior._log_density(held[:, k] if overall else gamma[:, k])
        for smooth_sd, sd in zip(model.smooth_sds, sds.T, strict=True):
            total += smooth_sd.prior._log_density(sd)
        for prior, own, mass in zip(model.partial, partial.T, self._partial_masses, strict=True):
            total += prior._log_density(own) - mass
        return total

    @property
    def _grid(self) -> np.ndarray:
        low, high = self.parameters[-1].support.ends
        return low + (high - low) * (np.arange(4000) + 0.5) / 4000

    @cached_property
    def _partial_masses(self) -> list[float]:
        """The log of each prior's mass within the partial's range."""
        masses = [np.exp(prior._log_density(self._grid)).sum() for prior in self.model.partial]
        return [np.log(mass * (self._grid[1] - self._grid[0])) for mass in masses]

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        model = self.model
        sds = np.reshape(
            [smooth_sd.prior._draw(rng, size) for smooth_sd in model.smooth_sds], (-1, size)
        ).T
        held = rng.standard_normal((size, len(model.names))) / self._units(sds)
        for k, prior in enumerate(model.priors):
            if prior is not None:
                held[:, k] = prior._draw(rng, size)
        # Each prior describes a row of the identity or of the rotation.
        held = np.linalg.solve(
            np.where(np.c_[list(model.overall)], np.eye(len(model.rotation)), model.rotation),
            held.T,
        ).T
        shares = [np.exp(prior._log_density(self._grid)) for prior in model.partial]
        partial = [rng.choice(self._grid, size, p=each / each.sum()) for each in shares]
        sigma = (
            np.full(size, self.sigma)
            if isinstance(self.sigma, float)
            else self.sigma._draw(rng, size)
        )
        values = np.column_stack([sigma, held, sds, *partial])
        values[:, 0] *= np.exp(self.gamma(values) @ model.centre * model.stated_sigma)
        return values

    def reported(self, values: np.ndarray) -> np.ndarray:
        gamma = self.gamma(values)
        sigma = values[:, 0] * np.exp(np.minimum(-gamma @ self.model.centre, 300))
        return np.column_stack(
            [sigma, gamma, self._split(values)[1], self.process(values).coefficients]
        )

    @property
    def improper(self) -> bool:
        return any(isinstance(prior, Flat) for prior in self.model.priors)

    @cached_property
    def episodes(self) -> Episodes:
        return Episodes(self.summary.p, self.summary.gaps, np.flatnonzero(~self.summary.done))

    @cached_property
    def codes(self) -> np.ndarray:
        """The levels of the rows that `whitened` gives."""
        return np.hstack(
            [self.summary.packed.codes[0], self.summary.held.codes[:, self.episodes.wanted]]
        )

    def whitened(
        self, values: np.ndarray, packed: RowBlock, held: RowBlock
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (K, w, m) rows with independent noise of sd sigma, and the log of the Jacobian².

        The row blocks are the summary's, with any combinations of their columns.
        """
        moments, process = self.summary.moments, self.process(values)
        gamma, centre = self.gamma(values), self.model.centre
        volume = 2 * moments.n * gamma @ (moments.means[:-1] - centre)
        weights = np.column_stack([np.ones(len(values)), -process.coefficients])
        weights /= np.sqrt(process.innovation)[:, None]

        def scaled(columns: np.ndarray, z: np.ndarray, weight: Any) -> np.ndarray:
            weight = weight * np.exp(gamma @ (centre[:, None] - z)) if len(z) else weight
            return columns * weight[:, None]

        rows = scaled(packed.columns[0], packed.z[0], weights[:, :1])
        for lag in range(1, weights.shape[1]):
            rows += scaled(packed.columns[lag], packed.z[lag], weights[:, lag, None])
        if not process.p:
            return rows, volume
        more, variances = self.episodes.innovations(
            process, scaled(held.columns, held.z, np.ones((1, 1)))
        )
        volume += np.log(variances).sum(axis=1) + (moments.n - more.shape[2]) * np.log(
            process.innovation
        )
        return np.concatenate([rows, more], axis=2), volume
