"""Read typed fields from an untrusted JSON record."""

import math
from typing import Any


class Unreadable(ValueError):
    """Why a file cannot be loaded, in words that are complete but for its name."""


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def take(record: Any, key: str, *kinds: type | None) -> Any:
    """Return ``record[key]``, which must be of one of these JSON types."""
    require(isinstance(record, dict) and key in record, f"`{key}` is missing")
    value = record[key]
    require((None if value is None else type(value)) in kinds, f"`{key}` has the wrong type")
    return value


def take_number(record: Any, key: str) -> float:
    value = float(take(record, key, int, float))
    require(math.isfinite(value), f"`{key}` is not finite")
    return value


def take_list(record: Any, key: str, kind: type) -> list[Any]:
    values = take(record, key, list)
    require(all(type(value) is kind for value in values), f"`{key}` has an item of the wrong type")
    return values
