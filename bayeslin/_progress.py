"""One progress bar for all long work."""

import sys
from contextlib import nullcontext
from typing import Any

_DELAY_SECONDS = 1.0  # shorter work needs no bar


class _Unseen(nullcontext[Any]):
    """Replaces a bar that would not show: importing tqdm takes a tenth of a small first fit."""

    def __enter__(self) -> "_Unseen":
        return self

    def update(self, count: int = 1) -> None: ...

    def close(self) -> None: ...


def progress_bar(progress: bool | None, label: str, unit: str, total: int | None = None) -> Any:
    """Return a tqdm bar; ``progress=None`` shows it only to a person, and only on long work."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if progress is None else progress):
        return _Unseen()
    from tqdm import tqdm

    return tqdm(
        total=total,
        desc=label,
        unit=unit,
        unit_scale=True,
        leave=False,
        delay=0 if progress else _DELAY_SECONDS,
    )
