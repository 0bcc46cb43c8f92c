"""What a table carries in `DataFrame.attrs` besides its cells."""

from typing import Any, TypedDict, Unpack, cast

import pandas as pd

from hcci.data.tables.settings import Column


class TableMetadata(TypedDict, total=False):
    """The keys of `DataFrame.attrs`. Any may be absent, as all are from a user's own table."""

    source: str
    """What to call the table in a message: its file, and its sheet."""
    units: dict[str, str]
    """By column."""
    columns: dict[str, Column]
    """The mapping that has been applied, by our name."""
    counter: str
    """The column that counts cycles, where the reader has chosen one."""
    gridded: bool
    """Whether the rows were made from channels of different rates, so that `grid` has been applied."""
    sample_time: float
    """The seconds from row to row, where the user has given them."""
    faults: dict[str, str]
    """By column, the error to raise if it is used as numbers."""
    repeated: dict[str, list[str]]
    """For a name that several columns had, what they are called now."""
    hint: str
    """What to add to the error for a column that is not found."""
    evaluation: dict[str, Any]
    """From `indicate`: the offset of top dead center and the polytropic exponents that were applied."""
    summary: dict[str, Any]
    """From `predict_table`: the counts and the errors."""


def metadata(table: pd.DataFrame) -> TableMetadata:
    """`table.attrs` itself, with its keys and their types checked."""
    return cast(TableMetadata, table.attrs)


def with_metadata(table: pd.DataFrame, **entries: Unpack[TableMetadata]) -> pd.DataFrame:
    """Set these entries in `table.attrs`, and return the same table."""
    metadata(table).update(entries)
    return table
