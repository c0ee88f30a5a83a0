"""Formula handling for the methods with fixed effects only: descent, ridge paths, local fits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._sufficient import Dataset, compress


def fixed_effects_dataset(
    caller: str, formula: Any, data: Any, **options: Any
) -> tuple[Dataset, tuple[Any, ...]]:
    """Return the dataset, and the arguments with which ``Dataset.rows`` gives its rows."""
    if isinstance(data, Iterator):
        data = list(data)  # it is read twice
    dataset = compress(formula, data, **options)
    for term in dataset.design.terms:
        if term.kind != "fixed":
            raise ValueError(
                f"`{caller}` cannot fit the {term.kind} term {term.name}, whose sd must be "
                "estimated. Use fixed effects only, or bl.fit."
            )
    return dataset, (data,) if isinstance(formula, str) else (formula, data)


def new_blocks(dataset: Dataset, new: Any) -> Iterator[tuple[np.ndarray, np.ndarray, pd.Index]]:
    """Yield the design, offset and index by block; a missing value makes the offset NaN."""
    for block in dataset.new_rows(new):
        offset = 0.0 if block.offset is None else block.offset
        yield block.x, np.where(block.missing, np.nan, offset), block.index
