"""How large a design may be."""

MAX_COLUMNS = 5000  # the QR factor is dense: 200 MB at this width
MAX_EFFECTS, MAX_CORRELATED = 40, 12  # per level in one group term; 12 have 66 correlations
MAX_LEVELS = 2_000_000  # in one grouping; their labels and names take about 1 GB


def check_width(what: str, columns: int, advice: str = "") -> None:
    """Refuse, before anything is allocated, a term that has too many columns."""
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{what} would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            + (advice or "Use fewer.")
        )


def check_levels(name: str, levels: int) -> None:
    if levels > MAX_LEVELS:
        raise ValueError(
            f"`{name}` has at least {levels:,} levels, and the limit is {MAX_LEVELS:,}. Fit a "
            "sample of its levels, or merge them."
        )
