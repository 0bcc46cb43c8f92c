"""What is in a table, channel by channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from hcci.base.wording import printable
from hcci.data.tables.columns import columns_of, unit_of


@dataclass(frozen=True)
class ChannelSummary:
    """One column of a table. Its range is in its own unit."""

    name: str
    unit: str
    values: int
    """Rows in which it is not empty."""
    minimum: float | None
    maximum: float | None
    """None, unless it holds numbers only."""


def list_channels(table: pd.DataFrame) -> list[ChannelSummary]:
    """Describe a table as `hcci convert --list` does.

    Args:
        table: As `read_table` gives it.

    Returns:
        Each column's name, unit, number of values and range.
    """
    channels = []
    for name, cells in columns_of(table):
        count = int(cells.count())
        numeric = count and cells.dtype.kind in "fiub"
        low, high = (float(cells.min()), float(cells.max())) if numeric else (None, None)
        channels.append(ChannelSummary(str(name), unit_of(table, str(name)), count, low, high))
    return channels


def channel_lines(channels: Sequence[ChannelSummary]) -> list[str]:
    """The channels as aligned lines, without a terminal's control characters."""
    rows = [("channel", "unit", "values", "range")]
    for channel in channels:
        if channel.minimum is None:
            span = "text" if channel.values else ""
        else:
            span = f"{channel.minimum:.6g} to {channel.maximum:.6g}"
        rows.append((printable(channel.name), printable(channel.unit), f"{channel.values:,}", span))
    widths = [max(len(row[index]) for row in rows) for index in range(3)]
    return [
        f"{name:{widths[0]}}  {unit:{widths[1]}}  {count:>{widths[2]}}  {span}".rstrip()
        for name, unit, count, span in rows
    ]
