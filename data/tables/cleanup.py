"""From the cells under a header to a table: names, numbers, and the rows that are not data."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.cells import cell_kind, parse_number, proven_marks
from hcci.data.tables.columns import name_and_unit, normalize_name
from hcci.data.tables.header import Header, header_text, header_unit
from hcci.data.tables.metadata import metadata, with_metadata
from hcci.data.tables.settings import Reading

log = logging.getLogger(__name__)

_MAX_REMARK_ROWS = 20
"""How many rows at either end of the data may be statistics or remarks."""
STATISTIC = re.compile(
    r"(mean|average|avg|median|sum|total|std\.? ?(dev)?|stdev|standard deviation|cov|count"
    r"|mittel(wert)?|summe|gesamt|stabw|anzahl|moyenne|somme|(?P<extreme>min|max)(imum)?)[.:]?",
    re.IGNORECASE,
)


def named_table(
    names: Sequence[str], values: Sequence[Any], units: Sequence[str], source: str
) -> pd.DataFrame:
    """A table with its source and units. Different columns of one name become `name #1`, `name #2`, …"""
    indices = defaultdict(list)
    for index, name in enumerate(names):
        indices[name].append(index)
    labels: dict[int, str] = {}
    repeated = {}
    for name, (first, *others) in indices.items():
        if all(pd.Series(values[first]).equals(pd.Series(values[other])) for other in others):
            labels[first] = name
            continue
        unused = (f"{name} #{n}" for n in range(1, 2 * len(names) + 1) if f"{name} #{n}" not in indices)
        numbered = dict(zip(indices[name], unused, strict=False))
        labels |= numbered
        repeated[normalize_name(name_and_unit(name)[0])] = list(numbered.values())
    table = pd.DataFrame({labels[index]: values[index] for index in sorted(labels)}, copy=False)
    stated = {label: units[index] or name_and_unit(names[index])[1] for index, label in labels.items()}
    stated = {label: unit for label, unit in stated.items() if unit}
    if repeated:
        metadata(table)["repeated"] = repeated
    return with_metadata(table, source=source, units=stated)


def _leading_remarks(rows: pd.DataFrame, labeled: bool) -> list[int]:
    """The lines of statistics, and of words with no number, with which `rows` begin.

    Where the rows are `labeled` with words, a `max` with no other statistic may name an operating point.
    """
    lines, certain = [], not labeled
    for line, cells in zip(rows.index, rows.to_numpy(object).tolist(), strict=True):
        filled = [cell for cell in cells if cell_kind(cell) != "empty"]
        if not filled or cell_kind(filled[0]) != "text":
            break
        if statistic := STATISTIC.fullmatch(header_text(filled[0])):
            certain |= not statistic["extreme"]
        elif "number" in map(cell_kind, filled):
            break
        lines.append(line)
    return lines if certain else []


def _without_remarks(body: pd.DataFrame, source: str, strict: bool) -> pd.DataFrame:
    """Drop what people and programs add to a table: means, extremes and closing words."""
    words = next((column for _, column in body.iloc[:, :3].items() if column.dtype.kind == "O"), None)
    if words is None:
        return body
    middle = [cell_kind(cell) for cell in words.iloc[max(len(words) // 2 - 2, 0) :][:5].tolist()]
    labeled = middle.count("text") > len(middle) / 2
    top, bottom_up = body[:_MAX_REMARK_ROWS], body[: -_MAX_REMARK_ROWS - 1 : -1]
    lines = {*_leading_remarks(top, labeled), *_leading_remarks(bottom_up, labeled)}
    if not labeled and words.name == body.columns[0]:  # among numbers, a statistic is one wherever it stands
        statistics = [
            cell for cell in words.unique() if isinstance(cell, str) and STATISTIC.fullmatch(cell.strip())
        ]
        lines.update(words.index[words.isin(statistics)])
    if not 0 < len(lines) < len(body):
        return body
    for line in sorted(lines) if strict else ():
        if "number" in map(cell_kind, body.loc[[line]].to_numpy(object)[0]):
            raise InputError(f"{source}: line {line} may be a statistic or a step. Remove it, or rename it.")
    log.info(
        "%s: left out the statistics or remarks on line %s.", source, ", ".join(map(str, sorted(lines)[:20]))
    )
    return body.drop(list(lines))


def _without_interruptions(body: pd.DataFrame, header: Header, source: str) -> pd.DataFrame:
    """Drop comment lines. A header that is written again starts a new record, so it becomes a gap."""
    first = body.iloc[:, 0]
    if first.dtype.kind != "O":
        return body
    alone = first[body.iloc[:, 1:].isna().all(axis=1)] if body.shape[1] > 1 else first[:0]
    comments = [line for line, cell in alone.items() if cell_kind(cell) == "text" and str(cell)[0] == "#"]
    body = body.drop(comments) if comments else body
    bare_names = {name_and_unit(name)[0] for name in header.names} - {""}
    words = [cell for cell in first.unique() if isinstance(cell, str) and cell[:1] not in "0123456789"]
    named = [cell for cell in words if name_and_unit(header_text(cell))[0] in bare_names]
    repeats, descriptions = [], []
    for line in body.index[body.iloc[:, 0].isin(named)]:
        names = _texts(body, line)
        if sum(name_and_unit(name)[0] in bare_names for name in names.values()) <= len(bare_names) / 2:
            continue
        _check_unchanged(names, header.names, line, source)
        repeats.append(line)
        for row in range((header.row or 0) + 1, header.start):
            below = line + row - (header.row or 0)
            if below not in body.index:
                continue
            cells = _texts(body, below)
            if any(cell_kind(cell) == "number" and cell != "1" for cell in cells.values()):
                break
            if row == header.units_row:
                units = {column: header_unit(cell) for column, cell in cells.items()}
                _check_unchanged(units, header.units, below, source)
            descriptions.append(below)
    if not repeats:
        return body
    body = body.drop(descriptions)
    return body.mask(pd.Series(body.index.isin(repeats), body.index), axis=0)


def _texts(body: pd.DataFrame, line: int) -> dict[Any, str]:
    """The cells of a line as those of a header, by column."""
    return {column: "" if pd.isna(cell) else header_text(cell) for column, cell in body.loc[line].items()}


def _check_unchanged(again: Mapping[Any, str], first: Sequence[str], line: int, source: str) -> None:
    """Refuse a repeated row of names or units that differs from the first."""
    for column, text in enumerate(first):
        if text and normalize_name(again.get(column, text)) != normalize_name(text):
            raise InputError(
                f"{source}: the header is repeated on line {line}, where column {column + 1} changes from "
                f"{text!r} to {again[column]!r}. Split the file there, and give both parts."
            )


def _decimal_mark(cells: Sequence[object], marks: Collection[str], ambiguous_cell: str) -> str:
    """The decimal mark for a column that has a cell like 1,234, or an empty text if that is not sure."""
    proven = proven_marks(cells)
    candidates = proven or set(marks)
    if len(candidates) != 1:
        return ""
    (mark,) = candidates
    # Thousands are grouped by a format, which gives all cells the same decimals and leaves none ungrouped.
    ungrouped = any(isinstance(cell, str) and re.fullmatch(r"\s*[-+]?\d{4,}\s*", cell) for cell in cells)
    fractions = any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)
    return "" if mark not in ambiguous_cell and (proven or ungrouped or fractions) else mark


def _as_text(column: "pd.Series[Any]") -> Any:
    stripped = pd.api.types.infer_dtype(column, skipna=True) == "string"
    return (column.str.strip() if stripped else column).infer_objects().array


def _without_percent_signs(column: "pd.Series[Any]", stated: bool) -> "pd.Series[Any] | None":
    """A column of cells like `5%` as `5`. Plain numbers may be among them only if its header `stated` %."""
    if not any(isinstance(cell, str) and cell.rstrip().endswith("%") for cell in column.dropna()[:200]):
        return None
    if not stated and "number" in map(cell_kind, column.unique()):
        return None
    bare = column.map(lambda cell: cell.rstrip().removesuffix("%") if isinstance(cell, str) else cell)
    return bare if "number" in map(cell_kind, bare.unique()) else None


def _as_numbers(
    column: "pd.Series[Any]", where: str, marks: Collection[str], decimal: str | None
) -> tuple[Any, str]:
    """A column's values, parsed if most are numbers; and the error for the first cell that is not one."""
    step = max(len(column) // 200, 1)
    sampled = [cell_kind(cell) for cell in column.iloc[::step].tolist()]
    if sampled.count("text") > sampled.count("number"):
        return _as_text(column), ""
    codes, distinct = pd.factorize(column)
    cells = distinct.tolist()
    numbers = [parse_number(cell) if isinstance(cell, str) else None for cell in cells]

    def describe(code: int) -> str:
        return f"{where} has {str(cells[code])[:40]!r} on line {column.index[codes == code][0]}"

    ambiguous = [code for code, number in enumerate(numbers) if number and number.ambiguous]
    if ambiguous and not decimal:
        both_marks = len({"," in cells[code] for code in ambiguous}) > 1
        decimal = _decimal_mark(cells, marks, cells[ambiguous[0]])
        if both_marks or not decimal:
            raise InputError(
                f"{describe(ambiguous[0])}, where the mark may be a decimal mark or set off thousands. "
                "Give --decimal . or --decimal , to say which is the decimal mark."
            )
    values = [
        number.value(decimal or ".") if number else math.nan if cell_kind(cell) == "empty" else cell
        for cell, number in zip(cells, numbers, strict=True)
    ]
    wrong = next((code for code, value in enumerate(values) if not isinstance(value, int | float)), None)
    if wrong is None:
        return np.array([*values, math.nan], float)[codes], ""
    if "number" not in map(cell_kind, cells):
        return _as_text(column), ""
    fault = f"{describe(wrong)}, which is not a number. Correct the cell, or name it with --missing."
    return np.array([*values, math.nan], object)[codes], fault


def clean_table(
    body: pd.DataFrame, header: Header, source: str, marks: Collection[str], reading: Reading
) -> pd.DataFrame:
    """The table in `body`, whose index has line numbers and which has no blank line.

    `marks` are the decimal marks that the file is known to use.
    """
    if header.beside:
        numbers = ", ".join(str(column + 1) for column in sorted(header.beside))
        log.info("%s: left out what stands beside the table, in column %s.", source, numbers)
        body = body.drop(columns=list(header.beside), errors="ignore").dropna(how="all")
    named: Mapping[Any, str] = dict(enumerate(header.names))
    unused = [index for index in body.columns if not named.get(index) and body[index].isna().all()]
    if not len(body) or len(unused) == body.shape[1]:
        raise InputError(f"{source} has names but no rows of data. Export it again.")
    body = body.drop(columns=unused) if unused else body
    body = _without_remarks(_without_interruptions(body, header, source), source, reading.strict)
    names, values, units = [], [], []
    faults: dict[str, str] = {}
    header_units: Mapping[Any, str] = dict(enumerate(header.units))
    for index, column in body.items():
        name = named.get(index) or f"column_{cast(int, index) + 1}"
        cells, fault = column.array, ""
        unit = header_units.get(index, "")
        if column.dtype.kind == "O":
            if (bare := _without_percent_signs(column, "%" in name + unit)) is not None:
                column, unit = bare, "%"
            cells, fault = _as_numbers(column, f"{source}: column {name!r}", marks, reading.decimal)
        if fault:
            faults[name] = fault
        names.append(name)
        values.append(cells)
        units.append(unit)
    table = named_table(names, values, units, source)
    if faults:
        metadata(table)["faults"] = faults
    if hint := _hint(header):
        metadata(table)["hint"] = hint
    return table


def _hint(header: Header) -> str:
    """What to add to the message for a column that is not found, if the names may have been missed."""
    if header.row is None:
        return "No line of names was found; --header gives its number."
    if header.start > 1:
        return f"The names were taken from line {header.row + 1}; --header gives another."
    return ""
