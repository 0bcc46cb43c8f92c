"""Tables as CSV that a spreadsheet opens without running anything."""

import os
import re
from pathlib import Path

import pandas as pd

from hcci.identify.documents import write_text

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
    head = [[as_text(str(name)) for name in table.columns]]
    if units:
        head.append([f"[{table.attrs.get('units', {}).get(name, '')}]" for name in table.columns])
    text = pd.DataFrame(head).to_csv(index=False, header=False, lineterminator="\n")
    write_text(Path(path), text + safe.to_csv(index=False, header=False, lineterminator="\n"))
