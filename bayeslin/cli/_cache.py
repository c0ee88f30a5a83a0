"""Keep JAX's compiled samplers between runs, in a folder that only this user can write to."""

import os
import stat
import sys
from pathlib import Path


def prepare_jax() -> None:
    """Set JAX's defaults for this process, through the environment so as not to import it."""
    if "jax" in sys.modules:  # called from another program, whose settings these are
        return
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := private_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def private_folder() -> Path | None:
    """Return the cache folder, or None unless it is safe: whoever writes there can run code."""
    try:
        base = Path(os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache").resolve() / "bayeslin"
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder if os.name == "nt" or _is_private(folder) else None
    except (OSError, RuntimeError):  # a home that is read-only or unknown
        return None


def _is_private(folder: Path) -> bool:
    own = folder.lstat()
    if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.getuid() or own.st_mode & 0o077:
        return False
    # Write access to a parent lets others swap the folder, unless the parent is sticky.
    return os.access(folder, os.W_OK) and all(
        above.st_uid in (0, os.getuid())
        and (above.st_mode & stat.S_ISVTX or not above.st_mode & 0o022)
        for above in map(Path.stat, folder.parents)
    )
