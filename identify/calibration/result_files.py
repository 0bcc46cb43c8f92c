"""A calibration's folder: its settings, look-up tables, sequence, summary and report."""

import logging
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.data.result_folder import write_results
from hcci.data.tables.writer import write_table
from hcci.identify.calibration.calibration import Calibration
from hcci.identify.calibration.cdfx import write_cdfx
from hcci.identify.calibration.dcm import write_dcm
from hcci.identify.calibration.parameters import DIGITS, parameters
from hcci.identify.calibration.report import sections
from hcci.identify.calibration.summary_text import describe_unsafe_cells, verdict

log = logging.getLogger(__name__)


def write_calibration(
    result: Calibration, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> dict[str, Any]:
    """Write the results as CSV, the tables also as DCM and CDFX, and summary.json and report.html.

    The DCM and CDFX files cannot have an empty cell, so they are left out if the result has `unsafe_cells`.

    Args:
        result: What `optimize` gave.
        folder: Where to write. It is made if need be.
        overwrite: Replace an earlier calibration there, with all of its tables.

    Returns:
        The content of summary.json.
    """
    folder = Path(folder)
    files = {name: partial(_write_rounded, table) for name, table in _tables_by_file(result).items()}
    if result.unsafe_cells.empty:
        for name, write in (("calibration.dcm", write_dcm), ("calibration.cdfx", write_cdfx)):
            files[name] = partial(write, parameters(result))
    else:
        log.warning("%s", describe_unsafe_cells(result))
    answer = verdict(result)
    summary = {
        "outcome": "completed",
        "reason": f"{len(result.feasible):,} of {len(result.settings):,} cells have a feasible setting",
        "grade": answer.grade,
        "folder": str(folder),
        "files": list(files),
        **result.summary,
    }
    write_results(
        folder,
        summary,
        title="Calibration",
        verdict=answer,
        sections=sections(result),
        files=files,
        overwrite=overwrite,
    )
    return summary


def _tables_by_file(result: Calibration) -> dict[str, pd.DataFrame]:
    tables = {"settings.csv": result.settings, "sequence.csv": result.sequence}
    if len(result.unsafe_cells) < len(result.closest):
        tables["closest.csv"] = result.closest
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
