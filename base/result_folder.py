"""The folder that a finished job leaves: summary.json, report.html and the job's own files."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcci.base.errors import InputError
from hcci.base.json_files import to_json
from hcci.base.output import reserve_output_folder, write_text

if TYPE_CHECKING:
    from hcci.base.pages.page import Section

SUMMARY = "summary.json"
REPORT = "report.html"


def write_results(
    folder: str | os.PathLike[str],
    summary: Mapping[str, Any],
    *,
    title: str,
    verdict: Sequence[str],
    sections: "Sequence[Section]",
    files: Mapping[str, Callable[[Path], object]],
    overwrite: bool = False,
) -> None:
    """Make the folder and fill it. If a file would be replaced without `overwrite`, nothing is written.

    `files` maps each further file's name to the function that writes it: `{"model.json": model.save}`.
    """
    from hcci.base.pages.page import write_page  # plotly is slow to import

    folder = Path(folder)
    earlier = [name for name in (*files, SUMMARY, REPORT) if (folder / name).exists()]
    if earlier and not overwrite:
        raise InputError(f"{folder} already holds {earlier[0]}. Give another folder, or pass overwrite=True.")
    reserve_output_folder(folder, "", overwrite=True)  # still refuses a run folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in files.items():
        write(folder / name)
    write_summary(folder, summary)
    write_page(folder / REPORT, title, verdict, sections)


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Write summary.json alone, in place of an earlier one."""
    write_text(folder / SUMMARY, to_json(summary, indent=2) + "\n")
