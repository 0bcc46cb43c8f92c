"""How large a table may be."""

from hcci.base.errors import InputError

MAX_FILE_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
"""A week of cycles at 2500 rpm in 20 columns."""


def check_bytes(size: int, source: object, limit: int | None = None) -> None:
    """Refuse a file, or the unpacked content of one, that is past the limit."""
    limit = limit or MAX_FILE_BYTES
    if size > limit:
        raise InputError(f"{source}: larger than the limit of {limit / 2**30:g} GB. Split it into parts.")


def check_shape(rows: int, columns: int, source: object, max_columns: int = MAX_COLUMNS) -> None:
    """Refuse a table that is past the limits, before memory is spent on it."""
    if columns > max_columns:
        raise InputError(f"{source}: more than the limit of {max_columns:,} columns. Export fewer.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source}: more than the limit of {MAX_CELLS:,} cells. Split it into parts.")
