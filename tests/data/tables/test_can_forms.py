"""CAN logs and DBC files in the forms that loggers and people write them."""

import logging
import struct

import can
import numpy as np
import pytest
from asammdf import MDF, Signal

from hcci.base.errors import InputError
from hcci.data import read_table
from hcci.data.can.dbc_binding import DbcBinding
from hcci.data.can.message_codec import DamagedFrame
from hcci.data.wiring import Wiring

DBC = """VERSION ""
NS_ :
    VAL_
BS_:
BO_ 288 ACC: 4 ECU
 SG_ Fuel : 0|16@1+ (0.01,0) [0|100] "mg" ECU
 SG_ IMEP : 16|16@1+ (0.001,0) [0|30] "bar" ECU
"""
FUEL = [9, 9.1, 9.2, 9.3, 9.4, 9.5]
TIMES = np.arange(6) * 0.05 + 1
DATA = [struct.pack("<HH", 900 + 10 * n, 3000 + 100 * n) for n in range(6)]
ASC = "date Mon Mar 4 09:00:00.000 am 2024\nbase hex  timestamps absolute\n"
CANDUMP = "({time:.6f}) can0 120#{packed}"


def lines(form, data=DATA):
    return "".join(
        form.format(
            n=n + 1,
            time=time,
            early=time - 1.125,
            ms=1000 * time,
            packed=frame.hex(),
            spaced=frame.hex(" ").upper(),
        )
        + "\n"
        for n, (time, frame) in enumerate(zip(TIMES, data, strict=True))
    )


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def read(log, dbc=DBC, **options):
        (tmp_path / "cell.dbc").write_bytes(dbc if isinstance(dbc, bytes) else dbc.encode("cp1252"))
        if isinstance(log, str):
            (tmp_path / "bus.txt").write_text(log)
            log = tmp_path / "bus.txt"
        return read_table(log, dbc=tmp_path / "cell.dbc", **options)

    return read


@pytest.mark.parametrize(
    ("head", "form", "note"),
    [
        ("", CANDUMP + "00000000_C", ""),
        ("", f"{CANDUMP}\n{CANDUMP}", "logged twice: 6"),
        ("", CANDUMP + "\n({time:.6f}) can0 20000004#0000000000000000", "error frames: 6"),
        ("", CANDUMP + "\n({time:.6f}) can0 7FF#00", "not in the DBC: 6"),
        ("", "  can0  120   [4]  {spaced}", "no time stamps"),
        ("", "  can0  RX - -  120   [4]  {spaced}   '....'", "no time stamps"),
        ("", " ({time:010.6f})  can0  120   [4]  {spaced}", ""),
        ("", " (2024-03-04 09:00:0{time:.6f})  can0  120  [04]  {spaced}", ""),
        (ASC, "  {early:.6f} 1  120  Rx   d 4 {spaced}", ""),
        (ASC, "  {early:.6f} CANFD 1 Rx 120 ACC 1 0 4 4 {spaced} 0 0 1000 0 0 0 0 0", ""),
        (ASC, " {time:.6f} 1  120 TxRq d 4 {spaced}\n {time:.4f}5 1  120 Tx d 4 {spaced}", "requests: 6"),
        (ASC, "  {time:.6f} 1  Result  Rx   d 4 {spaced}  Length = 160000 BitCount = 84 ID = 288", ""),
        (ASC, "  {time:.6f} 1  ACC  Rx   d 4 {spaced}", ""),
        (ASC, " {time:.6f} 1  120 Rx d 4 {spaced}\n {time:.6f} 1 120 Rx d 4 00", "cannot be read: 6"),
        (";#####\n;   Start time: 04.03.2024\n", "  {n})  {ms:.0f}  0120  4  {spaced}", ""),
        (
            ";$FILEVERSION=2.1\n;$STARTTIME=45355.4\n;$COLUMNS=N,O,T,B,I,d,R,L,D\n",
            " {n} {ms:.3f} FD 1 0120 Rx - 9 {spaced} 00 00 00 00 00 00 00 00\n {n} {ms:.3f} ST 1 - Rx - 4 00",
            "not frames: 6",
        ),
    ],
)
@pytest.mark.parametrize(("line_end", "last_end"), [("\n", "\n"), ("\r", "")])
def test_each_form_gives_each_frame_once(read, caplog, head, form, note, line_end, last_end):
    table = read((head + lines(form)[:-1]).replace("\n", line_end) + last_end)
    assert table["Fuel"].tolist() == FUEL
    assert note in caplog.text
    if note == "no time stamps":
        assert list(table) == ["Fuel", "IMEP"]
    else:
        np.testing.assert_allclose(np.diff(table["time"]), 0.05, atol=1e-5)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (lines(" (000.050000)  can0  120   [4]  {spaced}"), "candump -td"),
        (";$FILEVERSION=1.2\n" + lines(" {n}) {ms:.3f} 1 Rx 0120 4 {spaced}"), "its version"),
        (lines(CANDUMP).replace("#98", "#zz"), "line 3"),
    ],
)
def test_a_form_that_would_be_misread_is_refused_by_name(read, log, cause):
    with pytest.raises(InputError, match=cause):
        read(log)


def blf(path, offset, patch):
    """A BLF file with some bytes of its fourth frame replaced."""
    with can.BLFWriter(path, compression_level=0) as writer:
        for time, data in zip(TIMES, DATA, strict=True):
            writer(can.Message(time, 288, False, data=data))
    content = bytearray(path.read_bytes())
    at = len(content) - 3 * 48 + offset
    content[at : at + len(patch)] = patch
    path.write_bytes(content)
    return path


def test_a_damaged_blf_file_neither_hangs_nor_loses_frames_in_silence(read, tmp_path, caplog):
    with pytest.raises(InputError, match="size 0"):
        read(blf(tmp_path / "bus.blf", 8, bytes(8)))
    assert read(blf(tmp_path / "bus.blf", 8, b"\xff" * 3))["Fuel"].tolist() == FUEL[:3]
    assert "cut off or damaged" in caplog.text
    assert read(blf(tmp_path / "bus.blf", 34, b"\2"))["Fuel"].tolist() == FUEL[:3] + FUEL[4:]
    assert "transmit requests: 1" in caplog.text


def test_an_mdf_bus_log_with_short_identifiers_or_a_wrong_count(read, tmp_path):
    fields = {"ID": "u2", "DLC": "u1", "DataBytes": "(8,)u1"}
    kind = [(f"CAN_DataFrame.{name}", code) for name, code in fields.items()]
    frames = np.array([(288, 4, list(data + bytes(4))) for data in DATA], kind)
    with MDF(version="4.10") as mdf:
        mdf.append([Signal(frames, TIMES, name="CAN_DataFrame")])
        mdf.save(tmp_path / "bus.mf4")
    assert read(tmp_path / "bus.mf4")["Fuel"].tolist() == FUEL
    content = bytearray((tmp_path / "bus.mf4").read_bytes())
    struct.pack_into("<Q", content, content.index(b"##CG") + 80, 2**40)  # the number of its records
    (tmp_path / "bus.mf4").write_bytes(content)
    assert read(tmp_path / "bus.mf4")["Fuel"].tolist() == FUEL


@pytest.mark.parametrize(
    ("layout", "states", "raw", "expected"),
    [
        ('1@1+ (1,0) [0|1] ""', '0 "No error" 1 "Misfire"', [0, 1], [0, 1]),
        ('2@1+ (1,0) [0|3] ""', '0 "Default" 2 "Error" 3 "NotAvailable"', [0, 2, 3], [0, 2, None]),
        ('2@1+ (1,0) [0|3] ""', '0 "Invalid" 1 "Valid"', [0, 1], [0, 1]),
        ('4@1+ (1,0) [0|15] "-"', '0 "N" 6 "6th" 14 "R" 15 "SNA"', [0, 6, 14, 15], [0, 6, 14, None]),
        ('8@1+ (0.5,0) [0|0] "%"', '0 "closed" 254 "Error" 255 "open load"', [0, 9, 254], [0, 4.5, None]),
        ('8@1+ (1,0) [0|0] "%"', '0 "No fault" 253 "Kurzschluss" 255 "Max"', [0, 253, 255], [0, None, 255]),
        ('8@1- (1,0) [0|0] "K"', '128 "Init"', [128, 255], [None, -1]),
    ],
)
def test_only_a_state_that_means_no_value_is_empty(read, layout, states, raw, expected):
    dbc = f"BO_ 288 M: 1 A\n SG_ X : 0|{layout} B\nVAL_ 288 X {states} ;\n"
    table = read("".join(f"({n}.0) can0 120#{code:02x}\n" for n, code in enumerate(raw)), dbc)
    np.testing.assert_array_equal(table["X"], np.array(expected, float))


PAGES = """BO_ 288 Daq: 8 ECU
 SG_ Pid M : 0|8@1+ (1,0) [0|255] "" ECU
 SG_ IMEP m0 : 8|16@1+ (0.001,0) [0|30] "bar" ECU
 SG_ Fuel m1 : 15|16@0+ (0.01,0) [0|100] "mg" ECU
 SG_ Late m1 : 24|8@1+ (1,0) [0|0] "" ECU
"""


def test_a_short_frame_gives_the_signals_that_fit(read, caplog):
    pages = "({time:.6f}) can0 120#00b80b0000000000\n({time:.3f}5) can0 120#01{packed}"
    table = read(lines(pages, [data[1::-1] for data in DATA]), PAGES)
    assert table["Fuel"].tolist() == FUEL and table["Late"].isna().all()
    assert "6 frames are too short to carry Late" in caplog.text


@pytest.mark.parametrize(
    "flaw",
    [
        'VAL_ 288 Removed 0 "off" 1 "on" ;',
        'VAL_ 288 Fuel 0 "off"',
        "SIG_VALTYPE_ 999 Gone : 1;",
        'BO_ 270794816 Other: 8 ECU\n SG_ X : 0|8@1+ (1,0) [0|0] "" ECU',
        'BO_ 5 2nd: 8 ECU\n SG_ X : 0|8@1+ (1,0) [0|0] "" ECU',
        'CM_ SG_ 288 Fuel "a "quoted" word";',
        'BA_ "Undefined" BO_ 288 5;',
        'BA_DEF_DEF_ "Undefined" ;',
        ' SG_ 0_Counter : 0|4@1+ (1,0) [0|0] "" ECU',
        ' SG_ Outside : 60|8@1+ (1,0) [0|0] "" ECU',
        ' SG_ Flat : 0|8@1+ (0,0) [0|1] "" ECU',
    ],
)
def test_a_flaw_in_an_unused_entry_costs_nothing(read, flaw):
    assert read(lines(CANDUMP), f"{DBC}{flaw}\n")["Fuel"].tolist() == FUEL


def test_a_flaw_never_gives_a_wrong_number(read, caplog):
    table = read(lines(CANDUMP), DBC + "SIG_VALTYPE_ 288 IMEP : float;\n")
    assert list(table) == ["time", "Fuel"] and "IMEP (line 7)" in caplog.text
    with pytest.raises(InputError, match="Daq on line 1"):
        read(lines(CANDUMP), PAGES.replace("0|8@1+", "0|8@+"))


def test_the_encoding_applies_to_the_dbc(read):
    dbc = DBC.replace('"bar"', '"°C"')
    assert read(lines(CANDUMP), dbc).attrs["units"]["IMEP"] == "°C"
    for written, named in (("utf-8-sig", "utf-8"), ("utf-16", "utf-16")):
        with pytest.raises(InputError, match="--encoding"):
            read(lines(CANDUMP), dbc.encode(written))
        assert read(lines(CANDUMP), dbc.encode(written), encoding=named).attrs["units"]["IMEP"] == "°C"


def test_the_rig_reads_such_a_dbc_but_sends_no_flawed_message(tmp_path):
    command = 'BO_ 1 Set: 2 A\n SG_ On : 0|1@1+ (1,0) [0|1] "" B\n SG_ Fuel : 8|8@1+ (1,0) [0|0] "mg" B\n'
    config = {
        "link": {"dbc": "cell.dbc", "encoding": "utf-16", "enable": "Set.On"},
        "actuators": {"fuel": {"signal": "Set.Fuel", "min": 1, "max": 20, "ramp": 1}},
        "measurements": {"imep": {"signal": "Daq.IMEP"}, "speed": {"signal": "Daq.Pid"}},
    }
    wiring = Wiring.from_config(config, str(tmp_path / "cell.yaml"))
    flaw = " SG_ Spare : 1|1@1+ (1,0)\n"
    (tmp_path / "cell.dbc").write_text(command + PAGES + flaw, "utf-16")
    report = DbcBinding(wiring).reports["Daq"]
    assert report.decode(can.Message(data=b"\0\xb8\x0b"))[0] == {"imep": 3, "speed": 0}
    with pytest.raises(DamagedFrame):
        report.decode(can.Message(data=b"\0\xb8"))
    (tmp_path / "cell.dbc").write_text(command + flaw + PAGES, "utf-16")
    with pytest.raises(InputError, match=r"Spare \(line 4\).*sends this message"):
        DbcBinding(wiring)
