"""Hyperparameters by name: their supports, priors and places in a posterior's vector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

KINDS = ("sigma", "scale", "correlation", "noise", "likelihood")  # in the order that files hold


class Domain:
    """The whole line, and the maps onto it for an integral and for a mode."""

    ends = (-np.inf, np.inf)

    def bound(self, free: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the value, which is typical at 0, and the log Jacobian."""
        return free * typical, np.log(typical)

    def folded(self, free: np.ndarray, typical: float) -> np.ndarray:
        """Return the value by a map on which any boundary that a mode may lie at is a point."""
        return self.bound(free, typical)[0]

    def as_folded(self, free: float) -> float:
        """Return the point that `folded` takes to where `bound` takes this one."""
        return free


class Positive(Domain):
    ends = (0.0, np.inf)

    def bound(self, free: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray]:
        return typical * np.exp(free), free + np.log(typical)


class Vanishing(Positive):
    """An sd that may be 0."""

    def folded(self, free: np.ndarray, typical: float) -> np.ndarray:
        return typical * np.abs(np.sinh(free + np.arcsinh(1)))

    def as_folded(self, free: float) -> float:
        return np.arcsinh(np.exp(free)) - np.arcsinh(1)


class Unit(Domain):
    """From −1 to 1."""

    ends = (-1.0, 1.0)

    def bound(self, free: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray]:
        return np.tanh(free), 2 * (np.log(2) - np.logaddexp(free, -free))


class Probability(Domain):
    ends = (0.0, 1.0)

    def bound(self, free: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(free), log_expit(free) + log_expit(-free)

    def folded(self, free: np.ndarray, typical: float) -> np.ndarray:
        return (1 + np.sin(free)) / 2

    def as_folded(self, free: float) -> float:
        return np.arcsin(np.tanh(free / 2))


class ClosedUnit(Unit):
    def folded(self, free: np.ndarray, typical: float) -> np.ndarray:
        return np.sin(free)

    def as_folded(self, free: float) -> float:
        return np.arcsin(np.tanh(free))


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    kind: str
    support: Domain
    prior: Any  # a float if the value is known
    typical: float = 1.0
    block: Any = (
        None  # for an sd: the `Block` of its coefficients, as if it were their only parameter
    )

    @property
    def known(self) -> bool:
        return isinstance(self.prior, float)


class Component(ABC):
    """A piece of the model that owns some parameters. Methods take their (K, own) values."""

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]: ...

    def log_prior(self, values: np.ndarray, mode: bool = False) -> np.ndarray:
        """Return the values' log density or, for a ``mode``, that of what they stand for."""
        total = np.zeros(len(values))
        for parameter, value in zip(self.parameters, values.T, strict=True):
            if not parameter.known:
                total += parameter.prior._log_density(value)
        return total

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Return (size, own) values from the prior."""
        found = np.empty((size, len(self.parameters)))
        for k, each in enumerate(self.parameters):
            found[:, k] = each.prior if each.known else each.prior._draw(rng, size)
        return found

    def starts(self) -> list[np.ndarray]:
        """Return unconstrained points to search from, if the origin may lie on a plateau."""
        return []

    @property
    def restated(self) -> bool:
        """Whether its prior is on other quantities than its values."""
        return False

    def reframed(self, free: np.ndarray, back: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Take points on the line for those quantities to its own, with the log Jacobian."""
        return free, np.zeros(len(free))

    def unsigned(self, values: np.ndarray) -> np.ndarray:
        """Return the values in their supports that mean the same as these folded ones."""
        return values

    def reported(self, values: np.ndarray) -> np.ndarray:
        """Return what the parameters' names stand for."""
        return values

    def variances(self, values: np.ndarray) -> np.ndarray:
        """Return the variance or covariance that each parameter sets."""
        return values**2


class Hypers:
    """All the parts' parameters in one vector, of length H. Methods take (K, H) values."""

    def __init__(self, parts: Sequence[Component] = ()) -> None:
        owned = [parameter for part in parts for parameter in part.parameters]
        order = np.argsort([KINDS.index(each.kind) for each in owned], kind="stable")
        stops = np.cumsum([len(part.parameters) for part in parts], dtype=int)
        self.parameters = [owned[k] for k in order]
        self.places = dict(zip(parts, np.split(order.argsort(), stops), strict=False))
        self.estimated = {k: each.name for k, each in enumerate(self.parameters) if not each.known}
        # Closed forms have no parts, and hold sigma before their other sds.
        self._by_name = (
            {each.name: k for k, each in enumerate(self.parameters)} if parts else {"sigma": 0}
        )
        self._additive = not parts or any(each.kind == "sigma" for each in owned)

    def __len__(self) -> int:
        return len(self.parameters)

    def place(self, name: str) -> int:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def value(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return one parameter's values, without the last axis."""
        return values[..., self.place(name)]

    def own(self, part: Component, values: np.ndarray) -> np.ndarray:
        return values[..., self.places[part]]

    def sigma(self, values: np.ndarray) -> np.ndarray:
        """Return the scale of additive noise, which is 1 under a likelihood that has none."""
        return self.value("sigma", values) if self._additive else np.ones(values.shape[:-1])

    def of_kind(self, kind: str) -> dict[int, str]:
        """Return the estimated parameters' names, by place."""
        return {k: name for k, name in self.estimated.items() if self.parameters[k].kind == kind}

    def starts(self) -> np.ndarray:
        """Return (S, estimated) unconstrained points to search for modes from, the origin first."""
        found = [np.zeros(len(self))]
        for part, at in self.places.items():
            for start in part.starts():
                found.append(np.zeros(len(self)))
                found[-1][at] = start
        return np.array(found)[:, list(self.estimated)]

    def bound(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take points on the line for the estimated parameters to values, and the log Jacobian."""
        values, log_jacobian = self._known(len(free)), np.zeros(len(free))
        for k, column in zip(self.estimated, free.T, strict=True):
            each = self.parameters[k]
            values[:, k], own = each.support.bound(column, each.typical)
            log_jacobian += own
        return values, log_jacobian

    def folded(self, free: np.ndarray) -> np.ndarray:
        values = self._known(len(free))
        for k, column in zip(self.estimated, free.T, strict=True):
            values[:, k] = self.parameters[k].support.folded(column, self.parameters[k].typical)
        for part, at in self.places.items():
            values[:, at] = part.unsigned(values[:, at])
        return values

    @property
    def restated(self) -> bool:
        return any(part.restated for part in self.places)

    def reframed(self, free: np.ndarray, back: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Take points for what the priors are on to those for `bound`, with the log Jacobian."""
        found, log_jacobian = free.copy(), np.zeros(len(free))
        for part in (each for each in self.places if each.restated):
            at = np.searchsorted(list(self.estimated), self.places[part])
            found[:, at], own = part.reframed(free[:, at], back)
            log_jacobian += own
        return found, log_jacobian

    def as_folded(self, free: np.ndarray) -> np.ndarray:
        pairs = zip(self.estimated, free, strict=True)
        return np.array([self.parameters[k].support.as_folded(at) for k, at in pairs])

    def _known(self, count: int) -> np.ndarray:
        return np.tile([each.prior if each.known else 0.0 for each in self.parameters], (count, 1))

    def log_prior(self, values: np.ndarray, mode: bool = False) -> np.ndarray:
        return np.sum([part.log_prior(values[:, at], mode) for part, at in self.places.items()], 0)

    def reported(self, values: np.ndarray) -> np.ndarray:
        found = values.copy()
        for part, at in self.places.items():
            found[:, at] = part.reported(values[:, at])
        return found

    def variances(self, values: np.ndarray) -> np.ndarray:
        found = values**2
        for part, at in self.places.items():
            found[:, at] = part.variances(values[:, at])
        return found
