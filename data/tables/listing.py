"""What is in a table, channel by channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from hcci.data.tables.columns import columns_of, unit_of


@dataclass(frozen=True)
class Listed:
    name: str
    unit: str
    values: int
    """Rows in which it is not empty."""
    minimum: float | None
    maximum: float | None
    """None, unless it holds numbers only."""


def list_channels(table: pd.DataFrame) -> list[Listed]:
    """Each column's name, unit, count and range."""
    channels = []
    for name, cells in columns_of(table):
        count = int(cells.count())
        ranged = count and cells.dtype.kind in "fiub"
        low, high = (float(cells.min()), float(cells.max())) if ranged else (None, None)
        channels.append(Listed(str(name), unit_of(table, str(name)), count, low, high))
    return channels


def channel_lines(channels: Sequence[Listed]) -> list[str]:
    """The channels as aligned lines, without characters that would command a terminal."""
    rows = [("channel", "unit", "values", "range")]
    for one in channels:
        name, unit = ("".join(c if c.isprintable() else "?" for c in text) for text in (one.name, one.unit))
        span = "text" * bool(one.values) if one.minimum is None else f"{one.minimum:.6g} to {one.maximum:.6g}"
        rows.append((name, unit, f"{one.values:,}", span))
    widths = [max(len(row[place]) for row in rows) for place in range(3)]
    return [f"{a:{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
