"""Writing a table: as CSV that a spreadsheet opens without running anything, or as MDF."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core

from hcci.base.output import check_output_file, write_bytes, write_text
from hcci.data.run_files import refuse_run_log
from hcci.data.tables.columns import columns_of, unit_of
from hcci.data.tables.mdf_writer import to_mdf

_FORMULA = re.compile(r"(^|(?<=[;\t]))(?=\s*[=+\-@])")
"""Where a formula could start. In many locales a spreadsheet splits cells at semicolons."""
_CHUNK_CELLS = 2**19


def _escape_formula(cell: object) -> object:
    """A cell that a spreadsheet would take for a formula, behind the apostrophe that keeps it text."""
    return _FORMULA.sub("'", cell.replace("\r", "\n")) if isinstance(cell, str) else cell


def _format_cells(column: "pd.Series[Any]") -> Sequence[object]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        # The shortest text that reads back exactly, as `repr` gives it, in a fifth of the time.
        return pydantic_core.to_json(column.tolist()).decode()[1:-1].replace("NaN", "").split(",")
    return list(map(_escape_formula, column.astype(object).where(column.notna(), "").tolist()))


def write_table(
    table: pd.DataFrame, path: str | os.PathLike[str], *, units: bool = False, overwrite: bool = False
) -> None:
    """Write a table, whole or not at all. Numbers read back exactly, and NaN is an empty cell.

    Args:
        table: Its columns are written, without the index.
        path: The file to write: .csv or .txt for CSV, or .mf4 for MDF 4. Its folder is made if need be.
        units: Write `table.attrs["units"]` as a row under the names. An MDF file always has them.
        overwrite: Replace the file if it exists.
    """
    path = Path(path)
    check_table_file(path, overwrite=overwrite)
    if path.suffix.lower() == ".mf4":
        write_bytes(path, to_mdf(table))
    else:
        write_text(path, to_csv(table, units=units))


def to_csv(table: pd.DataFrame, *, units: bool = False) -> str:
    """The text of a table, with a row of units under the names if `units`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_escape_formula, table.columns))
    if units:
        writer.writerow(_escape_formula(f"[{unit_of(table, name)}]") for name in table.columns)
    chunk_rows = max(_CHUNK_CELLS // max(table.shape[1], 1), 1000)
    for start in range(0, len(table), chunk_rows):
        chunk = table.iloc[start : start + chunk_rows]
        writer.writerows(zip(*(_format_cells(column) for _, column in columns_of(chunk)), strict=True))
    return text.getvalue()


def check_table_file(out: Path, inputs: Iterable[Path | None] = (), *, overwrite: bool = False) -> None:
    """Check that a table that is made from the files `inputs` may be written to `out`."""
    refuse_run_log(out)
    check_output_file(out, (".csv", ".txt", ".mf4"), inputs=inputs, overwrite=overwrite)
