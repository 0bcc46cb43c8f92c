"""Tables as people lay them out: constants beside them, percentages, merged cells and objects."""

import struct

import openpyxl
import pytest
import scipy.io
import xlwt

from hcci.base.errors import InputError
from hcci.data import read_table

TABLE = [["speed", "torque"], ["rpm", "Nm"], *([1500 + 100 * n, 50.5 + n] for n in range(6))]


def save(path, rows, formats=None, merged=()):
    """`formats` are by column, and `merged` has each range's top, bottom, left and right, from 0."""
    cells = [(r, c, cell) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell != ""]
    formats = formats or {}
    if path.suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    elif path.suffix == ".xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("A", cell_overwrite_ok=True)
        for area in merged:
            sheet.merge(*area)
        for row, column, cell in cells:
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=formats.get(column, "General")))
        book.save(path)
    else:
        book = openpyxl.Workbook()
        sheet = book.create_sheet("Second")
        for row, column, cell in cells:
            sheet.cell(row + 1, column + 1, cell).number_format = formats.get(column, "General")
        for top, bottom, left, right in merged:
            sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        book.save(path)
    return path


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
@pytest.mark.parametrize("first_row", [0, 1, 3])
@pytest.mark.parametrize("side", ["left", "right"])
def test_constants_beside_a_table_are_left_out(tmp_path, suffix, first_row, side):
    constants = [["", ""]] * first_row + [["bore", 86], ["stroke", 75], ["rod", 145]] + [["", ""]] * 5
    pairs = zip(TABLE, constants, strict=False)
    rows = [[*row, "", *more] if side == "right" else [*more, "", *row] for row, more in pairs]
    table = read_table(save(tmp_path / f"points{suffix}", rows))
    assert table.to_numpy().tolist() == TABLE[2:]
    assert table.attrs["units"] == {"speed": "rpm", "torque": "Nm"}


def test_an_empty_column_within_a_table_costs_nothing(tmp_path):
    more = [["nox"], ["ppm"], [10], [""], [""], [""], [""], [60]]
    rows = [[*row, "", *cells] for row, cells in zip(TABLE, more, strict=True)]
    assert read_table(save(tmp_path / "points.xlsx", rows))["nox"].dropna().tolist() == [10, 60]


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_a_percentage_has_the_value_that_is_shown(tmp_path, suffix):
    rows = [["egr [%]", "eta", "co [%]", "o2 [%]"], [0, 0.35, 0.5, 0.25], [0.07, 0.415, 0.75, 0.5]]
    table = read_table(save(tmp_path / f"points{suffix}", rows, {0: "0%", 1: "0.0%", 2: '0.0"%"'}))
    assert table.to_numpy().tolist() == [[0, 35, 0.5, 0.25], [7, 41.5, 0.75, 0.5]]
    assert set(table.attrs["units"].values()) == {"%"} and len(table.attrs["units"]) == 4


def test_a_percentage_in_text(tmp_path):
    (tmp_path / "points.csv").write_text("speed;load;egr\n1000;1,5;5%\n2000;2,5;7,5 %\n")
    table = read_table(tmp_path / "points.csv")
    assert (table["egr"].tolist(), table.attrs["units"]) == ([5, 7.5], {"egr": "%"})


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_a_merged_cell_holds_for_all_its_rows(tmp_path, suffix):
    rows = [["speed", "load", "bsfc"], ["", "bar", "g/kWh"]]
    rows += [[1000, 2, 300], ["", 4, 280], ["", "", 270], [2000, 2, 310], ["", 4, 290]]
    merged = (0, 1, 0, 0), (2, 4, 0, 0), (5, 6, 0, 0)
    table = read_table(save(tmp_path / f"points{suffix}", rows, merged=merged))
    assert table["speed"].tolist() == [1000] * 3 + [2000] * 2
    assert table["load"].isna().sum() == 1
    assert table.attrs["units"] == {"load": "bar", "bsfc": "g/kWh"}


@pytest.mark.parametrize(
    ("first", "again", "change"),
    [
        ("cycle,nmep,fuel\n-,bar,mg", "cycle,nmep,fuel\n-,kPa,mg", "'bar' to 'kPa'"),
        ("cycle,nmep [bar],fuel", "cycle,nmep [kPa],fuel", r"to 'nmep \[kPa\]'"),
        ("cycle,nmep,fuel", "cycle,fuel,nmep", "'nmep' to 'fuel'"),
    ],
)
def test_a_repeated_header_that_differs_is_refused(tmp_path, first, again, change):
    (tmp_path / "log.csv").write_text(f"{first}\n1,2.5,9\n2,2.6,9\n3,2.6,9\n{again}\n4,250,9\n5,260,9\n")
    with pytest.raises(InputError, match=change):
        read_table(tmp_path / "log.csv")


def test_names_repeated_without_their_units_cost_no_row(tmp_path):
    (tmp_path / "log.csv").write_text("cycle,nmep\n-,bar\n1,2.5\n2,2.6\ncycle,nmep\n3,2.7\n4,2.8\n")
    assert read_table(tmp_path / "log.csv")["nmep"].dropna().tolist() == [2.5, 2.6, 2.7, 2.8]


def test_matlab_objects_are_passed_over(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def opaque(name):
        reference = [(6, struct.pack("<II", 13, 0)), (5, struct.pack("<II", 1, 1)), (1, b""), (6, bytes(4))]
        parts = [(6, struct.pack("<II", 17, 0)), (1, name), (1, b"MCOS"), (1, b"datetime")]
        parts.append((14, b"".join(element(*part) for part in reference)))
        return element(14, b"".join(element(*part) for part in parts))

    path = tmp_path / "log.mat"
    scipy.io.savemat(path, {"fuel": [9.0, 9.5], "imep": [3.0, 3.5]})
    content = path.read_bytes()
    path.write_bytes(content[:128] + opaque(b"started") + content[128:] + opaque(b"ended"))
    assert read_table(path).to_dict("list") == {"fuel": [9, 9.5], "imep": [3, 3.5]}
