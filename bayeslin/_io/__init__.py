"""Data input: tables in memory, Dask collections, and the reader of text, workbooks and Parquet."""
