"""Read and rewrite a saved fit's record, by the manual's description alone."""

import hashlib
import json
from pathlib import Path

import h5py
import numpy as np

VERSION1 = Path(__file__).parent / "version1"


def record_of(path):
    with h5py.File(path) as file:
        return json.loads(file["bayeslin/record"][:].tobytes())


def put_record(path, record):
    """Replace the record, and give it a checksum that holds."""
    text = record if isinstance(record, bytes) else json.dumps(record).encode()
    with h5py.File(path, "r+") as file:
        for name, data in {"record": text, "record_sha256": hashlib.sha256(text).digest()}.items():
            del file["bayeslin"][name]
            file["bayeslin"][name] = np.frombuffer(data, "u1")
