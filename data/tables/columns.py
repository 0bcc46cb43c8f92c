"""Finding a user's columns in a table, and taking them as numbers under our names and units."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError, suggest
from hcci.data.tables.metadata import metadata, with_metadata
from hcci.data.tables.settings import Column, split_unit
from hcci.data.tables.units import STANDARD_UNITS, conversion, is_unit

_COUNTER_NAME = re.compile(r"cyc|zykl|arbeitsspiel")


def normalize_name(name: str) -> str:
    """A name without its case, its spacing and the marks that stand for spaces."""
    return re.sub(r"[\s_\u200b\ufeff]+|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())


def name_and_unit(label: str) -> tuple[str, str]:
    """The parts of `IMEP [bar]`, and of `IMEP (bar)` or `IMEP / bar` if that is a unit we know."""
    name, unit = split_unit(label)
    if not unit:
        for opening, closing in (("(", ")"), (" / ", "")):
            before, _, rest = name.rpartition(opening)
            inside = rest.removesuffix(closing).strip()
            if before.strip() and rest.endswith(closing) and not inside.isdigit() and is_unit(inside):
                return before.strip(), inside
    return name, unit


def source_of(table: pd.DataFrame) -> str:
    """What to call a table in a message."""
    return metadata(table).get("source", "the table")


def columns_of(table: pd.DataFrame) -> Iterable[tuple[Hashable, "pd.Series[Any]"]]:
    """`table.items()`, without the copy of all `attrs` that pandas makes for each column."""
    return pd.DataFrame(table, copy=False).items()


def unit_of(table: pd.DataFrame, column: str) -> str:
    """The unit that a table states for one of its columns, or an empty text."""
    return str(metadata(table).get("units", {}).get(column) or name_and_unit(str(column))[1])


def find_name(name: str, known: Iterable[str], source: str) -> str | None:
    """The one of `known` that `name` means: itself, or else in another case or spacing, or with a unit."""
    labels = list(known)
    for key in (str, normalize_name, lambda label: normalize_name(name_and_unit(label)[0])):
        wanted = key(name)
        found = [label for label in labels if key(str(label)) == wanted]
        if len(found) > 1:
            raise InputError(
                f"{source}: {len(found)} columns match {name!r}: {', '.join(map(repr, found[:5]))}. "
                "Give the exact name, or rename all but one."
            )
        if found:
            return found[0]
    return None


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The table's own name for the column `name`, if it has one."""
    found = find_name(name, table.columns, source_of(table))
    if found is None and (twins := metadata(table).get("repeated", {}).get(normalize_name(name))):
        raise InputError(
            f"{source_of(table)}: {len(twins)} different columns are called {name!r}. "
            f"Choose one of {', '.join(map(repr, twins[:5]))}."
        )
    return found


def require_column(table: pd.DataFrame, name: str) -> str:
    """The table's own name for the column `name`, or an error with the near matches."""
    if (found := find_column(table, name)) is None:
        advice = f"{suggest(name, map(str, table.columns))} {metadata(table).get('hint', '')}"
        raise InputError(f"{source_of(table)}: no column {name!r}. {advice.strip()}")
    return found


def _as_floats(table: pd.DataFrame, column: str) -> Floats:
    cells = table[column]
    where = f"{source_of(table)}: column {column!r}"
    if cells.dtype.kind in "mM":
        raise InputError(f"{where} holds dates or times, not numbers. Choose another column.")
    if cells.dtype.kind not in "fiub":
        parsed = pd.to_numeric(cells.astype(object), errors="coerce")
        wrong = np.flatnonzero(parsed.isna() & cells.notna())
        if len(wrong):
            raise InputError(
                metadata(table).get("faults", {}).get(column)
                or f"{where} has {str(cells.iloc[wrong[0]])[:40]!r} on row {wrong[0]} (from 0), "
                "which is not a number. Correct the cell or empty it."
            )
        cells = parsed
    values = cells.to_numpy(float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def map_columns(table: pd.DataFrame, columns: Mapping[str, Column], *, strict: bool = True) -> pd.DataFrame:
    """The table with each mapped column renamed and converted. Its metadata remembers the mapping.

    Mapping twice changes nothing. Unless `strict`, as for a mapping that a model remembers, a source may be
    absent, and a unit that the table states goes before the remembered one.
    """
    applied: dict[str, Column] = dict(metadata(table).get("columns", {}))
    units, values, sources = dict(metadata(table).get("units", {})), {}, {}
    for name, column in columns.items():
        if name in applied and name in table.columns:
            continue
        source = (require_column if strict else find_column)(table, column.source)
        if source is None:
            continue
        stated = unit_of(table, source)
        source_unit = (column.source_unit or stated) if strict else (stated or column.source_unit)
        rescaled = (column.scale, column.offset) != (1, 0)
        target_unit = column.unit or source_unit
        if source_unit and not (column.unit or rescaled):
            target_unit = STANDARD_UNITS.get(name, source_unit)
        if strict and column.unit and not (source_unit or rescaled):
            raise InputError(
                f"{source_of(table)} states no unit for {source!r}, so it cannot be converted. Give it, "
                f"as in --column '{name}[{target_unit}]={column.source}[{target_unit}]'."
            )
        if rescaled:
            # A scale is the user's own conversion: it holds for the unit that it was given for.
            scaled_unit = source_unit if strict else column.source_unit
            scale, offset = conversion(source_unit, scaled_unit, repr(source))
        else:
            scale, offset = conversion(source_unit, target_unit, f"{source_of(table)}: {source!r}")
        values[name] = (_as_floats(table, source) * scale + offset) * column.scale + column.offset
        if table[source].dtype.kind in "iu" and (scale, offset, rescaled) == (1, 0, False):
            values[name] = table[source].to_numpy()
        units[name], sources[name] = target_unit, source
        applied[name] = column.model_copy(update={"source_unit": source_unit, "unit": target_unit})
    if not values:
        return table
    mapped = {}
    for label, cells in columns_of(table):
        if label not in sources.values() and label not in values:
            mapped[label] = cells.array
        mapped |= {name: values[name] for name, source in sources.items() if source == label}
    result = pd.DataFrame(mapped, index=table.index)
    result.attrs = table.attrs
    units = {name: unit for name, unit in units.items() if name in mapped}
    return with_metadata(result, units=units, columns=applied)


def take_columns(
    table: pd.DataFrame,
    names: Sequence[str],
    *,
    optional: Sequence[str] = (),
    columns: Mapping[str, Column] | None = None,
    units: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The columns `names`, then `optional`, as floats under exactly those names. An empty cell is NaN.

    An optional column that is absent is all NaN. `columns` is the mapping that a model remembers. A column
    whose stated unit differs from that in `units` is converted. `attrs["units"]` has every name.
    """
    wanted = [*names, *optional]
    remembered = {name: origin for name, origin in (columns or {}).items() if name in wanted}
    table = map_columns(table, remembered, strict=False)
    values, found_units = {}, {}
    name_by_column: dict[str, str] = {}
    for name in wanted:
        if name in remembered and name in names and find_column(table, name) is None:
            require_column(table, remembered[name].source)
        column = require_column(table, name) if name in names else find_column(table, name)
        target_unit = (units or {}).get(name) or name_and_unit(name)[1]
        if column is None:
            values[name], found_units[name] = np.full(len(table), np.nan), target_unit
            continue
        if name in names and name_by_column.setdefault(column, name) != name:
            raise InputError(f"{name_by_column[column]!r} and {name!r} are the same column. Name it once.")
        source_unit = unit_of(table, column)
        scale, offset = conversion(source_unit, target_unit, f"{source_of(table)}: {column!r}")
        values[name] = _as_floats(table, column) * scale + offset
        found_units[name] = target_unit or source_unit
    result = pd.DataFrame(values, index=table.index)
    mapping = dict(metadata(table).get("columns", {}))
    return with_metadata(result, source=source_of(table), units=found_units, columns=mapping)


def last_of_each_count(counts: Floats) -> Mask:
    """The last sample of each cycle, by a counter that may have been sampled several times in one."""
    valid = np.flatnonzero(np.isfinite(counts))
    last = np.zeros(len(counts), bool)
    last[valid] = np.diff(counts[valid], append=np.inf) != 0
    return last


def counts_cycles(name: str, values: Floats) -> bool:
    """Whether a channel is named for cycles and goes up by one steadily, unlike a count of misfires."""
    if not _COUNTER_NAME.search(normalize_name(name)):
        return False
    last = np.flatnonzero(last_of_each_count(values))
    if len(last) < 3:
        return False
    samples_per_count = np.diff(last)
    usual = np.median(samples_per_count)
    rises_by_one = (counter_steps(values[last]) == 1).mean() > 0.7
    steady = (np.abs(np.log(samples_per_count / usual)) < 1).mean() > 0.9
    return bool(rises_by_one and steady and usual * len(last) > len(values) / 2)


def counter_steps(counts: Floats) -> Floats:
    """How far a counter moves from each sample to the next, also where 4, 8, 12, … bits wrap."""
    steps = np.diff(counts)
    modulus = counts.max(initial=0) + 1
    wraps = modulus > 1 and np.log2(modulus) % 4 == 0
    return np.where(steps < 0, steps + modulus, steps) if wraps else steps


def cycle_counter(table: pd.DataFrame) -> str | None:
    """The column `cycle`, or else the first one that is named for cycles and counts them."""
    if (named := find_column(table, "cycle")) is not None:
        return named
    if (chosen := metadata(table).get("counter")) in table.columns:
        return str(chosen)
    for label, dtype in table.dtypes.items():
        named_so = isinstance(label, str) and _COUNTER_NAME.search(normalize_name(label))
        if named_so and dtype.kind in "fiu" and counts_cycles(str(label), _as_floats(table, str(label))):
            return str(label)
    return None


def cycle_jumps(table: pd.DataFrame) -> Mask:
    """The rows that, by the table's cycle counter, do not follow the row before them."""
    jumps = np.zeros(len(table), bool)
    if (counter := cycle_counter(table)) is None:
        return jumps
    counts = _as_floats(table, counter)
    rows = np.flatnonzero(np.isfinite(counts))
    steps = counter_steps(counts[rows])
    jumps[rows[1:]] = steps != np.diff(rows)
    if jumps.sum() > max(len(rows) / 2, 10):
        fix = (
            f"If each cycle has several rows, give --grid {counter!r}."
            if (steps == 0).mean() > 0.3
            else "Put the rows in the order of their cycles."
        )
        raise InputError(
            f"{source_of(table)}: {counter!r} does not go up by one from row to row. "
            f"{fix} If it does not count engine cycles, rename it: --column 'other={counter}'."
        )
    return jumps
