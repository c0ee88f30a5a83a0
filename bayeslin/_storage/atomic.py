"""Atomic replacement of a file, and deferral of signals while h5py runs."""

import errno
import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Run signal handlers after the block: Python discards what they raise in h5py's finalisers."""
    received: dict[int, Any] = {}
    numbers = (
        signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    )
    handlers: dict[int, Any] = {n: h for n in numbers if callable(h := signal.getsignal(n))}
    try:
        with ExitStack() as stack:
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, handler)
                signal.signal(number, received.__setitem__)
            yield
    finally:
        for number, frame in received.items():
            handlers[number](number, frame)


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
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                _copy_access(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _copy_access(old: Path, new: Path) -> None:
    """Copy the mode and access control list, and the owner and group as far as is allowed."""
    before = old.stat()
    shutil.copystat(old, new)
    if hasattr(os, "chown"):
        for ids in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, *ids)
    if new.stat().st_gid != before.st_gid:  # another group must not gain the old one's rights
        mode = stat.S_IMODE(before.st_mode)
        new.chmod(mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3)
