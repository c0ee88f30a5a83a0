"""The differences between ArviZ 0.23 and 1.x."""

from typing import Any

from bayeslin._warnings import imported


def _arviz() -> Any:
    return imported("arviz")


def as_installed(tree: Any) -> Any:
    """Return a DataTree as what the installed ArviZ takes."""
    arviz = _arviz()
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
