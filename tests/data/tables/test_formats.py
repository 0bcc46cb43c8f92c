"""Workbooks, Parquet, MAT and MDF files, each made with its format's own library."""

import datetime
import gc
import struct
import sys

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import xlwt
from asammdf import MDF, Signal

from hcci.data.tables.columns import cycle_jumps, take_columns
from hcci.data.tables.reader import load_table
from hcci.identify import InputError, read_table

FUEL, NMEP = 9 + np.arange(40) / 8, np.sin(np.arange(40)) + 3
TIMES = 1 + np.arange(40) * 0.048


def save_workbook(path, sheets):
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        for name, rows in sheets.items():
            sheet = book.add_sheet(name)
            for place, cell in (((r, c), cell) for r, row in enumerate(rows) for c, cell in enumerate(row)):
                sheet.write(*place, cell)
    else:
        book = openpyxl.Workbook(write_only=True)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_workbook(tmp_path, suffix):
    points = [[None, "Test 3"], [], [None, "point", "Fuel", "NMEP"], [None, None, "mg", "bar"]]
    points += [
        [None, 1, 9.5, 3.25],
        [],
        [None, 2, "10,25", None],
        [None, 3, 11, 4],
        [None, "Average", 10, 3.6],
    ]
    sheets = {"Notes": [["Cell", 3]], "Points": points, "Later": [["x", "y"], [1, 2], [3, 4]]}
    path = save_workbook(tmp_path / f"book{suffix}", sheets)
    table = read_table(path)
    np.testing.assert_array_equal(table, [[1, 9.5, 3.25], [2, 10.25, np.nan], [3, 11, 4]])
    assert table.attrs["units"] == {"Fuel": "mg", "NMEP": "bar"}
    assert list(read_table(path, sheet="later")) == list(read_table(path, sheet=3)) == ["x", "y"]
    with pytest.raises(InputError, match=r"no sheet 'Point'. Did you mean 'Points'"):
        read_table(path, sheet="Point")


def test_a_number_that_excel_made_a_date_is_named(tmp_path):
    rows = [["x", "y"], [1.25, 2], [datetime.date(2027, 5, 1), 3], [2.75, 4]]
    with pytest.raises(InputError, match="column 'x' has '2027-05-01' on line 3"):
        take_columns(read_table(save_workbook(tmp_path / "book.xlsx", {"A": rows})), ["x"])


def test_a_stray_cell_far_away_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        read_table(tmp_path / "book.xlsx")


def test_content_decides_the_format(tmp_path):
    for name in ("log.xls", "log.dat", "log.asc", "log.log"):
        (tmp_path / name).write_text("x\ty\n1\t2\n")
        assert read_table(tmp_path / name).to_dict("list") == {"x": [1], "y": [2]}


def test_parquet_keeps_its_index_and_units(tmp_path):
    table = pd.DataFrame(
        {"fuel": FUEL, "valid": pd.array([1, None] * 20)}, pd.RangeIndex(5, 45, name="cycle")
    )
    table.attrs["units"] = {"fuel": "mg"}
    table.to_parquet(tmp_path / "log.parquet")
    taken = take_columns(read_table(tmp_path / "log.parquet"), ["cycle", "fuel", "valid"])
    np.testing.assert_array_equal(taken[:2], [[5, 9, 1], [6, 9.125, np.nan]])
    assert taken.attrs["units"]["fuel"] == "mg"


def save_mat(path, content, version):
    if version != "7.3":
        scipy.io.savemat(path, content, do_compression=version == "7")
        return path

    def store(group, fields):
        for name, value in fields.items():
            if isinstance(value, dict):
                store(node := group.create_group(name), value)
            else:
                stored = np.array([*map(ord, value)], "u2") if isinstance(value, str) else value
                node = group.create_dataset(name, data=np.atleast_2d(stored).T)
            node.attrs["MATLAB_class"] = np.bytes_({dict: "struct", str: "char"}.get(type(value), "double"))

    with h5py.File(path, "w", userblock_size=512) as file:
        store(file, content)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


@pytest.mark.parametrize("version", ["5", "7", "7.3"])
def test_mat(tmp_path, version):
    content = {
        "fuel": FUEL[:, None],
        "run": {
            "out": {"nmep": NMEP},
            "valves": np.column_stack([FUEL, -FUEL]),
            "name": "x" * 40,
            "rate": 20.8,
        },
        "signal": {"Name": "speed", "Unit": "rpm", "Data": 2 * FUEL},
        "slow": {"temperature": np.arange(7.0)},
    }
    path = save_mat(tmp_path / "log.mat", content, version)
    table = read_table(path)
    expected = {"fuel": FUEL, "nmep": NMEP, "valves_1": FUEL, "valves_2": -FUEL, "speed": 2 * FUEL}
    assert table.to_dict("list") == {name: values.tolist() for name, values in expected.items()}
    assert table.attrs["units"] == {"speed": "rpm"}
    assert len(read_table(path, sheet="slow")) == len(load_table(path, outputs=["temperature"])) == 7
    with pytest.raises(InputError, match=r"not vectors of 40 values: temperature \(7\)"):
        take_columns(table, ["temperature"])


def test_two_runs_in_one_mat_file_are_told_apart(tmp_path):
    path = save_mat(tmp_path / "log.mat", {"a": {"x": FUEL}, "b": {"x": NMEP}}, "5")
    assert list(read_table(path)) == ["a.x", "b.x"]
    assert read_table(path, sheet="b")["x"].tolist() == NMEP.tolist()


def test_a_mat_file_cannot_lead_to_another_file_or_in_a_circle(tmp_path):
    other = save_mat(tmp_path / "other.mat", {"secret": NMEP}, "7.3")
    with h5py.File(save_mat(tmp_path / "log.mat", {"run": {"x": FUEL}}, "7.3"), "r+") as file:
        file["secret"], file["run/again"] = h5py.ExternalLink(str(other), "secret"), file["run"]
    assert list(read_table(tmp_path / "log.mat")) == ["x"]


def save_mdf(path, *groups, version="4.10"):
    with MDF(version=version) as mdf:
        for signals in groups:
            mdf.append(signals)
        return mdf.save(path)


@pytest.mark.parametrize("version", ["3.30", "4.10"])
def test_mdf_rates_go_onto_the_cycles_by_last_known_value(tmp_path, version):
    fast = np.arange(0.0005, 3, 0.01)
    path = save_mdf(
        tmp_path / "log.mdf",
        [Signal(fast, fast, name="speed", unit="rpm"), Signal(-fast, fast, name="torque")],
        [Signal(NMEP, TIMES, name="NMEP\\XCP:1", unit="bar")],
        [Signal(np.array([80.0, 90.0]), np.array([1.1, 2.0]), name="coolant")],
        version=version,
    )
    table = read_table(path)
    assert (table["NMEP"].tolist(), table["time"].tolist()) == (NMEP.tolist(), TIMES.tolist())
    assert table["speed"].tolist() == [fast[fast <= time][-1] for time in TIMES]
    np.testing.assert_array_equal(table["coolant"], [np.nan] * 3 + [80] * 18 + [90] * 19)
    assert table.attrs["units"] == {"time": "s", "speed": "rpm", "NMEP": "bar"}
    assert len(read_table(path, grid="speed")) == len(load_table(path, outputs=["torque"])) == len(fast)


@pytest.mark.parametrize("lag", [-0.6, -0.02, 0, 0.02, 0.2])
def test_values_of_one_cycle_stay_together_and_a_lost_one_stays_empty(tmp_path, lag):
    # The engine speeds up to twice its speed, and the stamps jitter.
    periods = np.linspace(0.08, 0.04, 40)
    times = 1 + np.cumsum(periods)
    stamps = times + (lag + np.random.default_rng(0).uniform(-0.03, 0.03, 40)) * periods
    fuel = Signal(np.delete(FUEL, 10), np.delete(stamps, 10), name="fuel")
    nmep = Signal(np.delete(NMEP, 25), np.delete(times, 25), name="nmep")
    table = read_table(save_mdf(tmp_path / "log.mf4", [fuel], [nmep]))
    np.testing.assert_array_equal(table["fuel"], np.delete(np.where(np.arange(40) == 10, np.nan, FUEL), 25))
    assert np.flatnonzero(cycle_jumps(table)).tolist() == [25]


def test_a_counter_in_a_time_raster_gives_a_row_per_cycle(tmp_path):
    raster = np.arange(0, 40 * 0.048, 0.01)
    cycle = (raster / 0.048).astype(int)
    signals = [Signal(cycle + 100, raster, name="CycleCounter"), Signal(NMEP[cycle], raster, name="nmep")]
    table = read_table(save_mdf(tmp_path / "log.mf4", signals, [Signal(FUEL, TIMES - 0.999, name="fuel")]))
    assert (table["nmep"].tolist(), table["fuel"].tolist()) == (NMEP.tolist(), FUEL.tolist())


@pytest.mark.parametrize("version", ["3.30", "4.10"])
@pytest.mark.parametrize("size", [70, 200, 400])
def test_a_damaged_mdf_file_gives_one_error_and_no_stray_traceback(tmp_path, monkeypatch, version, size):
    path = save_mdf(tmp_path / "log.mdf", [Signal(NMEP, TIMES, name="nmep")], version=version)
    path.write_bytes(path.read_bytes()[:size])
    stray = []
    monkeypatch.setattr(sys, "unraisablehook", stray.append)
    with pytest.raises(InputError, match="Export it again"):
        read_table(path)
    gc.collect()
    assert not stray
    assert sys.unraisablehook == stray.append


def test_mdf_conversions_and_invalid_samples(tmp_path):
    raw, times = np.array([10, 255, 1], "u1"), TIMES[:3]
    scaled = {"val_0": 255, "text_0": "not available", "default_addr": {"a": 0.5, "b": 1}}
    signals = [
        Signal(raw, times, name="linear", conversion={"a": 2, "b": -1}),
        Signal(raw, times, name="scaled", unit="bar", conversion=scaled),
        Signal(
            raw, times, name="mode", conversion={"val_0": 1, "text_0": "on", "val_1": 10, "text_1": "off"}
        ),
        Signal(raw, times, name="flagged", invalidation_bits=np.array([False, False, True])),
        Signal(np.array([b"a", b"b", b"c"]), times, name="words", encoding="utf-8"),
    ]
    table = read_table(save_mdf(tmp_path / "log.mf4", signals)).drop(columns="time")
    np.testing.assert_array_equal(table.T, [[19, 509, 1], [6, np.nan, 1.5], [10, 255, 1], [10, 255, np.nan]])


@pytest.fixture
def files(tmp_path):
    pd.DataFrame({"x": FUEL}).to_parquet(tmp_path / "log.parquet")
    return {
        "parquet": tmp_path / "log.parquet",
        "mat": save_mat(tmp_path / "new.mat", {"x": FUEL}, "7.3"),
        "old mat": save_mat(tmp_path / "old.mat", {"x": FUEL}, "7"),
        "mdf": save_mdf(tmp_path / "log.mf4", [Signal(FUEL, TIMES, name="x")]),
        "workbook": save_workbook(tmp_path / "book.xlsx", {"A": [["x"], [1]]}),
    }


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_file_that_was_cut_off_gives_one_message(hcci, files):
    for path in files.values():
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
        message = hcci("convert", path, "--list").mistake
        assert message.startswith(f"Error: {path}") and message.count("\n") == 1
    gc.collect()


@pytest.mark.parametrize(
    ("extra", "module"), [("parquet", "pyarrow.parquet"), ("mat", "h5py"), ("mdf", "asammdf")]
)
def test_a_missing_extra_names_its_install_command(files, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '.\[{extra}\]'"):
        read_table(files[extra])


@pytest.mark.parametrize("version", ["3.30", "4.10"])
def test_named_states_in_an_mdf_file_keep_their_numbers(tmp_path, version):
    def signal(name, unit, raw, states, default=b""):
        conversion = {"default_addr": default}
        for n, (code, text) in enumerate(states.items()):
            conversion |= {f"lower_{n}": code, f"upper_{n}": code, f"text_{n}": text}
        return Signal(np.array(raw, "u1"), np.arange(3.0), name=name, unit=unit, conversion=conversion)

    signals = [
        signal("mode", "-", [0, 1, 7], {0: b"SI", 1: b"HCCI"}),
        signal("gear", "gear", [1, 2, 15], {1: b"1st", 2: b"2nd", 15: b"not available"}),
    ]
    expected = [[0, 1], [1, 2], [7, np.nan]]
    if version == "4.10":
        signals.append(signal("valve", "%", [0, 9, 255], {0: b"shut", 255: b"Error"}, {"a": 0.5, "b": 0}))
        expected = np.column_stack([expected, [0, 4.5, np.nan]])
    table = read_table(save_mdf(tmp_path / "log.mdf", signals, version=version))
    np.testing.assert_array_equal(table.drop(columns="time"), expected)


def test_a_channel_on_a_timer_is_empty_once_it_falls_silent(tmp_path):
    cycles, timer = np.arange(1, 200) * 0.048, np.arange(0, 5, 0.01)
    changes = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.3, 25)) - 0.3
    groups = (("nmep", cycles), ("evc", timer[(timer < 2) | (timer > 3)]), ("ivo", changes))
    table = read_table(save_mdf(tmp_path / "log.mf4", *([Signal(t, t, name=name)] for name, t in groups)))
    silent = (cycles > 5.02) | ((cycles > 2.02) & (cycles < 3.01))
    np.testing.assert_array_equal(table["evc"].isna(), silent)
    assert table["ivo"].notna().all()


@pytest.mark.parametrize("block", [b"##DG", b"##CG", b"##CN", b"##FH", b"DG\x1c", b"CN\xe4"])
def test_an_mdf_file_whose_blocks_run_in_a_circle_is_refused(tmp_path, block):
    version, offset = ("4.10", 24) if block.startswith(b"##") else ("3.30", 4)
    path = save_mdf(tmp_path / "log.mdf", [Signal(np.ones(3), np.arange(3.0), name="nmep")], version=version)
    content = bytearray(path.read_bytes())
    start = content.index(block)
    struct.pack_into("<I", content, start + offset, start)  # its link to the next of its kind
    path.write_bytes(content)
    with pytest.raises(InputError, match="in a circle"):
        read_table(path)
