"""The folder that a finished job leaves: summary.json, report.html and the job's own files."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcci.base.errors import InputError
from hcci.base.json_files import to_json
from hcci.base.output import (
    check_folder_name,
    check_new_folder,
    foreign_file_error,
    write_text,
)
from hcci.base.pages.verdict import Verdict
from hcci.data.run_files import ENVELOPE, MODEL, is_run_folder

if TYPE_CHECKING:
    from hcci.base.pages.page import Section

SUMMARY = "summary.json"
REPORT = "report.html"
_DOCUMENTS = {MODEL: "hcci-model", ENVELOPE: "hcci-envelope"}


def _read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file, or an empty one."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _earlier_files(folder: Path, main_file: str) -> set[str]:
    """The names of the files that an earlier job of the same kind, with this `main_file`, left there."""
    documents = {name for name in _DOCUMENTS if _read_object(folder / name).get("format") == _DOCUMENTS[name]}
    if documents and main_file not in documents:
        raise InputError(
            f"{folder} holds a {min(documents)}, whose summary and report would be lost. Give another --out."
        )
    saved = documents & {main_file}
    summary = _read_object(folder / SUMMARY)
    if not {"outcome", "reason"} <= summary.keys():
        return saved
    listed = summary["files"] if isinstance(summary.get("files"), list) else list(_DOCUMENTS)
    if main_file not in listed:
        return saved
    tables = {path.name for path in folder.iterdir() if path.name in listed and path.name not in _DOCUMENTS}
    return {*saved, *tables, SUMMARY, REPORT}


def _check_results(folder: Path, names: Sequence[str], overwrite: bool) -> set[str]:
    """The earlier job's files, or an error if `names` (the main file first) would destroy any others."""
    check_folder_name(folder)
    if is_run_folder(folder):
        raise InputError(f"{folder} is a run folder, whose results are never replaced. Give --out another.")
    earlier = _earlier_files(folder, names[0])
    for name in (*names, SUMMARY, REPORT):
        if not (folder / name).exists():
            continue
        if not overwrite:
            raise InputError(f"{folder} already holds {name}. Give another folder, or pass overwrite=True.")
        if name not in earlier:
            raise foreign_file_error(folder / name)
    return earlier


def check_result_folder(out: Path | None, main_file: str, *, overwrite: bool) -> None:
    """Refuse a command's --out before its work, and not in `write_results` after it."""
    if out and overwrite:
        _check_results(out, [main_file], overwrite)
    elif out:
        check_new_folder(out)


def write_results(
    folder: str | os.PathLike[str],
    summary: Mapping[str, Any],
    *,
    title: str,
    verdict: Verdict,
    sections: "Sequence[Section]",
    files: Mapping[str, Callable[[Path], object]],
    overwrite: bool = False,
) -> None:
    """Make the folder and fill it. If it is refused, nothing is written.

    `files` maps each further file's name to the function that writes it, with the main file first:
    `{"model.json": model.save}`. A job that writes more than a model or an envelope lists the names in
    `summary["files"]`. `overwrite` replaces the files of an earlier job of the same kind, and no others.
    """
    from hcci.base.pages.page import write_page  # plotly is slow to import

    folder = Path(folder)
    earlier = _check_results(folder, list(files), overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    if SUMMARY not in earlier:
        (folder / SUMMARY).touch(exist_ok=False)  # of two jobs at once, only one gets past this
    # So that the files are known as ours even if the job is killed among them.
    write_summary(folder, {**summary, "outcome": "failed", "reason": "not all of the files were written"})
    # A table left from other goals would pass for one of these.
    for name in earlier - {*files, SUMMARY, REPORT}:
        (folder / name).unlink()
    for name, write in files.items():
        write(folder / name)
    write_page(folder / REPORT, title, verdict, sections)
    write_summary(folder, summary)


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Write summary.json alone, in place of an earlier one."""
    write_text(folder / SUMMARY, to_json(summary, indent=2) + "\n")
