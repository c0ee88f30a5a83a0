"""What every likelihood answers, and what can be derived from that."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayeslin._hyperparameters import Component, Parameter, Positive
from bayeslin._likelihoods.links import Link, Log
from bayeslin._priors import LogNormal, Normal
from bayeslin._terms.response import Categories, Outcome

# By name: the likelihood's parameters, and a response's auxiliary columns such as `trials`.
Values = Mapping[str, Any]
# Which rows have an impossible response, what they have, and the way out.
Faults = Iterator[tuple[np.ndarray, str, str]]

# Over a million either way at three sds, so precise data and the Poisson limit are within reach.
WIDE = LogNormal(2, 5)


def positive(name: str, default: Any = WIDE, typical: float = 3.0) -> Parameter:
    return Parameter(name, "likelihood", Positive(), default, typical)


def distributions() -> Any:
    """Return `numpyro.distributions`, which takes a second to import."""
    import numpyro.distributions

    return numpyro.distributions


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Component):
    """The distribution of a response y, given its linear predictor eta.

    For K sets of parameters and n rows, y is (n,), each parameter (K, 1) and eta (..., K, n).
    """

    link: Link = field(default_factory=Link)
    stated: Values = field(default_factory=dict)  # the user's priors, or floats for known values

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]] = (Log(),)  # the default first
    defaults: ClassVar[tuple[Parameter, ...]] = ()  # the parameters, with their default priors
    support: ClassVar[tuple[float, float]] = (0.0, np.inf)
    discrete: ClassVar[bool] = False
    auxiliary: ClassVar[tuple[str, ...]] = ()  # the auxiliary columns that it can use
    levels_off: ClassVar[tuple[str, ...]] = ()  # parameters in which it tends to a constant

    additive: ClassVar[bool] = False  # whether y is eta plus noise of scale sigma
    gaussian: ClassVar[bool] = False  # whether the rows' sufficient statistics are enough
    absorbs_intercept: ClassVar[bool] = False  # whether its first parameter is the intercept's
    constant: ClassVar[bool] = True  # whether rows are independent, and alike but for weights

    @abstractmethod
    def log_density(self, y: Any, eta: Any, at: Values) -> Any: ...

    @abstractmethod
    def variance(self, eta: Any, at: Values) -> Any: ...

    @abstractmethod
    def cdf(self, y: Any, eta: Any, at: Values) -> Any: ...

    @abstractmethod
    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any: ...

    @abstractmethod
    def distribution(self, eta: Any, at: Values) -> Any:
        """Return the NumPyro distribution, for JAX arrays."""

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        yield from ()

    def mean(self, eta: Any, at: Values) -> Any:
        """Return the expected response, for one trial."""
        return self.link.inverse(eta)

    def log_cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return np.log(np.maximum(self.cdf(y, eta, at), 1e-300))

    def log_survival(self, y: Any, eta: Any, at: Values) -> Any:
        """Return log P(Y > y)."""
        return np.log(np.maximum(1 - self.cdf(y, eta, at), 1e-300))

    def log_likelihood(self, y: Any, eta: Any, at: Values) -> Any:
        """Return `log_density`, or the log of a tail's probability where y is censored."""
        found = self.log_density(y, eta, at)
        if "censored" in at:
            for side, tail in ((-1, self.log_cdf), (1, self.log_survival)):
                if (own := at["censored"] == side).any():
                    found[..., own] = tail(y[own], eta[..., own], at)
        return found

    def latent_variance(self, eta: Any, at: Values) -> Any:
        """Return the residual variance on the link scale: here, the lognormal approximation's."""
        return np.log1p(self.variance(eta, at) / self.mean(eta, at) ** 2)

    def start(self, y: np.ndarray, at: Values) -> np.ndarray:
        """Return a finite linear predictor at which each y is about as expected."""
        return self.link(y + 0.5 * self.discrete)

    def default_intercept_prior(self, outcome: Outcome, width: float) -> Normal:
        """Centred on the link of the mean, which is kept finite if every y is at a limit."""
        (low, high), margin = self.support, self.discrete * 0.5 / (outcome.trials + 1)
        centre = self.link(np.clip(outcome.mean, low + margin, high - margin))
        return Normal(centre - outcome.mean_offset, width)

    def with_intercept_prior(self, prior: Any) -> tuple[Self, Any]:
        """Return it with its part of `intercept_prior`, and the intercept's part."""
        return self, prior

    def identified(self) -> Self:
        """Return it as inference takes it, with no parameter that duplicates the intercept."""
        return self

    def encoded(self, y: np.ndarray) -> np.ndarray:
        """Return y as `distribution` takes it."""
        return y

    def recentred(self, y: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a y and an origin for eta with the same likelihood, and less rounding error."""
        return y, origin

    def resolution(self, at: Values) -> Any:
        """Return the change in eta over which a row's log likelihood can bend sharply."""
        return 1.0

    def categories(self, name: str, found: Categories) -> dict[str, float]:
        """Return the y that stands for each of the response's labels, if it may have any."""
        if found.text:
            raise ValueError(
                f"`{name}` holds labels, such as {found.used[0]!r}, and the {self.title} "
                'likelihood needs numbers. For two labels use likelihood="binomial", and for '
                'ordered ones "ordinal". If they are numbers, convert them with pandas.to_numeric.'
            )
        return {}

    def check(self, name: str, rows: Any) -> None:
        """Refuse a response that the likelihood cannot have made."""
        for bad, what, remedy in self.faults(rows.y, rows.auxiliary):
            if bad.any():
                at = bad.argmax()
                raise ValueError(
                    f"`{name}` is {what} in {bad.sum():,} row(s), first in row {rows.index[at]} "
                    f"({rows.y[at]:g}), which the {self.title} likelihood cannot give. {remedy}"
                )

    @property
    def unit(self) -> float:
        """A large difference on the link scale."""
        return 1.0

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(replace(p, prior=self.stated.get(p.name, p.prior)) for p in self.defaults)

    def named(self, values: Any) -> dict[str, Any]:
        """Take (K, own) values of the parameters to `Values`."""
        return {each.name: values[..., k, None] for k, each in enumerate(self.parameters)}

    @property
    def option(self) -> Any:
        """What `likelihood=` takes for it."""
        return self.name

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    def with_sigma(self, sigma: Any, typical: float) -> Self:
        """Return it with this prior on sigma, if its noise is additive."""
        return self

    def for_response(self, outcome: Outcome) -> Self:
        """Return it with whatever it takes from the training response's summary."""
        return self

    @property
    def order(self) -> int:
        """How many earlier rows a row's noise follows."""
        return 0

    @property
    def improper(self) -> bool:
        """Whether a flat prior lies on something other than an sd."""
        return False
