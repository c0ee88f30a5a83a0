"""Say what kind of file a path names, and find the files of a folder or a pattern."""

import glob
import os
from pathlib import Path

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TEXT = (".csv", ".tsv")
_PARQUET = (".parquet", ".pq", ".parq")
# By name: a library that reads it, its endings, and how its bytes may begin.
_FOREIGN = {
    "a Stata": ("pandas.read_stata", (".dta",), (b"<stata_dta>",)),
    "an SPSS": ("pandas.read_spss", (".sav", ".zsav"), (b"$FL2", b"$FL3")),
    "a SAS": ("pandas.read_sas", (".sas7bdat", ".xpt"), ()),
    "an R": ("pyreadr", (".rds", ".rda", ".rdata"), ()),
    "a Feather": ("pandas.read_feather", (".feather", ".arrow"), (b"ARROW1",)),
    "a MATLAB": ("scipy.io.loadmat", (".mat",), ()),
    "a NumPy": ("numpy.load", (".npy", ".npz"), ()),
    "a pickle": ("pandas.read_pickle", (".pkl", ".pickle"), ()),
    "an HDF5 or netCDF": ("xarray", (".h5", ".hdf5", ".nc"), ()),
    "an SQLite": ("pandas.read_sql", (), (b"SQLite format",)),
    "a zip or workbook": ("pandas", (".zip",), (b"PK\3\4", b"\xd0\xcf\x11\xe0")),
}


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def is_parquet(path: Path) -> bool:
    """Go by the first bytes too: Hive's files have no ending, and others end in `.gzip`."""
    return path.suffix.lower() in _PARQUET or _start(path).startswith(b"PAR1\x15")


def foreign(path: Path) -> str:
    """Name the format of a file that is not text, if it is a known one."""
    for name, (reader, endings, starts) in _FOREIGN.items():
        if path.suffix.lower() in endings or _start(path).startswith(starts):
            return (
                f"This is {name} file, not text. Save it as CSV or Parquet, or read it with "
                f"{reader} and pass the table."
            )
    return ""


def find_files(path: str | os.PathLike[str]) -> list[Path]:
    """Return the file of that name if there is one; else a folder's Parquet files, or a glob's."""
    literal = Path(path).expanduser()
    if (literal / "_delta_log").is_dir():
        raise ValueError(
            f"{literal} is a Delta table, whose files include deleted rows. "
            "Read it with deltalake or Polars, and pass the table."
        )
    if literal.is_dir():
        files = [f for f in literal.rglob("*") if f.is_file() and not _is_scratch(f, literal)]
        found = sorted(filter(is_parquet, files))
        others = sorted(f for f in files if {*map(str.lower, f.suffixes)} & {*_TEXT, *WORKBOOKS})
        if found and not (others := [f for f in others if f not in found]):
            return found
        holds = f"both Parquet files and {others[0].name}" if found else "no .parquet files"
        raise ValueError(
            f"{literal} is a folder with {holds}. Name a file, or a pattern such as "
            f"{str(literal / ('*.parquet' if found else '*.csv'))!r}."
        )
    if literal.exists():
        return [literal]
    matches = map(Path, glob.glob(str(literal), recursive=True))
    if found := sorted({f for f in matches if f.is_file() and not _is_scratch(f, literal)}):
        return found
    raise FileNotFoundError(f"No file is named, or matches, {str(literal)!r}.")


def _is_scratch(file: Path, asked: Path) -> bool:
    """Whether Spark, Hive or Excel left the file beside the data, and it was not asked for."""
    marks = ("_", ".") if not file.suffix or is_parquet(file) else ("_temporary", "~$")
    return sum(p.startswith(marks) for p in file.parts) > sum(
        p.startswith(marks) for p in asked.parts
    )
