"""A file of pressures as one grid of numbers, which stays on the disk if it may be large."""

import io
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest, wrap_read_errors
from hcci.data.tables.cells import cell_kind, parse_number
from hcci.data.tables.columns import find_name, name_and_unit, take_columns, unit_of
from hcci.data.tables.dialect import SPACES, Dialect, find_dialect, open_text, split_rows
from hcci.data.tables.matlab import mat_variables
from hcci.data.tables.metadata import metadata
from hcci.data.tables.reader import file_format, load_table
from hcci.data.tables.settings import Reading
from hcci.data.tables.size_limits import check_bytes

log = logging.getLogger(__name__)

MAX_TRACE_BYTES = 64 * 2**30
MAX_TRACE_COLUMNS = 500_000
_BATCH_CHARACTERS = 2**22

TraceSource = Floats | pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class TraceGrid:
    """Rows and columns of numbers, before it is known which are angles and which are cycles."""

    source: str
    shape: tuple[int, int]
    cut: Callable[[slice, slice], Floats]
    """Reads some rows and columns."""
    names: Sequence[str] = ()
    units: Sequence[str] = ()
    """Each column's unit."""
    unit: str = ""
    """The unit of the whole grid."""
    vectors: Sequence[Floats] = ()
    """Stored beside the grid. One of them may be its angles."""


def _from_array(source: str, array: Callable[[], Floats], **labels: object) -> TraceGrid:
    """`array` is called for each cut, so that the pages of a mapped file are given back in between."""
    shape = array().shape
    if len(shape) not in (1, 2) or array().dtype.kind not in "fiu" or not array().size:
        raise InputError(f"{source}: expected numbers in one or two dimensions, not {array().dtype} {shape}.")

    def cut(rows: slice, columns: slice) -> Floats:
        return np.array(array().reshape(shape[0], -1)[rows, columns], float)

    return TraceGrid(source, (shape[0], math.prod(shape[1:])), cut, **labels)  # type: ignore[arg-type]


def _from_table(table: pd.DataFrame, source: str) -> TraceGrid:
    faults = metadata(table).get("faults", {})
    names = [name for name, dtype in table.dtypes.items() if dtype.kind in "fiu" or name in faults]
    if faults:
        take_columns(table, list(faults))  # raises the first of them
    values = table[names].to_numpy(float, na_value=np.nan)
    units = [unit_of(table, name) for name in names]  # type: ignore[arg-type]
    return _from_array(source, lambda: values, names=list(map(str, names)), units=units)


def _from_mat(path: Path, reading: Reading, channel: str | None) -> TraceGrid:
    variables = {var.name: var for var in mat_variables(path, reading.sheet)}
    matrices = [name for name, var in variables.items() if len(var.shape) == 2 and max(var.shape) >= 360]
    if not matrices:
        return _from_table(load_table(path, reading, [channel] if channel else []), str(path))
    if channel is None and len(matrices) > 1:
        raise InputError(f"{path} has several matrices. Choose with --channel: {', '.join(matrices)}.")
    if (name := find_name(channel, matrices, str(path)) if channel else matrices[0]) is None:
        raise InputError(f"{path}: no matrix {channel!r}. {suggest(str(channel), matrices)}")
    matrix = variables[name]
    vectors = [
        var.values() for var in variables.values() if var.shape in (matrix.shape[:1], matrix.shape[1:])
    ]
    if len(matrix.stored.shape) != 2:
        return _from_array(str(path), matrix.values, vectors=vectors, unit=matrix.unit)

    def cut(rows: slice, columns: slice) -> Floats:
        with wrap_read_errors(path, "a MAT file"):
            return np.asarray(matrix.stored[columns, rows], float).T

    return TraceGrid(str(path), (matrix.shape[0], matrix.shape[1]), cut, vectors=vectors, unit=matrix.unit)


def _parse_plain(lines: list[str], dialect: Dialect, used: list[int]) -> Floats | None:
    """The `used` cells, if every line has all its cells, and each is plainly a number or empty."""
    separator, width = dialect.separator, dialect.width
    if separator == SPACES:
        lines = [" ".join(line.split()) + "\n" for line in lines]
    if any(line.count(separator) != width - 1 for line in lines):
        return None
    text = "".join(lines)
    # pandas is slow on a few very long lines, so there all cells go into one column.
    flat = width > len(lines) and used[0] == 0
    try:
        cells = pd.read_csv(
            io.BytesIO((text.replace(separator, "\n") if flat else text).encode()),
            sep=separator,
            decimal=dialect.decimal,
            names=range(1 if flat else width),
            usecols=None if flat else used,
            skip_blank_lines=False,
            dtype=float,
        ).to_numpy()
        return cells.reshape(len(lines), width)[:, used] if flat else cells.reshape(len(lines), len(used))
    except ValueError:
        return None


def _parse_lines(lines: list[str], number: int, dialect: Dialect, used: list[int], source: str) -> Floats:
    """Some lines, the first of which has this `number`, as rows of the `used` cells."""
    block = _parse_plain(lines, dialect, used)
    if block is not None and not np.isnan(block).all(axis=1).any():
        return block
    rows = []
    for line, cells in split_rows(lines, dialect.separator):
        if not "".join(cells).strip():
            continue
        where = f"{source}: line {number + line - 1}"
        if len(cells) <= used[-1] or "".join(cells[dialect.width :]).strip():
            raise InputError(f"{where} has {len(cells)} cells, not {dialect.width}. Correct or remove it.")
        rows.append([_number(cells[column], dialect, where) for column in used])
    return np.array(rows, float).reshape(-1, len(used))


def _number(cell: str, dialect: Dialect, where: str) -> float:
    if (number := parse_number(cell)) is None:
        if cell_kind(cell) == "empty":
            return math.nan
        raise InputError(f"{where} has {cell[:40]!r}, which is not a number. Correct the cell or empty it.")
    if number.ambiguous and len(dialect.marks) != 1:
        raise InputError(f"{where} has {cell!r}. Give --decimal . or --decimal , to say what its mark is.")
    return number.value(dialect.decimal)


def _from_text(path: Path, reading: Reading, spool: IO[bytes]) -> TraceGrid:
    """Parse a few lines at a time into a temporary file: a column per cycle cannot be read in parts."""
    source = str(path)
    with open_text(path, reading.encoding) as file:
        dialect = find_dialect(file, reading, source, MAX_TRACE_COLUMNS)
        names, units = (dict(enumerate(row)) for row in (dialect.header.names, dialect.header.units))
        # Labels and dates are passed over, and so is what follows a trailing separator.
        kinds = [set(map(cell_kind, cells)) for cells in zip_longest(*dialect.first_rows, fillvalue="")]
        if kinds[-1] == {"empty"} and not names.get(len(kinds) - 1):
            kinds.pop()
        used = [column for column, found in enumerate(kinds) if "text" not in found or "number" in found]
        if not used:
            raise InputError(f"{source} has no rows of numbers. Export it again.")
        number, rows = dialect.skipped + 1, 0
        while lines := file.readlines(_BATCH_CHARACTERS):
            ended = lines[-1].endswith("\n")
            if not ended and len(next(split_rows(lines[-1:], dialect.separator))[1]) <= used[-1]:
                log.info("%s: left out the last line, which is incomplete.", source)
                lines.pop()
            if any(map(str.strip, lines)):
                block = _parse_lines(lines, number, dialect, used, source)
                spool.write(block.tobytes())
                rows += len(block)
            number += len(lines)
    spool.flush()
    labels = [names.get(column, "") for column in used]
    stated = [units.get(column) or name_and_unit(names.get(column, ""))[1] for column in used]
    return _from_array(
        source, lambda: np.memmap(spool, float, "r", shape=(rows, len(used))), names=labels, units=stated
    )


@contextmanager
def open_grid(source: TraceSource, reading: Reading, channel: str | None) -> Iterator[TraceGrid]:
    """The numbers of an array, a table or a file."""
    if isinstance(source, np.ndarray):
        yield _from_array("the traces", lambda: source)
        return
    if isinstance(source, pd.DataFrame):
        yield _from_table(source, "the traces")
        return
    path = Path(source)
    file_type = file_format(path)
    if file_type in ("text", "npy", "mat"):
        check_bytes(path.stat().st_size, path, MAX_TRACE_BYTES)
    if file_type == "npy":
        with wrap_read_errors(path, "a NumPy array"):
            grid = _from_array(str(path), lambda: np.load(path, mmap_mode="r", allow_pickle=False))
        yield grid
    elif file_type == "mat":
        yield _from_mat(path, reading, channel)
    elif file_type == "text":
        with TemporaryFile() as spool:  # Windows could not remove a named file that is still mapped
            yield _from_text(path, reading, spool)
    else:
        yield _from_table(load_table(path, reading), str(path))
