"""CSV, TSV and aligned text, as loggers and spreadsheets in any locale write them."""

import csv
import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from hcci.identify.errors import InputError
from hcci.identify.readers.cells import kind, proven_marks
from hcci.identify.readers.header import HEAD_ROWS, Header, find_header
from hcci.identify.readers.limits import MAX_COLUMNS, check_shape
from hcci.identify.readers.settings import Reading
from hcci.identify.readers.tidying import tidy

log = logging.getLogger(__name__)

SPACES = " "
"""The separator that stands for any run of blanks."""
_HEAD_CHARACTERS = 2**18
_LONGEST_LINE = 2**24
_NO_VALUE = ["", "nan", "NaN", "NA", "N/A", "#N/A"]
"""The common ones, which the fast parser is told of. `cells` knows the rest."""
_USUAL_MARK = {",": ".", ";": ",", "\t": ".", "|": ".", SPACES: "."}


@dataclass(frozen=True)
class Dialect:
    """What the first lines of a text file show."""

    separator: str
    header: Header
    skipped: int
    """Lines above the data."""
    first_row: Sequence[str]
    width: int
    """Cells in the widest of the first rows of data."""
    marks: frozenset[str]
    """The decimal marks in use."""

    @property
    def parser_options(self) -> dict[str, object]:
        """For `pandas.read_csv` on the lines of data."""
        return {
            "sep": r"\s+" if self.separator == SPACES else self.separator,
            "decimal": "," if self.marks == {","} and self.separator != "," else ".",
            "header": None,
            "skipinitialspace": True,
            "keep_default_na": False,
        }


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    """A text file with any line ends. Read it inside the block, where a wrong encoding is named."""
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


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line, counted from 1, and its cells."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _separator(lines: Sequence[str]) -> str:
    """The separator that leaves most of the text in cells that are numbers."""
    filled = [line[:2000] for line in lines if line.strip()]
    if filled and (declared := re.match(r'"?sep=(.)', filled[0], re.IGNORECASE)):
        return declared[1]
    sample = filled[-20:]
    scores = {}
    for separator in ("\t", ";", "|", ",", SPACES):
        rows = [cells for line in sample for _, cells in records([line], separator) if len(cells) > 1]
        digits = sum(len(cell.strip()) for cells in rows for cell in cells if kind(cell) == "number")
        scores[separator] = digits, len(rows)
    # Dates and remarks have blanks too, so blanks separate only where nothing else comes near.
    best = max(("\t", ";", "|", ","), key=scores.__getitem__)
    if scores[SPACES][0] > max(2 * scores[best][0], sum(map(len, "".join(sample).split())) / 3):
        return SPACES
    return best if scores[best][1] else ";" if any("," in line for line in sample) else ","


def find_dialect(
    file: io.TextIOWrapper, reading: Reading, source: str, most_columns: int = MAX_COLUMNS
) -> Dialect:
    """Study the first lines of a file, and leave it at the first line of data."""
    lines: list[str] = []
    size, least = 0, (reading.header or 0) + 8
    while len(lines) < least or (len(lines) < HEAD_ROWS and size < _HEAD_CHARACTERS):
        if not (line := file.readline(_LONGEST_LINE)):
            break
        if len(line) == _LONGEST_LINE:
            raise InputError(
                f"{source}: line {len(lines) + 1} is longer than the limit of 16 million characters."
            )
        lines.append(line.replace("\0", "").lstrip("\ufeff"))
        size += len(line)
    separator = reading.separator or _separator(lines)
    rows: list[list[str]] = []
    for last, cells in records(lines, separator):
        check_shape(1, len(cells), source, most_columns)
        # A row with a line break in a cell is padded out, so that rows and lines keep the same numbers.
        rows += [cells, *[[]] * (last - len(rows) - 1)]
    if separator == SPACES:
        rows = [_rejoined(cells) for cells in rows]
    header = find_header(rows, reading.header, source)
    start = next((row for row in range(header.start, len(rows)) if rows[row]), len(rows))
    data = rows[start:]
    marks = (
        {reading.decimal} if reading.decimal else proven_marks(islice((c for row in data for c in row), 5000))
    )
    usual = _USUAL_MARK.get(separator, ".")
    if not marks and not any(
        {".": ",", ",": "."}[usual] in c for row in data for c in row if kind(c) == "number"
    ):
        marks = {usual}
    if not data:
        raise InputError(f"{source} has names but no rows of data. Export it again.")
    file.seek(0)
    for _ in range(start):
        file.readline()
    return Dialect(separator, header, start, data[0], max(map(len, data)), frozenset(marks))


def _rejoined(words: list[str]) -> list[str]:
    """The words of an aligned header, with `[bar]` back on its name and without a comment's mark."""
    if any(kind(word) == "number" for word in words) or all(word.startswith("[") for word in words):
        return words
    cells: list[str] = []
    for word in words[words[0] in ("#", "%", "//") :]:
        if cells and word.startswith(("[", "(")):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _is_torn(recent: Sequence[list[str]], last: list[str], ended: bool) -> bool:
    """Whether the last line has fewer cells than all before it or, with no line end, a number cut short."""
    if len(last) < min(map(len, recent), default=0):
        return True
    above = [cells[len(last) - 1].strip() for cells in recent if len(cells) >= len(last)]
    if ended or not any(kind(cell) == "number" for cell in above):
        return False
    cell = last[-1].strip()
    if re.fullmatch(r"[-+]|[-+]?\d*[.,]|[-+\d.,]+[eE][-+]?", cell) and cell not in above:
        return True
    # A log's format shows after some rows: the cut cell then has fewer characters or decimals than any other.
    sizes = np.array([(len(text), len(re.sub(r"^[^.,]*", "", text))) for text in (cell, *above)])
    return len(above) >= 20 and bool((sizes[0] < sizes[1:].min(axis=0)).any())


def _without_torn_line(body: bytes, dialect: Dialect, source: str) -> bytes:
    lines = (
        body[-_HEAD_CHARACTERS // 4 :]
        .decode(errors="ignore")
        .split("\n")[len(body) > _HEAD_CHARACTERS // 4 :]
    )
    filled = [line for line in lines if line.strip()]
    if len(filled) < 2 or filled[-1].count('"') % 2 and '"' in filled[-2] and filled[-2].count('"') % 2:
        return body
    *recent, last = (cells for line in filled for _, cells in records([line], dialect.separator))
    if not _is_torn(recent, last, ended=not lines[-1].strip()):
        return body
    log.info("%s: left out the last line, which is incomplete: %r", source, filled[-1][:60])
    return body[: body.rfind(filled[-1].encode())]


def _parse(body: bytes, dialect: Dialect, width: int) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `tidy` reads such a column cell by cell
        warnings.simplefilter("error", pd.errors.ParserWarning)
        cells: pd.DataFrame = pd.read_csv(  # type: ignore[call-overload]
            io.BytesIO(body),
            names=range(width),
            index_col=False,
            skip_blank_lines=False,
            na_values=_NO_VALUE,
            **dialect.parser_options,
        )
    return cells


def _parse_regular(body: bytes, dialect: Dialect, lines: int) -> pd.DataFrame | None:
    """The cells, if each line is a row, has as many as every other, and is not blank."""
    try:
        cells = _parse(body, dialect, dialect.width)
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        return None
    if len(cells) != lines or cells[cells[0].isna()].isna().all(axis=1).any():
        return None
    counted = dialect.separator != SPACES
    if counted and _count(body, dialect.separator) != lines * (dialect.width - 1):
        return None
    if (not counted or b'"' in body) and cells.iloc[:, -1].isna().any():
        return None
    return cells.set_axis(pd.RangeIndex(lines) + dialect.skipped + 1)


def _count(body: bytes, character: str) -> int:
    """`bytes.count`, several times faster."""
    codes, block = np.frombuffer(body, np.uint8), 2**18
    return sum(
        int(np.count_nonzero(codes[at : at + block] == ord(character))) for at in range(0, len(codes), block)
    )


def _parse_ragged(body: bytes, dialect: Dialect, source: str) -> pd.DataFrame:
    """The cells of the lines that are not blank. A line whose cells may have slipped is an error."""
    shapes, line = [], dialect.skipped + 1
    for last, row in records(io.TextIOWrapper(io.BytesIO(body), "utf-8"), dialect.separator):
        if last + dialect.skipped > line and any(
            "\n" in c and c.count(dialect.separator) >= dialect.width - 1 for c in row
        ):
            raise InputError(f"{source}: a quotation mark on line {line} is not closed. Remove it.")
        shapes.append((line, len(row), bool("".join(row).strip())))
        line = last + dialect.skipped + 1
    lines, widths, filled = np.array(shapes).T
    check_shape(len(lines), widths.max(), source)
    cells = _parse(body, dialect, widths.max())
    if len(cells) != len(lines):
        raise InputError(f"{source}: its quotation marks do not pair up. Remove those that stand alone.")
    cells, widths = cells.set_axis(lines)[filled > 0], widths[filled > 0]
    if not len(cells):
        return cells
    usual = int(np.bincount(widths).argmax())
    has = cells.notna().to_numpy()
    dense = [
        p for p in range(usual) if has[:, p].mean() > 0.5 and kind(str(cells[p].dropna().iloc[0])) == "number"
    ]
    named = max((place + 1 for place, name in enumerate(dialect.header.names) if name), default=usual)
    long = (widths > max(usual, len(dialect.header.names))) & has[:, named:].any(axis=1)
    for row in np.flatnonzero(long | (widths <= max(dense, default=-1))):
        if long[row] or any(kind(str(cell)) == "number" for cell in cells.iloc[row]):
            raise InputError(
                f"{source}: line {cells.index[row]} has {widths[row]} cells where most have {usual}, so its "
                "values may be in the wrong columns. Correct or remove the line."
            )
    return cells


def read_text(path: Path, reading: Reading) -> pd.DataFrame:
    """The table in a text file."""
    source = str(path)
    with open_text(path, reading.encoding) as file:
        dialect = find_dialect(file, reading, source)
        header = dialect.header
        # A power cut leaves zeros at the end of a file, and old programs end it with Ctrl-Z.
        body = file.read().replace("\0", "").removesuffix("\x1a").encode()
        body = _without_torn_line(body, dialect, source)
        lines = _count(body, "\n") + (not body.endswith(b"\n"))
        check_shape(lines, max(dialect.width, len(header.names)), source)
        cells = _parse_regular(body, dialect, lines)
        if cells is None:
            cells = _parse_ragged(body, dialect, source)
    if header.row is not None:
        named = max(place + 1 for place, name in enumerate(("-", *header.names)) if name) - 1
        if named > cells.shape[1] or cells.iloc[:, len(header.names) :].notna().any(axis=None):
            raise InputError(
                f"{source}: line {header.row + 1} has {named} names, but the rows have {cells.shape[1]} "
                "cells, so the names may be on the wrong columns. Give each column one name, or check "
                "--header and --separator."
            )
    return tidy(cells, header, source, dialect.marks, reading.decimal)
