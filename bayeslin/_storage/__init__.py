"""Saved fits. The format is a permanent promise: see docs/file-format.md before changing it."""

from bayeslin._storage.files import read, write

__all__ = ["read", "write"]
