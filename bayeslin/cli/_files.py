"""The files that a command writes: checked before the work, and never left half written."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import bayeslin as bl
from bayeslin.cli._messages import say

_PICTURES = (".png", ".svg", ".pdf")
_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".ods", ".parquet", ".json")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output, given by flag, that is an input or another output, or cannot be made."""
    taken = dict.fromkeys(inputs, "an input")
    for flag, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            if _same(path, other):
                raise ValueError(f"{flag} {path} would overwrite {role}. Choose another name.")
        taken[path] = f"the file of {flag}"
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"{flag} {path}: there is no folder {path.parent}. Make it first.")
        if path.exists() and not path.is_file():
            raise ValueError(f"{flag} {path} is not a regular file. Choose another name.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"{flag} {path} cannot be written: permission denied.")
        if flag == "--plot" and path.suffix.lower() not in _PICTURES:
            raise ValueError(f"{flag} {path} must end in one of {', '.join(_PICTURES)}.")
        if path.suffix.lower() in _TABLES:
            raise ValueError(
                f"{flag} does not write {path.suffix} files: give it a name ending in "
                f"{'.nc' if flag == '--save' else '.html'}. For the table of results, "
                "use --format csv or json and redirect the output."
            )


def _same(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()


@contextmanager
def replacing(path: Path, what: str) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of ``path`` if all goes well."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayeslin-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(target)
    say(f"Saved the {what} to {path}")


def write_plot(path: Path, fit: Any, data: pd.DataFrame, **options: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    bl.plot.predictive(fit, data, ax=figure.add_subplot(), **options)
    with replacing(path, "plot") as draft:
        figure.savefig(draft, dpi=150)
