"""Arrays in a record: short ones are written out, and long ones name a netCDF variable."""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslin._storage.fields import require, take, take_list

GROUP = "bayeslin"
_LONGEST_INLINE = 100  # a netCDF variable has more overhead than this many numbers as text
_MOST_DIMENSIONS = 8  # more than any export has


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, "<f8").ravel().data).hexdigest()


def reference(variable: str, values: np.ndarray) -> dict[str, Any]:
    return {"variable": variable, "shape": list(values.shape), "sha256": digest(values)}


class Packer:
    """Collects the variables that a record refers to. Equal arrays share one."""

    def __init__(self) -> None:
        self.variables: dict[str, np.ndarray] = {}
        self._names: dict[str, str] = {}

    def __call__(self, values: Any, name: str | None = None) -> Any:
        array = np.asarray(values, float)
        if not array.size:  # netCDF takes a dimension of length 0 for an unlimited one
            return {"shape": list(array.shape)}
        if not name and array.size <= _LONGEST_INLINE and np.isfinite(array).all():
            return array.tolist()
        found = reference("", array)
        name = self._names.setdefault(found["sha256"], name or f"array_{len(self._names)}")
        self.variables[name] = array.ravel()
        return found | {"variable": f"{GROUP}/{name}"}


class Unpacker:
    """``fetch`` returns a variable's values, given its path and how many there must be."""

    def __init__(self, fetch: Callable[[str, int], np.ndarray]) -> None:
        self._fetch = fetch
        self._read: dict[tuple[str, int, str], np.ndarray] = {}

    def __call__(
        self, record: Any, key: str, shape: tuple[int, ...] | None = None, finite: bool = True
    ) -> np.ndarray:
        stored = take(record, key, int, float, list, dict)
        values = self.follow(stored, shape) if isinstance(stored, dict) else np.array(stored)
        require(values.dtype.kind in "if", f"`{key}` holds something other than numbers")
        require(shape in (None, values.shape), f"`{key}` has shape {values.shape}, not {shape}")
        require(not finite or np.isfinite(values).all(), f"`{key}` is not finite")
        return values.astype(float, copy=False)

    def follow(self, stored: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
        found = tuple(take_list(stored, "shape", int))
        path = "an empty array" if 0 in found else take(stored, "variable", str)
        require(
            len(found) <= _MOST_DIMENSIONS and min(found, default=0) >= 0,
            f"`{path}` has no proper shape",
        )
        require(shape in (None, found), f"`{path}` has shape {found}, not {shape}")
        if 0 in found:
            return np.zeros(found)
        key = path, math.prod(found), take(stored, "sha256", str)
        if key not in self._read:
            values = self._fetch(*key[:2]).astype(float, copy=False)
            require(digest(values) == key[2], f"`{path}` does not match its checksum")
            self._read[key] = values
        return self._read[key].reshape(found)
