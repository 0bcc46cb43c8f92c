"""One reader for every format."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.base.errors import InputError, import_extra, wrap_read_errors
from hcci.base.settings import validate
from hcci.data.run_files import CONFIG, check_run_folder, read_cycles, read_wiring
from hcci.data.tables.cells import numbers_among
from hcci.data.tables.channels import on_cycle_grid
from hcci.data.tables.cleanup import named_table
from hcci.data.tables.columns import last_of_each_count, map_columns, require_column, take_columns
from hcci.data.tables.cylinders import refuse_cylinders_in_turn
from hcci.data.tables.matlab import read_mat
from hcci.data.tables.mdf import read_mdf
from hcci.data.tables.metadata import metadata, with_metadata
from hcci.data.tables.settings import Column, Reading
from hcci.data.tables.size_limits import check_bytes, check_shape
from hcci.data.tables.text import read_text

Source = pd.DataFrame | str | os.PathLike[str]

_SCREEN_FRAME = rb" *[\w.-]+ +([RT]X [-B] [-E] +)?[0-9A-F]{3,8} +\[\d+\]\s"
_SIGNATURES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "mat": rb"MATLAB \d\.\d MAT-file",
    "mdf": rb"MDF     \d|UnFinMF ",
    "blf": rb"LOGG.\0",
    "candump": rb"(\xef\xbb\xbf)?\s*\([\d.]+\) +\S+ +[0-9A-Fa-f]+#",
    "candump screen": rb"(\xef\xbb\xbf)?\s*\([-\d.: ]+\)" + _SCREEN_FRAME,
    "candump without time": rb"(\xef\xbb\xbf)?\s*?" + _SCREEN_FRAME,
    "asc": rb"(\xef\xbb\xbf)?\s*((date |//).*\n\s*)*base +(hex|dec)",
    "trc": rb"(\xef\xbb\xbf)?(;\$FILEVERSION|(;.*\n|\n)* *\d+\) +\d+ +[0-9A-F]{4,8} +\d\s)",
    "npy": rb"\x93NUMPY",
    "archive": rb"\x1f\x8b|7z\xbc\xaf",
}
"""Content decides, because .dat, .asc, .log and .xls are each used for text tables too."""


def file_format(path: Path) -> str:
    """One of the keys of `_SIGNATURES`, or "text"."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
    with path.open("rb") as file:
        start = file.read(2048).replace(b"\r", b"\n")
    file_type = next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), None)
    if file_type == "archive" or path.suffix.lower() == ".zip":
        raise InputError(f"{path} is an archive. Unpack it first.")
    return file_type or {".mat": "mat", ".parquet": "parquet"}.get(path.suffix.lower(), "text")


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str | int | Column | Mapping[str, Any]] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: int | None = None,
    missing: str | float | Sequence[str | float] = (),
    sheet: str | int | None = None,
    dbc: str | Path | Sequence[str | Path] = (),
    wiring: str | Path | None = None,
    grid: str | None = None,
    sample_time: float | None = None,
) -> pd.DataFrame:
    """Read any supported file, or a run folder's cycles. A file that is not ambiguous needs no option.

    Args:
        path: Text, a workbook, Parquet, MAT, MDF, a CAN log or a run folder.
        columns: Columns to rename and convert, as in `{"nmep [bar]": "IMEP [Pa]"}`.
        encoding: The encoding of a text file, if not UTF-8, or of a DBC, if not cp1252.
        separator: The character between cells, or "tab" or "space".
        decimal: The decimal mark, for a file that has only cells like 1,200.
        header: The line of the names, counted from 1; 0 if there is none.
        missing: What the logger writes where it has no value, such as -9999.
        sheet: A workbook's sheet, by name or by number from 1; or a MAT file's struct.
        dbc: The DBC files that decode a CAN log.
        wiring: The config or run folder whose wiring pairs a CAN log's commands with its results.
        grid: The channel whose samples become the rows, where channels have different rates.
        sample_time: The seconds from row to row, for a log that was sampled in time and has no time column.

    Returns:
        A row per cycle or operating point, and a column per channel. An empty cell is NaN.
        `attrs["units"]` has the unit of each column for which the file states one.

    Example:
        >>> read_table("bench.csv", columns={"nmep": "pmi"}, missing=-9999)
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    return load_table(path, validate(Reading, options, "read_table"))


def load_table(source: Source, reading: Reading | None = None, outputs: Sequence[str] = ()) -> pd.DataFrame:
    """A file or a table, with its columns mapped.

    Where a file's channels differ in rate or length and it counts no cycles, `outputs` choose the rows.
    """
    reading = reading or Reading()
    if isinstance(source, pd.DataFrame):
        table = source
    else:
        wanted = [reading.columns[name].source if name in reading.columns else name for name in outputs]
        table = _read(Path(source), reading, wanted)
    if reading.missing:
        table = _blank_missing(table, reading.missing)
    if reading.grid and not metadata(table).get("gridded"):
        counter = require_column(table, reading.grid)
        refuse_cylinders_in_turn(table, counter)
        counts = take_columns(table, [counter])[counter].to_numpy()
        table = table[last_of_each_count(counts)].reset_index(drop=True)
        metadata(table)["counter"] = counter
    if reading.sample_time:
        table = with_metadata(table.copy(deep=False), sample_time=reading.sample_time)
    return map_columns(table, reading.columns)


def _read(path: Path, reading: Reading, wanted: Sequence[str]) -> pd.DataFrame:
    if path.is_dir():
        check_run_folder(path)
        wiring = read_wiring(path / CONFIG)
        return with_metadata(read_cycles(path, wiring), source=str(path), units={"time": "s", **wiring.units})
    file_type = file_format(path)
    check_bytes(path.stat().st_size, path)
    if file_type == "text":
        return read_text(path, reading)
    if file_type == "workbook":
        from hcci.data.tables.workbook import read_workbook

        return read_workbook(path, reading)
    if file_type == "npy":
        raise InputError(
            f"{path}: an array has no names. Only `hcci indicate` reads one; save a table as CSV."
        )
    if file_type == "parquet":
        return _read_parquet(path)
    if file_type == "mat":
        return read_mat(path, reading.sheet, wanted)
    if file_type == "mdf":
        channels = read_mdf(path, frames_wanted=bool(reading.dbc or reading.wiring))
        if channels is not None:
            return on_cycle_grid(channels, reading.grid, wanted, str(path))
    from hcci.data.tables.can_logs import read_can_log

    return read_can_log(path, file_type, reading, wanted)


def _read_parquet(path: Path) -> pd.DataFrame:
    parquet = import_extra("pyarrow.parquet", "parquet", f"{path}: a Parquet file")
    with wrap_read_errors(path, "a Parquet file"), parquet.ParquetFile(path) as file:
        check_shape(file.metadata.num_rows, file.metadata.num_columns, path)
        stored = file.read().to_pandas()
        units = {field.name: (field.metadata or {}).get(b"unit", b"").decode() for field in file.schema_arrow}
        units |= {name: str(unit) for name, unit in dict(stored.attrs.get("units", {})).items()}
        stored.attrs = {}
        stored = stored.reset_index(drop=not any(stored.index.names))
    names = list(map(str, stored.columns))
    values = [column.array for _, column in stored.items()]
    return named_table(names, values, [units.get(name, "") for name in names], str(path))


def _blank_missing(table: pd.DataFrame, missing: Sequence[str]) -> pd.DataFrame:
    """The table without the values that the user's logger writes for "no value"."""
    numbers = numbers_among(missing)
    singles = np.array(numbers).clip(-3e38, 3e38).astype(np.float32).tolist()  # as a binary file rounds them
    blanked = table.mask(table.isin([*missing, *numbers, *singles])).infer_objects()
    blanked.attrs = table.attrs
    return blanked
