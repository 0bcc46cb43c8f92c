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
from hcci.data.tables.cells import kind, proven_marks, spelled
from hcci.data.tables.columns import folded, name_and_unit
from hcci.data.tables.header import Header, label

log = logging.getLogger(__name__)

_MARGIN = 20
"""How many rows at either end of the data may be statistics or remarks."""
STATISTIC = re.compile(
    r"(mean|average|avg|median|sum|total|std\.? ?(dev)?|stdev|standard deviation|cov|count"
    r"|mittel(wert)?|summe|gesamt|stabw|anzahl|moyenne|somme|(?P<extreme>min|max)(imum)?)[.:]?",
    re.IGNORECASE,
)


def named_table(
    names: Sequence[str], values: Sequence[Any], units: Sequence[str], source: str, **notes: object
) -> pd.DataFrame:
    """A table with the attributes of `read_table`. Different columns of one name become `name #1`, `#2`, …"""
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name].append(place)
    labels, repeated = dict[int, str](), {}
    for name, twins in places.items():
        if all(pd.Series(values[twins[0]]).equals(pd.Series(values[twin])) for twin in twins[1:]):
            labels[twins[0]] = name
            continue
        free = (f"{name} #{n}" for n in range(1, 2 * len(names) + 1) if f"{name} #{n}" not in places)
        labels |= dict(zip(twins, free, strict=False))
        repeated[folded(name_and_unit(name)[0])] = [labels[twin] for twin in twins]
    table = pd.DataFrame({labels[place]: values[place] for place in sorted(labels)}, copy=False)
    stated = {labels[place]: units[place] or name_and_unit(names[place])[1] for place in labels}
    table.attrs = {"source": source, "units": {name: unit for name, unit in stated.items() if unit}}
    table.attrs.update((key, note) for key, note in (notes | {"repeated": repeated}).items() if note)
    return table


def _remarks_at_end(rows: pd.DataFrame, labeled: bool) -> list[int]:
    """The lines of statistics, and of words with no number, with which `rows` begin.

    Where the rows are `labeled` with words, a `max` with no other statistic may name an operating point.
    """
    lines, sure = [], not labeled
    for line, cells in zip(rows.index, rows.to_numpy(object).tolist(), strict=True):
        filled = [cell for cell in cells if kind(cell) != "empty"]
        if not filled or kind(filled[0]) != "text":
            break
        if statistic := STATISTIC.fullmatch(label(filled[0])):
            sure |= not statistic["extreme"]
        elif "number" in map(kind, filled):
            break
        lines.append(line)
    return lines if sure else []


def _without_remarks(body: pd.DataFrame, source: str) -> pd.DataFrame:
    """Drop what people and programs add to a table: means, extremes and closing words."""
    words = next((column for _, column in body.iloc[:, :3].items() if column.dtype.kind == "O"), None)
    if words is None:
        return body
    middle = [kind(cell) for cell in words.iloc[max(len(words) // 2 - 2, 0) :][:5].tolist()]
    labeled = middle.count("text") > len(middle) / 2
    lines = {n for end in (body[:_MARGIN], body[: -_MARGIN - 1 : -1]) for n in _remarks_at_end(end, labeled)}
    if not labeled and words.name == body.columns[0]:  # among numbers, a statistic is one wherever it stands
        statistics = [
            cell for cell in words.unique() if isinstance(cell, str) and STATISTIC.fullmatch(cell.strip())
        ]
        lines.update(words.index[words.isin(statistics)])
    if not 0 < len(lines) < len(body):
        return body
    log.info(
        "%s: left out the statistics or remarks on line %s.", source, ", ".join(map(str, sorted(lines)[:20]))
    )
    return body.drop(list(lines))


def _without_interruptions(body: pd.DataFrame, header: Header) -> pd.DataFrame:
    """Drop comment lines. A header that is written again starts a new record, so it becomes a gap."""
    first = body.iloc[:, 0]
    if first.dtype.kind != "O":
        return body
    alone = body.iloc[:, 1:].isna().all(axis=1).to_numpy() if body.shape[1] > 1 else np.zeros(len(body), bool)
    comments = [line for line, cell in first[alone].items() if kind(cell) == "text" and str(cell)[0] == "#"]
    body = body.drop(comments) if comments else body
    if header.names and header.names[0]:
        lines = body.index[body.iloc[:, 0] == header.names[0]]
        again = [
            n
            for n in lines
            if all(label(a) == b for a, b in zip(body.loc[n], header.names, strict=False) if b)
        ]
        if again:
            body = body.drop(
                [n + k for n in again for k in range(1, header.start - (header.row or 0))], errors="ignore"
            )
            body = body.mask(pd.Series(body.index.isin(again), body.index), axis=0)
    return body


def _decimal(cells: Sequence[object], marks: Collection[str], doubtful: str) -> str:
    """The decimal mark for a column that has a cell like 1,234, or an empty text if that is not sure."""
    own = proven_marks(cells)
    if len(choice := own or set(marks)) != 1:
        return ""
    (mark,) = choice
    # Thousands are grouped by a format, which gives all cells the same decimals and leaves none ungrouped.
    ungrouped = any(isinstance(cell, str) and re.fullmatch(r"\s*[-+]?\d{4,}\s*", cell) for cell in cells)
    fractions = any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)
    return "" if mark not in doubtful and (own or ungrouped or fractions) else mark


def _as_text(column: "pd.Series[Any]") -> Any:
    stripped = pd.api.types.infer_dtype(column, skipna=True) == "string"
    return (column.str.strip() if stripped else column).infer_objects().array


def _as_numbers(
    column: "pd.Series[Any]", where: str, marks: Collection[str], decimal: str | None
) -> tuple[Any, str]:
    """A column's values, with numbers where it has mostly numbers, and what keeps the rest from being so."""
    step = max(len(column) // 200, 1)
    seen = [kind(cell) for cell in column.iloc[::step].tolist()]
    if seen.count("text") > seen.count("number"):
        return _as_text(column), ""
    codes, distinct = pd.factorize(column)
    cells = distinct.tolist()
    numbers = [spelled(cell) if isinstance(cell, str) else None for cell in cells]

    def place(code: int) -> str:
        return f"{where} has {str(cells[code])[:40]!r} on line {column.index[codes == code][0]}"

    doubtful = [code for code, number in enumerate(numbers) if number and number.ambiguous]
    if doubtful and not decimal:
        both = len({"," in cells[code] for code in doubtful}) > 1
        if both or not (decimal := _decimal(cells, marks, cells[doubtful[0]])):
            raise InputError(
                f"{place(doubtful[0])}, where the mark may be a decimal mark or set off thousands. "
                "Give --decimal . or --decimal , to say which is the decimal mark."
            )
    values = [
        number.value(decimal or ".") if number else math.nan if kind(cell) == "empty" else cell
        for cell, number in zip(cells, numbers, strict=True)
    ]
    wrong = next((code for code, value in enumerate(values) if not isinstance(value, int | float)), None)
    if wrong is None:
        return np.array([*values, math.nan], float)[codes], ""
    if "number" not in map(kind, cells):
        return _as_text(column), ""
    fault = f"{place(wrong)}, which is not a number. Correct the cell, or name it with --missing."
    return np.array([*values, math.nan], object)[codes], fault


def tidy(
    body: pd.DataFrame, header: Header, source: str, marks: Collection[str], decimal: str | None
) -> pd.DataFrame:
    """The table in `body`, whose index has line numbers and which has no blank line.

    `marks` are the decimal marks that the file is known to use, and `decimal` is the user's word on it.
    """
    named: Mapping[Any, str] = dict(enumerate(header.names))
    unused = [place for place in body.columns if not named.get(place) and body[place].isna().all()]
    if not len(body) or len(unused) == body.shape[1]:
        raise InputError(f"{source} has names but no rows of data. Export it again.")
    body = body.drop(columns=unused) if unused else body
    body = _without_remarks(_without_interruptions(body, header), source)
    names, values, units = [], [], []
    faults: dict[str, str] = {}
    stated: Mapping[Any, str] = dict(enumerate(header.units))
    for place, column in body.items():
        name = named.get(place) or f"column_{cast(int, place) + 1}"
        cells, fault = column.array, ""
        if column.dtype.kind == "O":
            cells, fault = _as_numbers(column, f"{source}: column {name!r}", marks, decimal)
        if fault:
            faults[name] = fault
        names.append(name)
        values.append(cells)
        units.append(stated.get(place, ""))
    return named_table(names, values, units, source, faults=faults, hint=_hint(header))


def _hint(header: Header) -> str:
    """What to add to the message for a column that is not found, if the names may have been missed."""
    if header.row is None:
        return "No line of names was found; --header gives its number."
    return f"The names were taken from line {header.row + 1}; --header gives another." * (header.start > 1)
