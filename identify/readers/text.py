"""CSV, TSV and aligned text, as loggers and spreadsheets in any locale write them."""

import io
import logging
import os
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from hcci.identify.errors import InputError
from hcci.identify.readers.cells import kind
from hcci.identify.readers.dialect import SPACES, Dialect, find_dialect, open_text, records
from hcci.identify.readers.limits import check_shape
from hcci.identify.readers.settings import Reading
from hcci.identify.readers.tidying import tidy

log = logging.getLogger(__name__)

_TAIL_BYTES = 2**18
_BLOCK_CHARACTERS = 2**22
_NO_VALUE = ["", "nan", "NaN", "NA", "N/A", "#N/A"]
"""The common ones, which the fast parser is told of. `cells` knows the rest."""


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
    """The end of a file, without blank lines and without a line that was cut off."""
    lines = body[-_TAIL_BYTES:].decode(errors="ignore").split("\n")[len(body) > _TAIL_BYTES :]
    filled = [line for line in lines if line.strip()]
    if not filled:
        return body
    last_line = body.rfind(filled[-1].encode())
    # Two lines that each have an odd quotation mark are one row, with a line break in a cell.
    if len(filled) > 1 and sum(line.count('"') % 2 for line in filled[-2:]) < 2:
        *recent, last = (cells for line in filled[-300:] for _, cells in records([line], dialect.separator))
        if _is_torn(recent, last, ended=not lines[-1].strip()):
            log.info("%s: left out the last line, which is incomplete: %r", source, filled[-1][:60])
            return body[:last_line]
    return body[:last_line] + filled[-1].encode() + b"\n"


def _parse(body: bytes, dialect: Dialect, width: int) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(body),
        sep=r"\s+" if dialect.separator == SPACES else dialect.separator,
        decimal=dialect.decimal,
        header=None,
        names=range(width),
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=_NO_VALUE,
    )


def _parse_regular(block: bytes, lines: int, dialect: Dialect) -> pd.DataFrame | None:
    """The cells, if each line is a row, has as many as every other, and is not blank."""
    try:
        cells = _parse(block, dialect, dialect.width)
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        return None
    if len(cells) != lines or (cells[0].hasnans and cells.isna().all(axis=1).any()):
        return None
    if dialect.separator != SPACES and b'"' not in block:
        return cells if _count(block, dialect.separator) == lines * (dialect.width - 1) else None
    return None if cells[dialect.width - 1].hasnans else cells


def _count(block: bytes, character: str) -> int:
    """`bytes.count`, several times faster."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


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


def _parse_file(file: io.TextIOWrapper, dialect: Dialect, source: str) -> pd.DataFrame:
    """The cells under the header, indexed by their line. Blocks of lines are parsed on all cores."""
    blocks, size = [b""], max(_BLOCK_CHARACTERS, 2**15 * dialect.width)
    while text := file.read(size) + file.readline():
        blocks.append(text.replace("\0", "").encode())  # a power cut leaves zeros at the end of a file
    # Old programs end a file with Ctrl-Z.
    blocks[-2:] = [_without_torn_line(b"".join(blocks[-2:]).removesuffix(b"\x1a"), dialect, source)]
    blocks = [block for block in blocks if block]
    lines = [_count(block, "\n") for block in blocks]
    check_shape(sum(lines), max(dialect.width, len(dialect.header.names)), source)
    with warnings.catch_warnings(), ThreadPoolExecutor(os.cpu_count()) as pool:
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `tidy` reads such a column cell by cell
        warnings.simplefilter("error", pd.errors.ParserWarning)
        parts = list(pool.map(_parse_regular, blocks, lines, repeat(dialect)))
        if any(part is None for part in parts):
            del parts
            return _parse_ragged(b"".join(blocks), dialect, source)
    return pd.concat(parts).set_axis(pd.RangeIndex(sum(lines)) + dialect.skipped + 1)


def read_text(path: Path, reading: Reading) -> pd.DataFrame:
    """The table in a text file."""
    source = str(path)
    with open_text(path, reading.encoding) as file:
        dialect = find_dialect(file, reading, source)
        cells, header = _parse_file(file, dialect, source), dialect.header
    if header.row is not None:
        named = max(place + 1 for place, name in enumerate(("-", *header.names)) if name) - 1
        if named > cells.shape[1] or cells.iloc[:, len(header.names) :].notna().any(axis=None):
            raise InputError(
                f"{source}: line {header.row + 1} has {named} names, but the rows have {cells.shape[1]} "
                "cells, so the names may be on the wrong columns. Give each column one name, or check "
                "--header and --separator."
            )
    return tidy(cells, header, source, dialect.marks, reading.decimal)
