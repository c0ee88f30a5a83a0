"""The netCDF container: ArviZ's groups, a JSON record with its checksum, and its arrays."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import h5py
import numpy as np

from bayeslin._storage.arrays import GROUP, Unpacker
from bayeslin._storage.fields import Unreadable, require
from bayeslin._storage.migrations import VERSION, migrated

_VERSION_NAME = "bayeslin_format_version"
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LARGEST_RECORD = 1 << 27  # bounds the memory that parsing can take
_BEST_DEFLATE = 1040  # no deflate stream expands by more
_CHUNK = 1 << 17  # 1 MB of floats, the size of HDF5's default chunk cache
_LARGE = 1 << 25  # bytes that take about a second to deflate
_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE}
_FOREIGN = "It is not a fit saved by bayeslin. Only a file written by `Fit.save` can be loaded."


def build(record: Any, arrays: Mapping[str, np.ndarray], groups: Mapping[str, Any]) -> io.BytesIO:
    """Return the file's bytes. ``groups`` are xarray Datasets."""
    import h5netcdf

    text = json.dumps(record, allow_nan=False, separators=(",", ":")).encode()
    checksum = hashlib.sha256(text).digest()
    own = {"record": np.frombuffer(text, "u1"), "record_sha256": np.frombuffer(checksum, "u1")}
    image = io.BytesIO()
    # From this version on, HDF5 checksums its own indexes, so it detects damage to them.
    with h5netcdf.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs[_VERSION_NAME] = np.int32(VERSION)
        for name, dataset in groups.items():
            group = file.create_group(name)
            group.dimensions = dict(dataset.sizes)
            group.attrs.update(dataset.attrs)
            for key, variable in dataset.variables.items():
                _put(group, key, variable.dims, variable.values)
        group = file.create_group(GROUP)
        for key, values in {**own, **arrays}.items():
            group.dimensions[f"{key}_index"] = len(values)
            _put(group, key, (f"{key}_index",), values)
    return image


def _put(group: Any, name: str, dims: tuple[str, ...], values: np.ndarray) -> None:
    if values.dtype.kind in "OUT":
        # These labels are for other programs. The record has the names exactly.
        labels = [v.replace("\0", r"\0").encode(errors="backslashreplace") for v in values.tolist()]
        group.create_variable(name, dims, h5py.string_dtype())[:] = np.array(labels, object)
    elif values.dtype.kind == "b":
        _put(group, name, dims, values.astype("i1"))
        group[name].attrs["dtype"] = "bool"  # xarray's convention
    elif values.nbytes < 1024 or _are_many_draws(values):
        group.create_variable(name, dims, data=values)
    else:
        *rest, last = values.shape
        chunks = (*rest, int(np.clip(_CHUNK * last // values.size, 1, last)))
        packing = {"compression": "gzip", "compression_opts": 4, "shuffle": True}
        group.create_variable(name, dims, data=values, chunks=chunks, **packing)


def _are_many_draws(values: np.ndarray) -> bool:
    """Deflate takes seconds over these, and saves only a tenth."""
    if values.nbytes < _LARGE:
        return False
    sample = values.flat[:: values.size // 1000]
    return len(np.unique(sample)) == len(sample)


@contextmanager
def opened(stream: IO[bytes]) -> Iterator[tuple[Any, Unpacker]]:
    """Yield the record, checked against its checksum, and the means to read its arrays."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if stream.read(len(_SIGNATURE)) != _SIGNATURE:
        raise Unreadable(_FOREIGN if size else "It is empty. Save the fit again.")
    with h5py.File(stream, "r") as file:
        version = _version_of(file)
        fetch = partial(_fetch, file, size)
        length = _variable(file, f"{GROUP}/record").size
        require(length <= _LARGEST_RECORD, f"the record is over {_LARGEST_RECORD >> 20} MiB")
        text = fetch(f"{GROUP}/record", length).tobytes()
        expected = fetch(f"{GROUP}/record_sha256", 32).tobytes()
        require(hashlib.sha256(text).digest() == expected, "the record does not match its checksum")
        yield migrated(json.loads(text.decode()), version), Unpacker(fetch)


def is_fit(stream: IO[bytes]) -> bool:
    """Whether it was written by `build`, in any release."""
    try:
        with h5py.File(stream, "r") as file:
            return _VERSION_NAME in file.attrs
    except Exception:  # HDF5 reports damage in many types
        return False


def _version_of(file: h5py.File) -> int:
    if _VERSION_NAME not in file.attrs:
        raise Unreadable(_FOREIGN)
    stored = file.attrs.get_id(_VERSION_NAME)
    require(stored.dtype.kind in "iu" and stored.shape in ((), (1,)), "its version is no integer")
    version = np.asarray(file.attrs[_VERSION_NAME]).item()
    if version > VERSION:
        raise Unreadable(
            f"It has format version {version}, from a newer release; this one reads up to version "
            f"{VERSION}. Upgrade bayeslin."
        )
    require(version >= 1, f"there is no format version {version}")
    return int(version)


def _variable(file: h5py.File, path: str) -> h5py.Dataset:
    """Return a variable whose reading opens no other file and loads no plug-in."""
    node = file
    for name in path.split("/"):
        link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
        require(link is not None, f"`{path}` is missing")
        require(isinstance(link, h5py.HardLink), f"`{path}` is a link to somewhere else")
        node = node[name]
    require(isinstance(node, h5py.Dataset) and node.shape, f"`{path}` is not an array")
    require(not (node.is_virtual or node.external), f"`{path}` is kept in another file")
    plan = node.id.get_create_plist()
    filters = [plan.get_filter(k)[0] for k in range(plan.get_nfilters())]
    known = set(filters) <= _FILTERS and len(set(filters)) == len(filters)
    require(known, f"`{path}` has an unknown compression")
    require(node.dtype.kind in "iuf", f"`{path}` holds something other than numbers")
    return node


def _fetch(file: h5py.File, file_size: int, path: str, count: int) -> np.ndarray:
    variable = _variable(file, path)
    require(variable.size == count, f"`{path}` has {variable.size} values, not {count}")
    # HDF5 lets a tiny file declare a vast array, or vast chunks, and fills them in when read.
    room = _BEST_DEFLATE * min(variable.id.get_storage_size(), file_size)
    chunks = zip(variable.chunks or variable.shape, variable.shape, strict=True)
    plausible = variable.nbytes <= room and all(chunk <= length for chunk, length in chunks)
    require(plausible, f"`{path}` claims more values than the file holds")
    return variable[...].ravel()
