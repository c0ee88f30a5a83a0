"""Read Parquet with the types, categories and index that its metadata declare."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bayeslin._io.tables import as_series

_CHUNK_CELLS = 1 << 21  # 16 MB of floats


class ParquetFile:
    def __init__(self, path: Path) -> None:
        pa.array(pd.array([], "period[D]"))  # pandas registers its Arrow types only on first use
        self._path, schema = path, pq.read_schema(path)
        self._pandas = schema.pandas_metadata or {}
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]
        self.index = [n for n in self._pandas.get("index_columns", ()) if n in self.names]

    def chunks(self, names: list[str]) -> Iterator[pd.DataFrame]:
        # Parquet keeps a dictionary only for text, so a category of numbers is in the metadata.
        categories = {
            column.get("field_name"): pd.CategoricalDtype(ordered=column["metadata"]["ordered"])
            for column in self._pandas.get("columns", ())
            if column["pandas_type"] == "categorical"
        }
        start, size = 0, max(1000, _CHUNK_CELLS // max(1, len(names)))
        with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 20) as file:
            batches = file.iter_batches(size, columns=names)
            for batch in batches if file.metadata.num_rows else [file.read(names)]:
                columns = {name: as_series(batch[name], bool(self._pandas)) for name in names}
                for name in categories.keys() & columns:
                    if pa.types.is_integer(batch[name].type):
                        columns[name] = columns[name].convert_dtypes()
                    columns[name] = columns[name].astype(categories[name])
                frame = pd.DataFrame(columns, copy=False)
                yield frame.set_axis(pd.RangeIndex(start, start := start + len(batch)))


def with_options(frame: pd.DataFrame, marks: Mapping[str, Sequence[str]], labels: Any) -> None:
    """Apply ``missing_marks`` and ``labels`` to columns that came with types of their own."""
    for name, column in frame.items():
        if name in labels and not pd.api.types.is_string_dtype(column):
            column = frame[name] = column.convert_dtypes().astype(str).mask(column.isna())
        if own := list(marks[str(name)]):
            numbers = pd.to_numeric(pd.Series(own), errors="coerce").dropna().tolist()
            frame[name] = column.mask(column.isin(numbers) | column.astype(str).isin(own))
