"""The separator, the decimal mark and the header of a text file, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.cells import cell_kind, parse_number
from hcci.data.tables.header import MAX_HEADER_ROWS, Header, find_header
from hcci.data.tables.settings import Reading
from hcci.data.tables.size_limits import MAX_COLUMNS, check_shape

SPACES = " "
"""The separator that stands for any run of blanks."""
_HEAD_CHARACTERS = 2**18
_MAX_LINE_LENGTH = 2**24


@dataclass(frozen=True)
class Dialect:
    """What the first lines of a text file show."""

    separator: str
    header: Header
    skipped: int
    """Lines above the data."""
    first_rows: Sequence[Sequence[str]]
    width: int
    """Cells in the widest of the first rows of data."""
    decimal: str
    """The mark that the fast parser is told of. It leaves a column that has another as text."""
    marks: frozenset[str]
    """The decimal marks that are known to be in use."""


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    """A text file with any line ends. Read it inside the block, where a wrong encoding is named."""
    encoding = encoding or "utf-8"
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path}: not text in {encoding}. Name its encoding: --encoding cp1252 for most files from "
            "Windows, --encoding utf-16 for Excel's Unicode Text."
        ) from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path}: not a table ({str(error).strip()}). Look for a quotation mark that is never closed."
        ) from error


def split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line, counted from 1, and its cells."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _detect_separator(lines: Sequence[str]) -> str:
    """The separator that leaves most of the text in cells that are numbers."""
    filled = [line[:2000] for line in lines if line.strip()]
    if filled and (declared := re.match(r'"?sep=([,;|\t])', filled[0], re.IGNORECASE)):
        return declared[1]
    if len(filled) > 1 and re.fullmatch(r"[^,\n]*(\n-?\d+(,\d+)?)+", "\n".join(map(str.strip, filled))):
        return ";"  # one column, which may have decimal commas
    sample = filled[-20:]
    scores = {}
    for separator in ("\t", ";", "|", ",", SPACES):
        rows = [cells for line in sample for _, cells in split_rows([line], separator) if len(cells) > 1]
        digits = sum(len(cell.strip()) for cells in rows for cell in cells if cell_kind(cell) == "number")
        scores[separator] = digits, len(rows)
    # Dates and remarks have blanks too, so blanks separate only where nothing else comes near.
    best = max(("\t", ";", "|", ","), key=scores.__getitem__)
    characters = sum(map(len, "".join(sample).split()))
    if scores[SPACES][0] > max(2 * scores[best][0], characters / 3):
        return SPACES
    if scores[best][1]:
        return best
    return ";" if any("," in line for line in sample) else ","  # one column


def _first_lines(file: io.TextIOWrapper, min_lines: int, source: str) -> list[str]:
    """The lines that may hold the header: up to where a hundred in a row start like data."""
    lines: list[str] = []
    size = data_lines = 0
    while len(lines) < min_lines or (
        len(lines) < MAX_HEADER_ROWS and size < _HEAD_CHARACTERS and data_lines < 100
    ):
        line = file.readline(_MAX_LINE_LENGTH)
        if not line:
            break
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(
                f"{source}: line {len(lines) + 1} is past the limit of {len(line):,} characters."
            )
        lines.append(line.replace("\0", "").lstrip("\ufeff"))
        size += len(line)
        data_lines = data_lines + 1 if re.match(r'[-" ]*\d', line) else 0
    return lines


def find_dialect(
    file: io.TextIOWrapper, reading: Reading, source: str, max_columns: int = MAX_COLUMNS
) -> Dialect:
    """Study the first lines of a file, and leave it at the first line of data."""
    lines = _first_lines(file, (reading.header or 0) + 8, source)
    separator = reading.separator or _detect_separator(lines)
    rows: list[list[str]] = []
    for last, cells in split_rows(lines, separator):
        check_shape(1, len(cells), source, max_columns)
        # A row with a line break in a cell is padded out, so that rows and lines keep the same numbers.
        rows += [cells, *[[]] * (last - len(rows) - 1)]
    if separator == SPACES:
        rows = [_join_units(cells) for cells in rows]
    header = find_header(rows, reading.header, source)
    start = next((row for row in range(header.start, len(rows)) if rows[row]), len(rows))
    data = rows[start:]
    if not data:
        raise InputError(f"{source} has names but no rows of data. Export it again.")
    file.seek(0)
    for _ in range(start):
        file.readline()
    decimal, marks = (
        (reading.decimal, {reading.decimal}) if reading.decimal else _decimal_marks(data, separator)
    )
    return Dialect(separator, header, start, data[:2], max(map(len, data)), decimal, frozenset(marks))


def _decimal_marks(rows: Sequence[list[str]], separator: str) -> tuple[str, set[str]]:
    """The commoner decimal mark, and all that are in use. Without proof it is the separator's usual one."""
    numbers = list(filter(None, map(parse_number, islice(chain.from_iterable(rows), 2000))))
    if proven := Counter(number.mark for number in numbers if number.mark):
        return proven.most_common(1)[0][0], set(proven)
    usual = "," if separator == ";" else "."
    grouped = any(abs(number.value(usual)) > min(map(abs, number)) for number in numbers)
    return usual, set() if grouped else {usual}


def _join_units(words: list[str]) -> list[str]:
    """The words of an aligned header, with `[bar]` back on its name and without a comment's mark."""
    if any(cell_kind(word) == "number" for word in words) or all(word.startswith("[") for word in words):
        return words
    cells: list[str] = []
    for word in words[1:] if words[0] in ("#", "%", "//") else words:
        if cells and word.startswith(("[", "(")):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells
