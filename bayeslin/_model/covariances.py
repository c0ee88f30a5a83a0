"""How the coefficients of a block vary, given its variance components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaln, xlogy

from bayeslin._hyperparameters import ClosedUnit, Component, Parameter, Positive, Vanishing
from bayeslin._model.blocks import Block
from bayeslin._numerics.triangular import r_factor
from bayeslin._priors import Correlated, Directional, Horseshoe, Normal

_FAR = (
    1e5  # the distance from the origin, in sds, past which a reported correlation can round to ±1
)


class _Signed(Vanishing):
    """A correlated effect's sd. Going on through 0 flips its correlations' signs, with no kink."""

    def folded(self, free: np.ndarray, typical: float) -> np.ndarray:
        return typical * np.sinh(free + np.arcsinh(1))


@dataclass(frozen=True, eq=False)
class Covariance(Component):
    """One sd for the whole block. Its columns are those of q effects, one after another."""

    block: Block
    typical_sd: Callable[[Block], float]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return (self._sd(self.block),)

    def _sd(self, block: Block) -> Parameter:
        prior, typical = block.prior.scale, self.typical_sd(block)
        return Parameter(f"sd({block.name})", "scale", Vanishing(), prior, typical, block)

    @property
    def effects(self) -> int:
        return 1

    def root(self, values: np.ndarray) -> np.ndarray:
        """Return (K, q, q), whose product with its transpose is one level's covariance."""
        return values[:, :, None]

    def times_root(
        self, values: np.ndarray, sigma: np.ndarray, rows: np.ndarray, transposed: bool = False
    ) -> None:
        """Multiply (K, columns, m) in place by the root of the block's covariance, over sigma."""
        rows *= (values / sigma[:, None])[:, :, None]

    def sds(self, values: np.ndarray) -> np.ndarray:
        """Return the prior sd of each of some equal runs of the columns, (K, runs)."""
        return values[:, : self.effects]

    def variance_weights(self, multipliers: np.ndarray) -> np.ndarray:
        """Take what a new level's effects multiply, (N, q), to weights on `variances`."""
        return multipliers**2


class Shrinkage(Covariance):
    """The horseshoe. Its other scales, one for each column, belong to the sampler alone."""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        name = f"global_scale({self.block.name})"
        return (Parameter(name, "scale", Positive(), self.block.prior),)


class Tensor(Covariance):
    """A surface's sd in each direction. For a column penalised in both, the smaller prevails."""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        block, prior = self.block, self.block.prior
        # As one sd grows, it frees only the columns that are unpenalised in the other direction.
        return tuple(
            self._sd(Block(f"{block.name}[{name}]", block.columns[share == 1], Normal(0, scale)))
            for name, scale, share in zip(
                prior.directions, prior.scales, prior.penalties, strict=True
            )
        )

    def times_root(
        self, values: np.ndarray, sigma: np.ndarray, rows: np.ndarray, transposed: bool = False
    ) -> None:
        precisions = (values / sigma[:, None]).clip(1e-150, 1e150) ** -2
        rows *= ((precisions @ self.block.prior.penalties) ** -0.5)[:, :, None]

    def sds(self, values: np.ndarray) -> np.ndarray:
        return (values.clip(1e-150, 1e150) ** -2 @ self.block.prior.penalties) ** -0.5


class Correlation(Covariance):
    """The values are the centred effects' sds, then their canonical partial correlations."""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        prior, by = self.block.prior, self.block.name.removeprefix(" + ".join(self._names))
        pieces = zip(self._names, np.split(self.block.columns, self.effects), strict=True)
        sds = [
            replace(self._sd(Block(name + by, columns, Normal(0, scale))), support=_Signed())
            for (name, columns), scale in zip(pieces, prior.scales, strict=True)
        ]
        pairs = zip(*self._pairs, strict=True)
        names = [f"cor({self._names[a]},{self._names[b]}{by})" for a, b in pairs]
        return *sds, *(Parameter(n, "correlation", ClosedUnit(), prior.correlation) for n in names)

    @property
    def _names(self) -> tuple[str, ...]:
        return self.block.prior.effects

    @property
    def effects(self) -> int:
        return len(self._names)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(self.effects, 1)

    @property
    def _powers(self) -> np.ndarray:
        """Under LKJ the partial correlations are independent, with density (1 − z²) ** power."""
        return self.block.prior.correlation.concentration - 1 + self._volume

    @property
    def _volume(self) -> np.ndarray:
        return (self.effects - 2 - self._pairs[0]) / 2

    def root(self, values: np.ndarray) -> np.ndarray:
        q = self.effects
        partial = np.tile(np.eye(q), (len(values), 1, 1))
        partial[:, self._pairs[1], self._pairs[0]] = values[:, q:]
        partial[..., 1:] *= np.sqrt(np.cumprod(1 - partial[..., :-1] ** 2, axis=2))
        return values[:, :q, None] * partial

    def times_root(
        self, values: np.ndarray, sigma: np.ndarray, rows: np.ndarray, transposed: bool = False
    ) -> None:
        root = self.root(values) / sigma[:, None, None]
        root = root.mT if transposed else root
        rows[:] = (root @ rows.reshape(len(rows), self.effects, -1)).reshape(rows.shape)

    def log_prior(self, values: np.ndarray, mode: bool = False) -> np.ndarray:
        prior, q = self.block.prior, self.effects
        centred, left = values[:, :q], 1 - values[:, q:] ** 2
        sds = (
            np.linalg.norm(prior._to_reported @ self.root(values), axis=2)
            if prior.stated
            else centred
        )
        total = sum(scale._log_density(sd) for scale, sd in zip(prior.scales, sds.T, strict=True))
        excess = prior.correlation.concentration - 1
        total += xlogy(self._powers - mode * self._volume, left).sum(axis=1)
        if prior.stated and (power := 2 * excess + q * (not mode)):
            # The covariance's determinant is the same in both frames, which gives both LKJ's
            # density and the Jacobian from the sds alone.
            total += power * np.log(centred / sds).sum(axis=1)
        return total - betaln(0.5, self._powers + 1).sum()

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        prior, shape = self.block.prior, self._powers + 1
        sds = [scale._draw(rng, size) for scale in prior.scales]
        values = np.column_stack([*sds, 2 * rng.beta(shape, shape, (size, len(shape))) - 1])
        if not prior.stated:
            return values
        centred, slants = self._parted(np.linalg.solve(prior._to_reported, self.root(values)))
        return np.hstack([centred, np.tanh(slants)])

    def _parted(self, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a covariance's sds and the arctanh of its partial correlations, from any root."""
        upper = r_factor(root.mT)
        upper *= np.sign(np.diagonal(upper, axis1=1, axis2=2))[..., None]
        rest = np.sqrt(np.cumsum(upper[:, ::-1] ** 2, axis=1)[:, ::-1])
        first, second = self._pairs
        return rest[:, 0], np.arcsinh(upper[:, first, second] / rest[:, first + 1, second])

    @property
    def restated(self) -> bool:
        return self.block.prior.stated and 0 < self.origin_distance < _FAR

    @cached_property
    def origin_distance(self) -> float:
        """Roughly how many of their own sds the predictors lie from the origin."""
        scaled = self.block.prior._to_reported * self._typical / self._typical[:, None]
        return float(np.abs(scaled - np.eye(self.effects)).max())

    @cached_property
    def _typical(self) -> np.ndarray:
        return np.array([each.typical for each in self.parameters[: self.effects]])

    @np.errstate(all="ignore")
    def reframed(self, free: np.ndarray, back: bool = False) -> tuple[np.ndarray, np.ndarray]:
        q, matrix, typical = self.effects, self.block.prior._to_reported, self._typical
        root = self.root(np.hstack([typical * np.exp(free[:, :q]), np.tanh(free[:, q:])]))
        sds, slants = self._parted((matrix if back else np.linalg.inv(matrix)) @ root)
        found = np.hstack([np.log(sds / typical), slants])
        # The two covariances are linear in each other, with a determinant of 1.
        return found, self._log_volume(free) - self._log_volume(found)

    def _log_volume(self, free: np.ndarray) -> np.ndarray:
        """Return the log Jacobian from the line to the covariance's entries, up to a constant."""
        logs, slants = np.hsplit(free, [self.effects])
        stretch = np.logaddexp(slants, -slants) @ (2 * self._volume + 2)
        return (self.effects + 1) * logs.sum(axis=1) - stretch

    def unsigned(self, values: np.ndarray) -> np.ndarray:
        sds, partial = np.hsplit(values, [self.effects])
        first, second = (np.copysign(1, sds[:, at]) for at in self._pairs)
        return np.hstack([np.abs(sds), partial * first * second])

    def reported(self, values: np.ndarray) -> np.ndarray:
        root = self.block.prior._to_reported @ self.root(values)
        sds = np.linalg.norm(root, axis=2, keepdims=True)
        unit = root / np.where(sds > 0, sds, 1)
        return np.hstack([sds[..., 0], (unit @ unit.mT)[:, *self._pairs].clip(-1, 1)])

    def variances(self, values: np.ndarray) -> np.ndarray:
        root = self.root(values)
        return np.hstack([values[:, : self.effects] ** 2, (root @ root.mT)[:, *self._pairs]])

    def variance_weights(self, multipliers: np.ndarray) -> np.ndarray:
        first, second = (multipliers[:, at] for at in self._pairs)
        return np.hstack([multipliers**2, 2 * first * second])


COVARIANCES: dict[type, type[Covariance]] = {
    Normal: Covariance,
    Horseshoe: Shrinkage,
    Correlated: Correlation,
    Directional: Tensor,
}
