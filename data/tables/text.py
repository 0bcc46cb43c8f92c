"""CSV, TSV and aligned text, as loggers and spreadsheets in any locale write them."""

import io
import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.cells import cell_kind
from hcci.data.tables.cleanup import clean_table
from hcci.data.tables.dialect import SPACES, Dialect, find_dialect, open_text, split_rows
from hcci.data.tables.settings import Reading
from hcci.data.tables.size_limits import check_shape

log = logging.getLogger(__name__)

_BLOCK_BYTES = 2**18
_REMARKS = re.compile(r"comment|kommentar|remark|bemerkung|note", re.IGNORECASE)
_NO_VALUE = ["", "nan", "NaN", "NA", "N/A", "#N/A"]
"""The common ones, which the fast parser is told of. `cells` knows the rest."""


def _is_torn(recent: Sequence[list[str]], last: list[str], ended: bool) -> bool:
    """Whether the last line lacks cells that all before it have or, with no line end, has a cut number."""
    if len(last) < min(map(len, recent), default=0):
        return not ended or "number" in map(cell_kind, recent[-1][len(last) :])
    above = [cells[len(last) - 1].strip() for cells in recent if len(cells) >= len(last)]
    if ended or not any(cell_kind(cell) == "number" for cell in above):
        return False
    cell = last[-1].strip()
    if re.fullmatch(r"[-+]|[-+]?\d*[.,]|[-+\d.,]+[eE][-+]?", cell) and cell not in above:
        return True
    # A log's format shows after some rows: the cut cell then has fewer characters or decimals than any other.
    sizes = np.array([(len(text), len(re.sub(r"^[^.,]*", "", text))) for text in (cell, *above)])
    return len(above) >= 20 and bool((sizes[0] < sizes[1:].min(axis=0)).any())


def _without_torn_line(body: bytes, dialect: Dialect, source: str) -> bytes:
    """The end of a file, without blank lines and without a line that was cut off."""
    lines = body[-_BLOCK_BYTES:].decode(errors="ignore").split("\n")
    if len(body) > _BLOCK_BYTES:
        del lines[0]  # the block starts in the middle of it
    filled = [line for line in lines if line.strip()]
    if not filled:
        return body
    last_line = body.rfind(filled[-1].encode())
    # Two lines that each have an odd quotation mark are one row, with a line break in a cell.
    if len(filled) > 1 and sum(line.count('"') % 2 for line in filled[-2:]) < 2:
        *recent, last = (
            cells for line in filled[-300:] for _, cells in split_rows([line], dialect.separator)
        )
        if _is_torn(recent, last, ended=not lines[-1].strip()):
            log.info("%s: left out the last line, which is incomplete: %r", source, filled[-1][:60])
            return body[:last_line]
    return body[:last_line] + filled[-1].encode() + b"\n"


def _parse(lines: Path | bytes, dialect: Dialect, width: int, *, blanks: bool = True) -> pd.DataFrame:
    """The lines of data, or a whole file, which pandas can read on several cores."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `clean_table` parses such a column
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            lines.absolute() if isinstance(lines, Path) else io.BytesIO(lines),
            skiprows=dialect.skipped if isinstance(lines, Path) else 0,
            compression=None,
            sep=r"\s+" if dialect.separator == SPACES else dialect.separator,
            decimal=dialect.decimal,
            header=None,
            names=range(width),
            index_col=False,
            skipinitialspace=blanks,  # it costs half as much time again
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=_NO_VALUE,
        )


def _parse_regular(lines: Path | bytes, dialect: Dialect, source: str) -> pd.DataFrame | None:
    """The cells, if each line is a row, is ended, has as many cells as every other, and is not blank.

    pandas fills up a short line in silence, so the separators are counted.
    """
    rows = separators = 0
    special: set[bytes] = set()
    with lines.open("rb") if isinstance(lines, Path) else io.BytesIO(lines) as file:
        for _ in range(dialect.skipped if isinstance(lines, Path) else 0):
            file.readline()
        while block := file.read(_BLOCK_BYTES):
            codes = np.frombuffer(block, np.uint8)
            rows += int(np.count_nonzero(codes == ord("\n")))
            separators += int(np.count_nonzero(codes == ord(dialect.separator)))
            special.update(byte for byte in (b"\0", b'"', b" ") if byte in block)
    check_shape(rows, max(dialect.width, len(dialect.header.names)), source)
    countable = dialect.separator != SPACES and b'"' not in special
    if not rows or b"\0" in special or (countable and separators != rows * (dialect.width - 1)):
        return None
    try:
        cells = _parse(lines, dialect, dialect.width, blanks=b" " in special)
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        return None
    if len(cells) != rows or (cells[0].hasnans and cells.isna().all(axis=1).any()):
        return None
    if not countable and cells[dialect.width - 1].hasnans:
        return None
    return cells.set_axis(pd.RangeIndex(rows) + dialect.skipped + 1)


def _parse_ragged(body: bytes, dialect: Dialect, source: str) -> pd.DataFrame:
    """The cells of the lines that are not blank. A line whose cells may have slipped is an error."""
    shapes, line = [], dialect.skipped + 1
    for last, row in split_rows(io.TextIOWrapper(io.BytesIO(body), "utf-8"), dialect.separator):
        holds_rows = ("\n" in cell and cell.count(dialect.separator) >= dialect.width - 1 for cell in row)
        if last + dialect.skipped > line and any(holds_rows):
            raise InputError(f"{source}: a quotation mark on line {line} is not closed. Remove it.")
        shapes.append((line, len(row), bool("".join(row).strip())))
        line = last + dialect.skipped + 1
    if not shapes:
        raise InputError(f"{source} has names but no rows of data. Export it again.")
    lines, widths, filled = np.array(shapes).T
    check_shape(len(lines), widths.max(), source)
    cells = _parse(body, dialect, widths.max())
    if len(cells) != len(lines):
        raise InputError(f"{source}: its quotation marks do not pair up. Remove those that stand alone.")
    cells = cells.set_axis(lines).iloc[np.flatnonzero(filled)]
    widths = widths[filled > 0]
    if not len(cells):
        return cells
    usual = int(np.bincount(widths).argmax())
    present = cells.notna().to_numpy()
    filled_columns = np.flatnonzero(present[:, :usual].mean(axis=0) > 0.5).tolist()
    numeric = [index for index in filled_columns if cell_kind(str(cells[index].dropna().iloc[0])) == "number"]
    named = dialect.header.width or usual
    too_long = (widths > max(usual, len(dialect.header.names))) & present[:, named:].any(axis=1)
    too_short = widths <= max(numeric, default=-1)
    for row_index in np.flatnonzero(too_long | too_short).tolist():
        if too_long[row_index] or any(cell_kind(str(cell)) == "number" for cell in cells.iloc[row_index]):
            raise InputError(
                f"{source}: line {cells.index[row_index]} has {widths[row_index]} cells where most have "
                f"{usual}, so its values may be in the wrong columns. Correct or remove the line."
            )
    return cells


def read_text(path: Path, reading: Reading) -> pd.DataFrame:
    """The table in a text file."""
    source = str(path)
    with open_text(path, reading.encoding) as file:
        dialect = find_dialect(file, reading, source)
        header = dialect.header
        cells = _parse_regular(path, dialect, source) if reading.encoding in (None, "utf-8") else None
        if cells is None:
            # A power cut leaves zeros at the end of a file, and old programs end it with Ctrl-Z.
            body = file.read().replace("\0", "").removesuffix("\x1a").encode()
            if reading.strict:
                body = body.rstrip(b"\r\n") + b"\n"
            else:
                body = _without_torn_line(body, dialect, source)
            if (cells := _parse_regular(body, dialect, source)) is None:
                cells = _parse_ragged(body, dialect, source)
    if header.row is not None:
        named = header.width
        # LabVIEW, and people, name a last column for remarks that no row may have.
        unused_remarks = named == cells.shape[1] + 1 and _REMARKS.match(header.names[named - 1])
        too_many_names = named > cells.shape[1] and not unused_remarks
        if too_many_names or cells.iloc[:, len(header.names) :].notna().any(axis=None):
            raise InputError(
                f"{source}: line {header.row + 1} has {named} names, but the rows have {cells.shape[1]} "
                "cells, so the names may be on the wrong columns. Give each column one name, or check "
                "--header and --separator."
            )
    return clean_table(cells, header, source, dialect.marks, reading)
