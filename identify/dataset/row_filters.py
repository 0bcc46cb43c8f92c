"""The user's own rules for which rows to fit and score, such as `ca50<=21` or `mode==run`."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.errors import InputError, suggest
from hcci.data.cycles import cycles_since
from hcci.data.rules import OPERATORS, Comparison, parse_rule
from hcci.data.tables.columns import require_column, take_columns


def parse_filters(texts: Iterable[str]) -> list[Comparison]:
    """The comparisons in the rules of `--keep`."""
    return [comparison for text in texts for comparison in parse_rule(text, "--keep")]


def failing(table: pd.DataFrame, filters: Sequence[Comparison], after: int) -> Mask:
    """The rows that fail a filter, and the `after` rows that follow each of them."""
    failed = np.zeros(len(table), bool)
    for comparison in filters:
        failed |= ~_passing(table, comparison)
    return cycles_since(failed) <= after


def _passing(table: pd.DataFrame, comparison: Comparison) -> Mask:
    """An empty cell passes no filter."""
    name, value = comparison.name, comparison.value
    compare = OPERATORS[comparison.operator]
    if not isinstance(value, str):
        cells = take_columns(table, [name])[name]
        return np.asarray(cells.notna() & compare(cells, value), bool)
    cells = table[require_column(table, name)]
    if cells.dtype.kind in "fiu":
        raise InputError(f"--keep: {name!r} holds numbers, not {value!r}. Write one like 2.5.")
    words = cells.astype(str).str.strip().str.casefold()
    if comparison.operator == "==" and not (words == value.casefold()).any():
        raise InputError(f"--keep: {name!r} is never {value!r}. {suggest(value, words.dropna().unique())}")
    return np.asarray(cells.notna() & compare(words, value.casefold()), bool)
