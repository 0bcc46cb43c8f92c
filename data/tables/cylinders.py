"""Logs in which the cylinders take turns, a row each."""

import re
from collections.abc import Collection

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.columns import columns_of, normalize_name, source_of

MAX_CYLINDERS = 20
_SAMPLE_ROWS = 400
_CYLINDER_NAME = re.compile(r"(cyl|zyl)(inder)?\.?(#|n[or]\.?|id|num|number|index|idx)?")


def cylinder_column(table: pd.DataFrame, counter: str | None, named: Collection[str] = ()) -> str | None:
    """The column that goes through the cylinders row by row, if there is one.

    It is named for them, or is among `named`, or goes once round in each count of `counter`.
    """
    sample = table.iloc[:_SAMPLE_ROWS]
    rows_per_count = round(len(sample) / max(sample[counter].nunique(), 1)) if counter else 0
    for label, cells in columns_of(sample):
        is_named = label in named or _CYLINDER_NAME.fullmatch(normalize_name(str(label)))
        if not is_named and not 2 <= rows_per_count <= MAX_CYLINDERS:
            continue
        codes, values = pd.factorize(cells)
        count = len(values)
        if 2 <= count <= min(MAX_CYLINDERS, len(codes) / 3) and (is_named or count == rows_per_count):
            takes_turns = (codes[1:] != codes[:-1]).mean() > 0.9
            if takes_turns and (codes[count:] == codes[:-count]).mean() > 0.6:
                return str(label)
    return None


def refuse_cylinders_in_turn(table: pd.DataFrame, counter: str | None) -> None:
    """Raise the one message for a table whose neighboring rows belong to different cylinders."""
    if (column := cylinder_column(table, counter)) is not None:
        first = table[column].dropna().iloc[0]
        rule = f"{column}=={first:g}" if isinstance(first, float) else f"{column}=={first}"
        raise InputError(
            f"{source_of(table)}: the rows are cylinders in turn, as {column!r} shows. Fit one cylinder "
            f"with --keep {rule!r} and no --grid, or give a table with the rows of one."
        )
