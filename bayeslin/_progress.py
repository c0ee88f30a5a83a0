"""One progress bar for all long work."""

import sys
from typing import Any

_DELAY_SECONDS = 1.0


def progress_bar(progress: bool | None, label: str, unit: str, total: int | None = None) -> Any:
    """Return a tqdm bar; ``progress=None`` shows it only to a person, and only on long work."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        desc=label,
        unit=unit,
        unit_scale=True,
        leave=False,
        delay=0 if progress else _DELAY_SECONDS,
        disable=not (watched if progress is None else progress),
    )
