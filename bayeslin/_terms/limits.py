"""How large a design may be."""

MAX_COLUMNS = 5000  # the factor is dense: 200 MB at this width


def check_width(what: str, columns: int, cure: str = "") -> None:
    """Refuse, before anything is allocated, a term that has too many columns."""
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{what} would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            + (cure or "Use fewer.")
        )
