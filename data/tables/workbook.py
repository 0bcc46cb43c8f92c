"""Sheets of Excel and OpenDocument workbooks."""

import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from hcci.base.errors import InputError, suggest, wrap_read_errors
from hcci.data.tables.cells import cell_kind, proven_marks
from hcci.data.tables.cleanup import clean_table
from hcci.data.tables.columns import find_name
from hcci.data.tables.header import MAX_HEADER_ROWS, Header, find_header
from hcci.data.tables.percent_cells import column_number, percent_cells, sheet_xml
from hcci.data.tables.settings import Reading
from hcci.data.tables.size_limits import check_bytes

log = logging.getLogger(__name__)

MAX_SHEET_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
_FAR_CELL = re.compile(rb'<c r="[A-Z](?:[A-Z]|\d{7})')
"""One past column Z or row 999,999. Without any, a sheet is within the limit."""
_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def _area(corners: list[tuple[bytes, bytes]]) -> int:
    """The cells from A1 to the last column and the last row of these."""
    letters = max({column for column, _ in corners}, key=lambda column: (len(column), column), default=b"")
    return column_number(letters) * max(map(int, {row for _, row in corners}), default=0)


def _check_size(path: Path) -> None:
    """A sheet is read as a full rectangle, so one stray cell far away would take all memory."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), f"{path}, unpacked")
        for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                start = sheet.read(4096)
                # The stated size includes cells that are only formatted, so a large one proves nothing.
                if 0 < _area(_DIMENSION.findall(start)) <= MAX_SHEET_CELLS:
                    continue
                text = start + sheet.read()
                if _FAR_CELL.search(text) and _area(_FILLED_CELL.findall(text)) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"{path}: a sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                        "Delete stray cells far from the table, or save it as CSV."
                    )


def _may_have_merged_cells(path: Path, sheet: str) -> bool:
    """To load them, calamine parses an xlsx sheet twice. A search of its text is much quicker."""
    if not zipfile.is_zipfile(path):
        return True
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" not in archive.namelist() or b"mergeCell" in sheet_xml(archive, sheet)


def _fill_merged(rows: list[list[Any]], ranges: Iterable[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Let a merged cell hold for each of its rows that has other cells, and a number for each column too."""
    filled = [any(cell != "" for cell in row) for row in rows] if ranges else []
    for (top, left), (bottom, right) in ranges:
        if top >= len(rows) or left >= len(rows[top]):
            continue
        cell = rows[top][left]
        width = min(right + 1, len(rows[top])) - left if cell_kind(cell) == "number" else 1
        for row in range(top, min(bottom + 1, len(rows))):
            if filled[row]:
                rows[row][left : left + width] = [cell] * width


def _scale_percentages(rows: list[list[Any]], cells: Iterable[tuple[int, int]], header: Header) -> Header:
    """Give the cells that are shown as percentages their shown values, and their columns the unit %."""
    shown = defaultdict(list)
    for row, column in cells:
        if (
            header.start <= row < len(rows)
            and column < len(rows[row])
            and type(rows[row][column]) in (int, float)
        ):
            shown[column].append(row)
    units = [*header.units, *[""] * len(rows[0])]
    for column, scaled in shown.items():
        stated = "%" in "".join([units[column], *header.names[column : column + 1]])
        numbers = sum(type(row[column]) in (int, float) for row in rows[header.start :])
        if stated or len(scaled) == numbers:  # else the plain numbers among them are fractions too
            units[column] = "%"
            for row in scaled:
                rows[row][column] = float(f"{100 * rows[row][column]:.15g}")
    return replace(header, units=tuple(units))


def _choose_sheet(book: CalamineWorkbook, wanted: str | None, path: Path) -> tuple[str, list[list[Any]]]:
    """The sheet that was asked for, or else the first visible one with two rows of numbers."""
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted is not None:
        numbered = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
        if (name := find_name(wanted, book.sheet_names, str(path)) or numbered.get(wanted)) is None:
            raise InputError(f"{path}: no sheet {wanted!r}. {suggest(wanted, book.sheet_names)}")
        names = [name]
    for name in names:
        merged = _may_have_merged_cells(path, name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        if merged:
            _fill_merged(rows, sheet.merged_cell_ranges or ())
        if len(names) == 1:
            return name, rows
        if sum(list(map(cell_kind, row)).count("number") > 1 for row in rows[:MAX_HEADER_ROWS]) > 1:
            others = ", ".join(repr(other) for other in names if other != name)
            log.info("%s: reading the sheet %r. --sheet chooses another: %s.", path, name, others)
            return name, rows
    raise InputError(f"{path}: no sheet has a table of numbers. Choose one with --sheet: {', '.join(names)}.")


def read_workbook(path: Path, reading: Reading) -> pd.DataFrame:
    """The table on one sheet."""
    with wrap_read_errors(path, "a workbook"), path.open("rb") as file:
        if zipfile.is_zipfile(path):
            _check_size(path)
        name, rows = _choose_sheet(CalamineWorkbook.from_filelike(file), reading.sheet, path)
        percentages = percent_cells(path, name)
    source = f"{path}, sheet {name!r}"
    header = find_header(rows[: MAX_HEADER_ROWS + (reading.header or 0)], reading.header, source)
    header = _scale_percentages(rows, percentages, header)
    cells = pd.DataFrame(rows[header.start :], pd.RangeIndex(header.start, len(rows)) + 1, dtype=object)
    cells = cells.mask(cells.isin(["", " "])).dropna(how="all").infer_objects()
    marks = proven_marks(cell for row in rows[header.start : MAX_HEADER_ROWS] for cell in row)
    return clean_table(cells, header, source, marks, reading)
