"""Read Parquet files, whose columns come with their types."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from bayeslin._io.options import find_columns
from bayeslin._io.tables import as_series

_CHUNK_CELLS = 1 << 21


def parquet_names(path: Path) -> tuple[str, ...]:
    with pq.ParquetFile(path) as file:
        return tuple(n for n in file.schema_arrow.names if not n.startswith("__index_level_"))


def parquet_chunks(path: Path, wanted: tuple[str, ...] | None) -> Iterator[pd.DataFrame]:
    known = parquet_names(path)
    names = list(find_columns(known, known if wanted is None else wanted))
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        batches = file.iter_batches(max(1000, _CHUNK_CELLS // max(1, len(names))), columns=names)
        start, declared = 0, file.schema_arrow.pandas_metadata is not None
        for batch in batches if file.metadata.num_rows else [file.read(names)]:
            frame = pd.DataFrame({n: as_series(batch[n], declared) for n in names}, copy=False)
            frame.index = pd.RangeIndex(start, start := start + len(batch))
            yield frame
