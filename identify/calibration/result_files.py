"""A calibration's folder: its settings, look-up tables, sequence, summary and report."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.base.json_files import to_json, write_text
from hcci.base.pages.page import write_page
from hcci.data.tables.csv_writer import write_table
from hcci.identify.calibration.optimize import Calibration
from hcci.identify.calibration.report import sections, verdict

DIGITS = 9  # enough to keep a setting inside the limit that it touches


def write_calibration(result: Calibration, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Write all of a calibration's files into a folder, in place of any earlier one's. Gives the summary."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    files = {"settings.csv": result.settings, "sequence.csv": result.sequence}
    if result.front is not None:
        files["front.csv"] = result.front
    for name, table in result.tables.items():
        stem = re.sub(r"[^\w-]+", "_", name)[:100]
        while f"table_{stem}.csv".casefold() in map(str.casefold, files):
            stem += "_"
        files[f"table_{stem}.csv"] = _laid_out(table)
    # A table left from other goals would pass for one of these.
    for stale in (folder / "front.csv", *folder.glob("table_*.csv")):
        stale.unlink(missing_ok=True)
    for file, table in files.items():
        rounded = table.map(lambda cell: float(f"{cell:.{DIGITS}g}") if isinstance(cell, float) else cell)
        write_table(rounded, folder / file)
    reason = f"{len(result.feasible):,} of {len(result.settings):,} cells have a feasible setting"
    summary = {
        "outcome": "completed",
        "reason": reason,
        "folder": str(folder),
        "files": [*files],
        **result.summary,
    }
    write_text(folder / "summary.json", to_json(summary, indent=2) + "\n")
    write_page(folder / "report.html", "Calibration", verdict(result), sections(result))
    return summary


def _laid_out(table: pd.DataFrame) -> pd.DataFrame:
    """With the breakpoints in the first row and column, and the axes' names in the corner."""
    if table.columns.name is None:
        return table.reset_index()
    return table.reset_index(names=f"{table.index.name} \\ {table.columns.name}")
