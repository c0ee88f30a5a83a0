"""What all priors share: checked parameters, equality and a readable repr."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np

_SHAPES = ("a single number", "a number or a vector", "a number, a vector or a matrix")


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """A frozen description of a distribution."""

    _labels: ClassVar[tuple[list[Any], ...]] = ()  # an instance has those of its pandas inputs
    _gaussian: ClassVar[bool] = False  # whether coefficients are Normal or flat, given any scales
    _scales_with_sigma: ClassVar[bool] = False  # whether it scales with sigma, as a flat one does
    _local: ClassVar[bool] = False  # whether each coefficient has a local scale parameter
    _has_cusp: ClassVar[bool] = False  # whether its density has a cusp, which rules out MAP
    _proper: ClassVar[bool] = True

    @property
    def _has_hyperparameters(self) -> bool:
        """Whether it has scale hyperparameters, which are estimated."""
        return False

    def _precision_root(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return W with WᵀW the precision (times sigma², if conjugate), and flat directions."""
        return np.empty((0, size)), np.eye(size)

    def _t_approximation(self, size: int) -> tuple[np.ndarray, float]:
        """Return the precision's square root and the df of a Student-t that approximates it."""
        return self._precision_root(size)[0], np.inf

    def _shapes(self) -> list[tuple[int, ...]]:
        return [value.shape for value in self._parameters().values() if type(value) is np.ndarray]

    def _check_covers(self, size: int, name: str) -> None:
        for shape in self._shapes():
            if any(length != size for length in shape):
                raise ValueError(
                    f"The prior {self} has a parameter of shape {shape}, but it covers {size} "
                    f"coefficient(s) of `{name}`. The intercept is not counted: it has "
                    "`intercept_prior`."
                )

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _check(
        self, name: str, sign: Literal["any", "positive"] = "positive", max_ndim: int = 0
    ) -> None:
        """Replace a parameter by a float or a read-only array, or say what is wrong with it."""
        given, label = getattr(self, name), f"`{name}` of {type(self).__name__}"
        if np.asarray(given).dtype.kind not in "iuf":
            raise TypeError(f"{label} must be {_SHAPES[max_ndim]}, but it is {given!r}.")
        value = np.array(given, dtype=float)
        if value.ndim > max_ndim or not value.size:
            raise ValueError(f"{label} must be {_SHAPES[max_ndim]}; its shape is {value.shape}.")
        if not np.isfinite(value).all():
            raise ValueError(f"{label} must be finite, not {given!r}. For no prior, use Flat().")
        if sign == "positive" and (value <= 0).any():
            raise ValueError(f"{label} must be above 0, but it is {given!r}.")
        axes = (axis.tolist() for axis in getattr(given, "axes", ()))
        object.__setattr__(self, "_labels", (*self._labels, *axes))
        value.flags.writeable = False
        object.__setattr__(self, name, value if value.ndim else float(value))

    def _key(self) -> tuple[Any, ...]:
        return type(self), *(
            (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
            for value in self._parameters().values()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        shown = (f"{name}={_show(value)}" for name, value in self._parameters().items())
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, eq=False, repr=False)
class ScalePrior(Prior):
    """A prior on a standard deviation."""

    @property
    def _tail_power(self) -> float:
        """The density falls like ``sd ** -power``, which decides the moments that exist."""
        return np.inf

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        """The log density on NumPy arrays. The NumPyro models have their own."""
        raise NotImplementedError

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        raise ValueError(f"{self} is improper, so the prior has no draws. Use proper priors.")


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray):
        text = np.array2string(value, precision=6, separator=", ", threshold=12)
        return " ".join(text.split())
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
