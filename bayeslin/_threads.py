"""Thread pools that take over the cores allowed to BLAS, so that the two do not compete."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WIDE = 400  # from this many columns on, BLAS's own threads do well
_MAX_THREADS = 8  # memory bandwidth runs out before the cores do
# BLAS's thread count belongs to the process: overlapping scopes would restore each other's value.
_LIMITED = threading.Lock()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that the caller may start instead."""
    if not _LIMITED.acquire(blocking=False):
        yield 1
        return
    try:
        allowed = min((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1):
            yield min(allowed, _MAX_THREADS)
    finally:
        _LIMITED.release()


def blas_for(columns: int) -> AbstractContextManager[int]:
    """Return `serial_blas` for a narrow problem, where waking BLAS's threads costs the most."""
    return serial_blas() if columns < _WIDE else nullcontext(1)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return ``work`` of each item, in order."""
    if min(threads, len(items)) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        context = copy_context()  # which says what is silenced
        return list(pool.map(lambda item: context.copy().run(work, item), items))


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``work`` of each item. A lone item is spared the cost of limiting BLAS."""
    with serial_blas() if len(items) > 1 else nullcontext(1) as threads:
        return in_threads(work, items, threads)
