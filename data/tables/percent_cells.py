"""The cells that a workbook shows as percentages. It stores 5% as 0.05, and calamine gives no formats."""

import io
import re
import zipfile
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
"""The percentages among the formats that need no definition (ECMA-376 part 1, 18.8.30)."""
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')


def column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _is_percentage(number_format: str) -> bool:
    """A % in quotation marks is only printed, and does not multiply by 100."""
    return "%" in _LITERAL.sub("", number_format)


def sheet_xml(archive: zipfile.ZipFile, sheet: str) -> bytes:
    """The text of one sheet of an xlsx file."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(element.attrib for element in sheets if element.get("name") == sheet)
    relation = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in relations if element.get("Id") == relation)
    return archive.read(str(PurePosixPath("/xl", target)).lstrip("/"))


def _in_xlsx(archive: zipfile.ZipFile, sheet: str) -> list[tuple[int, int]]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    defined = styles.iterfind("{*}numFmts/{*}numFmt")
    formats = _BUILT_IN_FORMATS | {
        entry.get("numFmtId", ""): entry.get("formatCode", "") for entry in defined
    }
    in_use = [formats.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/{*}xf")]
    wanted = b"|".join(b"%d" % number for number, code in enumerate(in_use) if _is_percentage(code))
    if not wanted:
        return []
    styled_cell = rb'<(?:\w+:)?c(?=[^<>]* s="(?:%s)")[^<>]* r="([A-Z]{1,3})(\d{1,9})"' % wanted
    found = re.findall(styled_cell, sheet_xml(archive, sheet))
    return [(int(row) - 1, column_number(letters) - 1) for letters, row in found]


def _in_xls(path: Path, sheet: str) -> list[tuple[int, int]]:
    import xlrd

    with xlrd.open_workbook(path, io.StringIO(), formatting_info=True, on_demand=True) as book:
        formats = {key: entry.format_str for key, entry in book.format_map.items()}
        styles = (style for style in book.xf_list if not style.is_style)
        wanted = {style.xf_index for style in styles if _is_percentage(formats.get(style.format_key) or "")}
        if not wanted:
            return []
        cells = book.sheet_by_name(sheet)
        places = ((row, column) for row in range(cells.nrows) for column in range(cells.ncols))
        return [place for place in places if cells.cell_xf_index(*place) in wanted]


def percent_cells(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and the column, from 0, of each such cell on a sheet of an xlsx or xls file."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return _in_xls(path, sheet)
    with zipfile.ZipFile(path) as archive:
        return _in_xlsx(archive, sheet)
