"""The files that a command writes: checked before the work, and never left half written."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bayeslin._storage.atomic import write_whole
from bayeslin._storage.files import check_replaceable, is_fit
from bayeslin.cli._messages import say

_PICTURES = (".png", ".svg", ".pdf")
_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".ods", ".parquet", ".json")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output, given by flag, that would replace something else or cannot be made."""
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
        if flag == "--save":
            check_replaceable(path)
        elif path.exists() and path.stat().st_size and not _is_page_or_picture(path):
            raise ValueError(
                f"{flag} {path} would overwrite a file that is neither a plot nor a report. "
                "Choose another name, or delete the file first."
            )


def _is_page_or_picture(path: Path) -> bool:
    return path.suffix.lower() in (*_PICTURES, ".html", ".htm") and not is_fit(path)


def _same(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()


def write_file(path: Path, what: str, content: bytes) -> None:
    write_whole(str(path), memoryview(content))
    say(f"Saved the {what} to {path}")


def new_figure(panels: int = 1) -> Any:
    """Return a figure with a row of axes. Matplotlib is loaded only by the commands that draw."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 + 4 * panels, 5), layout="constrained")
    figure.subplots(1, panels)
    return figure


def write_plot(path: Path, figure: Any) -> None:
    figure.savefig(image := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    write_file(path, "plot", image.getvalue())
