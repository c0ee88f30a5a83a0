"""Compile a function once for each shape of its arguments, in float64."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import jax
import numpyro

# NumPyro's stack of handlers is global, so only one thread may trace at a time.
_TRACING = threading.Lock()


@contextmanager
def float64() -> Iterator[None]:
    """Compute in float64 on the CPU, in this thread alone. The problems are too small for a GPU."""
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


def compiled(function: Callable[..., Any], *arguments: Any, **constants: Hashable) -> Any:
    """Return ``function`` compiled for arguments of these shapes. It may run in any thread."""
    leaves, tree = jax.tree.flatten(arguments)
    shapes = tuple(jax.typeof(leaf) for leaf in leaves)
    with _TRACING:
        return _compile(function, tree, shapes, tuple(constants.items()))


@lru_cache(maxsize=64)
def _compile(
    function: Callable[..., Any], tree: Any, shapes: tuple[Any, ...], constants: tuple[Any, ...]
) -> Any:
    with numpyro.validation_enabled(False):
        lowered = jax.jit(partial(function, **dict(constants))).lower(*tree.unflatten(shapes))
    return lowered.compile()
