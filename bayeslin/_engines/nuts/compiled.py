"""Compile a function once for each shape of its arguments."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax

from bayeslin._jax import float64

_COMPILING = threading.Lock()  # threads with one shape wait for one compilation


def compiled(function: Callable[..., Any], *arguments: Any, **constants: Hashable) -> Any:
    """Return ``function`` compiled for arguments of these shapes. It may run in any thread."""
    leaves, tree = jax.tree.flatten(arguments)
    shapes = tuple(jax.typeof(leaf) for leaf in leaves)
    with _COMPILING:
        return _compile(function, tree, shapes, tuple(constants.items()))


@lru_cache(maxsize=64)
def _compile(
    function: Callable[..., Any], tree: Any, shapes: tuple[Any, ...], constants: tuple[Any, ...]
) -> Any:
    lowered = jax.jit(partial(function, **dict(constants))).lower(*tree.unflatten(shapes))
    # XLA's compiler is deaf to Ctrl-C, and a wait for another thread is not.
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(float64()(lowered.compile)).result()
    finally:
        pool.shutdown(wait=False)
