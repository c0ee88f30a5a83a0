"""Rewrite the record of an earlier format version as the current version has it."""

from typing import Any

from bayeslin._storage.fields import require


def _from_1(record: dict[str, Any]) -> dict[str, Any]:
    """Beside a factor with a column for each random effect, version 1 may have the grouped one."""
    return record | {"factor": record["grouped"]} if "grouped" in record else record


def _from_2(record: dict[str, Any]) -> dict[str, Any]:
    """Version 2 did not record how the columns of files were read."""
    return record | {"reading": "{}"}


# Each takes a record to the next version.
_MIGRATIONS = (_from_1, _from_2)
VERSION = len(_MIGRATIONS) + 1


def migrated(record: Any, version: int) -> dict[str, Any]:
    require(isinstance(record, dict), "the record is no object")
    for migration in _MIGRATIONS[version - 1 :]:
        record = migration(record)
    return record
