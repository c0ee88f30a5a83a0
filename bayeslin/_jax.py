"""The one way into JAX: our settings, in this thread alone, and never after a fork."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_forked = False


def _note_fork() -> None:
    global _forked
    bridge = sys.modules.get("jax._src.xla_bridge")
    # Not `backends_are_initialized()`, whose lock another thread may have held at the fork.
    _forked = bool(bridge and bridge._backends)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


@contextmanager
def float64() -> Iterator[None]:
    """Compute in float64 on the CPU. The problems are too small for a GPU."""
    if _forked:
        raise RuntimeError(
            "This needs JAX, which would hang here: the process was forked after JAX had started "
            'its threads. Make workers with `multiprocessing.get_context("spawn")`, or use threads.'
        )
    import jax

    with (
        jax.enable_x64(True),
        jax.default_device(jax.devices("cpu")[0]),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield
