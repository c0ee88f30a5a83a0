"""All that differs between ArviZ 0.23 and 1.x."""

import warnings
from typing import Any

import numpy as np


def _arviz() -> Any:
    # 0.23 announces 1.0 on import, which is no concern of our caller's.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz
    return arviz


def as_installed(tree: Any) -> Any:
    """Return a DataTree as what the installed ArviZ takes."""
    arviz = _arviz()
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def leave_out_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Pareto-smoothed log weights, (rows, draws), and each row's tail shape k."""
    arviz = _arviz()
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if arviz.__version__.startswith("0."):
            return arviz.psislw(-log_likelihood)
        from arviz_stats.base import array_stats

        return array_stats.psislw(log_likelihood, axis=-1)
