"""Write a fit whole or not at all, and give every failure to read one its file's name."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bayeslin._engines.fitted import Fitted
from bayeslin._storage import netcdf, record
from bayeslin._storage.arrays import Packer
from bayeslin._storage.fields import Unreadable
from bayeslin._terms.evaluate import Functions
from bayeslin._warnings import silenced


def write(path: str | os.PathLike[str], fitted: Fitted, tree: Any) -> None:
    """Save the fit, with the DataTree of its draws for ArviZ."""
    name, pack = _name_of(path), Packer()
    try:
        with _quiet():
            groups = record.arviz_groups(fitted, tree)
            encoded = record.encode(fitted, groups, pack)
            image = netcdf.build(record.version_for(fitted), encoded, pack.variables, groups)
            # Better to refuse now than to leave a file that will not load.
            with netcdf.opened(image) as (saved, unpack):
                record.decode(saved, unpack, getattr(fitted.dataset.design, "functions", {}))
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
            with _quiet(), netcdf.opened(stream) as (saved, unpack):
                return record.decode(saved, unpack, functions).fitted()
        except Unreadable as error:
            raise ValueError(f"Cannot load {name}. {error}") from error.__cause__
        except (ImportError, MemoryError):  # the fault is not the file's
            raise
        except Exception as error:  # HDF5 and the formula parser report damage in many types
            raise ValueError(
                f"Cannot load {name}. It is damaged, cut short or was edited "
                f"({str(error).rstrip('.')[:400]}). Restore a copy, or fit and save again."
            ) from error


def _name_of(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a file's name or a Path; found {type(path).__name__}.")
    return os.path.expanduser(os.fsdecode(path))


@contextmanager
def _quiet() -> Iterator[None]:
    """What there was to say of the data was said when they were fitted."""
    with np.errstate(all="ignore"), silenced():
        yield


def write_whole(name: str, content: memoryview) -> None:
    target = Path(os.path.realpath(name))  # a link stays, and its file changes
    if target.is_dir() or not os.path.basename(name):
        raise OSError(errno.EISDIR, "A fit needs a file's name, and this is a folder's")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save {name}. It is not a regular file: choose another name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    # Not `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".bayeslin-{secrets.token_hex(8)}.tmp")
    with open(draft, "xb") as stream:
        try:
            if target.exists():
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
            stream.close()
            os.replace(draft, target)
        except BaseException:
            try:
                stream.close()
            finally:
                draft.unlink(missing_ok=True)
            raise
