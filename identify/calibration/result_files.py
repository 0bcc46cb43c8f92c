"""A calibration's folder: its settings, look-up tables, sequence, summary and report."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.base.result_folder import write_results
from hcci.data.tables.writer import write_table
from hcci.identify.calibration.optimize import Calibration
from hcci.identify.calibration.report import sections
from hcci.identify.calibration.summary_text import verdict

DIGITS = 9  # enough to keep a setting inside the limit that it touches


def write_calibration(
    result: Calibration, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> dict[str, Any]:
    """Write the settings, look-up tables, sequence and front as CSV, with summary.json and report.html.

    Args:
        result: What `optimize` gave.
        folder: Where to write. It is made if need be.
        overwrite: Replace an earlier calibration there, with all of its tables.

    Returns:
        The content of summary.json.
    """
    folder = Path(folder)
    tables = _tables_by_file(result)
    summary = {
        "outcome": "completed",
        "reason": f"{len(result.feasible):,} of {len(result.settings):,} cells have a feasible setting",
        "folder": str(folder),
        "files": list(tables),
        **result.summary,
    }
    write_results(
        folder,
        summary,
        title="Calibration",
        verdict=verdict(result),
        sections=sections(result),
        files={name: partial(_write_rounded, table) for name, table in tables.items()},
        overwrite=overwrite,
    )
    return summary


def _tables_by_file(result: Calibration) -> dict[str, pd.DataFrame]:
    tables = {"settings.csv": result.settings, "sequence.csv": result.sequence}
    if result.front is not None:
        tables["front.csv"] = result.front
    for name, table in result.tables.items():
        stem = re.sub(r"[^\w-]+", "_", name)[:100]
        while f"table_{stem}.csv".casefold() in map(str.casefold, tables):
            stem += "_"
        tables[f"table_{stem}.csv"] = _with_breakpoints(table)
    return tables


def _write_rounded(table: pd.DataFrame, path: Path) -> None:
    rounded = table.map(lambda cell: float(f"{cell:.{DIGITS}g}") if isinstance(cell, float) else cell)
    write_table(rounded, path, overwrite=True)  # write_results has checked


def _with_breakpoints(table: pd.DataFrame) -> pd.DataFrame:
    """With the breakpoints in the first row and column, and the axes' names in the corner."""
    if table.columns.name is None:
        return table.reset_index()
    return table.reset_index(names=f"{table.index.name} \\ {table.columns.name}")
