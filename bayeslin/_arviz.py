"""All that differs between ArviZ 0.23 and 1.x."""

import warnings
from typing import Any


def _arviz() -> Any:
    # 0.23 announces 1.0 on import, which is no concern of our caller's.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz
    return arviz


def as_installed(tree: Any) -> Any:
    """Return a DataTree as what the installed ArviZ takes."""
    arviz = _arviz()
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
