"""Save and load a fit, naming the file in every error."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from bayeslin._engines.fitted import Fitted
from bayeslin._storage import netcdf, record
from bayeslin._storage.arrays import Packer
from bayeslin._storage.atomic import signals_deferred, write_whole
from bayeslin._storage.fields import Unreadable
from bayeslin._terms.evaluate import Functions
from bayeslin._warnings import silenced


def write(path: str | os.PathLike[str], fitted: Fitted, tree: Any, keep_rows: bool = False) -> None:
    """Save the fit, with the DataTree of its draws for ArviZ."""
    name, pack = _name_of(path), Packer()
    if not isinstance(keep_rows, bool | np.bool_):
        raise TypeError(f"`keep_rows` must be True or False; found {keep_rows!r}.")
    check_replaceable(name)
    try:
        with _quiet():
            groups = {key: node.to_dataset() for key, node in tree.children.items()}
            encoded = record.encode(fitted, groups, pack, keep_rows)
            with signals_deferred():
                image = netcdf.build(encoded, pack.variables, groups)
                # Better to refuse now than to leave a file that will not load.
                _decode(image, getattr(fitted.dataset.design, "functions", {}))
    except ValueError as error:
        raise ValueError(f"Cannot save {name}. {error}") from error
    try:
        write_whole(name, image.getbuffer())
    except OSError as error:  # it would name the temporary file
        raise OSError(error.errno, error.strerror or str(error), name) from None


def read(path: str | os.PathLike[str], functions: Functions | None = None) -> Fitted:
    name, functions = _name_of(path), {} if functions is None else functions
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise TypeError("`functions` must be a dict from name to function, such as {'f': np.cbrt}.")
    if not stat.S_ISREG(os.stat(name).st_mode):  # opening a pipe would wait for ever
        raise ValueError(f"Cannot load {name}. It is not a regular file.")
    with open(name, "rb") as stream:
        try:
            with _quiet():
                with signals_deferred():
                    decoded = _decode(stream, functions)
                return decoded.fitted()
        except Unreadable as error:
            raise ValueError(f"Cannot load {name}. {error}") from error.__cause__
        except (ImportError, MemoryError):  # the fault is not the file's
            raise
        except Exception as error:  # HDF5 and the formula parser report damage in many types
            raise ValueError(
                f"Cannot load {name}. It is damaged, cut short or was edited "
                f"({str(error).rstrip('.')[:400]}). Restore a copy, or fit and save again."
            ) from error


def is_fit(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as stream, signals_deferred():
        return netcdf.is_fit(stream)


def check_replaceable(path: str | os.PathLike[str]) -> None:
    if os.path.isfile(path) and os.path.getsize(path) and not is_fit(path):
        raise ValueError(
            f"Cannot save {os.fspath(path)}. It exists and is not a saved fit, so its contents "
            "would be lost. Choose another name, or delete the file first."
        )


def _decode(stream: IO[bytes], functions: Functions) -> record.Decoded:
    with netcdf.opened(stream) as (saved, unpack):
        return record.decode(saved, unpack, functions)


def _name_of(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a file's name or a Path; found {type(path).__name__}.")
    return os.path.expanduser(os.fsdecode(path))


@contextmanager
def _quiet() -> Iterator[None]:
    """Warnings about the data were given when they were fitted."""
    with np.errstate(all="ignore"), silenced():
        yield
