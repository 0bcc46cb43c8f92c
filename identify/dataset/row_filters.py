"""The user's own rules for which rows to fit and score, such as `ca50<=21` or `mode==run`."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.errors import InputError, suggest
from hcci.data.tables.columns import require_column, take_columns

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


@dataclass(frozen=True)
class Filter:
    """Keeps the rows where a column compares to a number, or equals or differs from a word."""

    column: str
    comparison: str
    value: float | str

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = [part.strip() for part in re.split(f"({'|'.join(_COMPARISONS)})", text)]
        if len(parts) != 3 or not all(parts):
            raise InputError(f"--keep {text!r}: give one column, comparison and value, such as 'ca50<=21'.")
        column, comparison, value = parts
        try:
            return cls(column, comparison, float(value))
        except ValueError:
            if comparison[0] in "<>":
                raise InputError(f"--keep {text!r}: {value!r} is not a number. Write it like 2.5.") from None
            return cls(column, comparison, value.strip("'\""))

    def keeps(self, table: pd.DataFrame) -> Mask:
        """Which rows pass. An empty cell passes no filter."""
        compare = _COMPARISONS[self.comparison]
        if isinstance(self.value, float):
            cells = take_columns(table, [self.column])[self.column]
            return np.asarray(cells.notna() & compare(cells, self.value), bool)
        cells = table[require_column(table, self.column)]
        words, word = cells.astype(str).str.strip().str.casefold(), self.value.casefold()
        if cells.dtype.kind in "fiu":
            raise InputError(
                f"--keep: {self.column!r} holds numbers, not {self.value!r}. Write one like 2.5."
            )
        if compare is operator.eq and not (words == word).any():
            known = suggest(self.value, words.dropna().unique())
            raise InputError(f"--keep: {self.column!r} is never {self.value!r}. {known}")
        return np.asarray(cells.notna() & compare(words, word), bool)


def failing(table: pd.DataFrame, filters: Sequence[Filter], after: int) -> Mask:
    """The rows that fail a filter, and the `after` rows that follow each of them."""
    rows, failed = np.arange(len(table)), np.zeros(len(table), bool)
    for one in filters:
        failed |= ~one.keeps(table)
    return np.asarray(rows - np.maximum.accumulate(np.where(failed, rows, -np.inf)) <= after)
