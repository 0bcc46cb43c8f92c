"""Tables as CSV that a spreadsheet opens without running anything."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from hcci.identify.documents import free_file, write_text
from hcci.identify.errors import InputError

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_text(cell: object) -> object:
    """A cell that a spreadsheet would take for a formula, behind the apostrophe that keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_table(table: pd.DataFrame, path: str | os.PathLike[str], *, units: bool = False) -> None:
    """Write a whole CSV file or none of it. With `units`, a row under the names has `attrs["units"]`."""
    safe = table.copy(deep=False)
    for place, kind in enumerate(table.dtypes):
        if kind.kind == "O":
            safe.isetitem(place, table.iloc[:, place].map(as_text).array)
    head = [[as_text(name) for name in table.columns]]
    if units:
        head.append([f"[{table.attrs.get('units', {}).get(name, '')}]" for name in table.columns])
    text = pd.DataFrame(head, dtype=object).to_csv(index=False, header=False, lineterminator="\n")
    write_text(Path(path), text + safe.to_csv(index=False, header=False, lineterminator="\n"))


def free_table(out: Path, sources: Iterable[Path], *, overwrite: bool = False) -> None:
    """Check that a table may be written to `out`, which must not be one of the files that it is made from."""
    if out.suffix.lower() in (".xlsx", ".xls", ".mat", ".parquet", ".mf4", ".mdf", ".tsv"):
        raise InputError(f"{out}: the table is written as CSV. Give --out a name that ends in .csv.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise InputError(f"{out} is the file that is being read. Choose another --out.")
    free_file(out, overwrite=overwrite)
