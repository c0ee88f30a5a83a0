"""One module a library. Each function prepares, untimed, the `Job` that is then timed."""

from collections.abc import Callable
from typing import Any, NamedTuple

CHAINS, CORES = 4, 2


class Job(NamedTuple):
    """``work`` takes a seed and is timed. ``read`` takes its result to an array, and is not.

    A sampler's array is (chains, draws, parameters), in the order that `Problem` states.
    """

    work: Callable[[int], Any]
    read: Callable[[Any], Any] = lambda result: []
