"""CAN logs of our own runs, and of others with only a DBC."""

import shutil

import can
import cantools
import numpy as np
import pandas as pd
import pytest

from hcci.cli.main import main
from hcci.data.tables.columns import cycle_jumps
from hcci.identify import InputError, read_table

DBC = """VERSION ""
BO_ 16 Inputs: 4 A
 SG_ CycleCount : 0|8@1+ (1,0) [0|255] "" B
 SG_ Fuel : 15|16@0+ (0.01,0) [0|600] "mg" B
 SG_ Gear : 24|4@1+ (1,0) [0|0] "" B
BO_ 17 Results: 4 A
 SG_ IMEP : 0|16@1- (0.001,0) [-30|33] "bar" B
 SG_ Gear : 16|4@1+ (1,0) [0|0] "" B
BO_ 18 Slow: 2 A
 SG_ Page M : 0|8@1+ (1,0) [0|0] "" B
 SG_ Oil m0 : 8|8@1+ (1,-40) [0|0] "degC" B
 SG_ Water m1 : 8|8@1+ (1,-40) [0|0] "degC" B
VAL_ 16 Gear 0 "neutral" 1 "first" ;
VAL_ 17 IMEP 32767 "no result" ;
"""
SUFFIXES = [".log", ".asc", ".blf", ".mf4", ".trc"]


def save(path, frames):
    with can.Logger(path) as logger:
        for frame in frames:
            logger.on_message_received(frame)
    return path


@pytest.fixture
def cell(tmp_path):
    """A DBC, and 300 cycles in which a result is invalid, a frame is lost and a whole cycle is lost."""
    (tmp_path / "cell.dbc").write_text(DBC)
    database = cantools.database.load_string(DBC, "dbc")
    frames = []

    def send(time, name, **values):
        message = database.get_message_by_name(name)
        frame = {"arbitration_id": message.frame_id, "data": message.encode(values), "channel": 1}
        frames.append(can.Message(timestamp=1.8e9 + time, is_extended_id=False, **frame))

    for n in set(range(300)) - {40}:
        if n % 20 == 0:
            send(0.05 * n - 0.01, "Slow", Page=n // 20 % 2, **{("Oil", "Water")[n // 20 % 2]: n // 20})
        send(0.05 * n, "Inputs", CycleCount=n % 256, Fuel=n / 4, Gear=1)
        if n != 7:
            send(0.05 * n + 0.002, "Results", IMEP="no result" if n == 5 else n / 100 - 1, Gear=2)
        frames.append(
            can.Message(timestamp=frames[-1].timestamp, arbitration_id=16, data=b"\xff" * 4, channel=1)
        )
    return tmp_path / "cell.dbc", frames


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_log_with_only_a_dbc(tmp_path, cell, suffix):
    dbc, frames = cell
    table = read_table(save(tmp_path / f"bus{suffix}", frames), dbc=dbc)
    n = np.delete(np.arange(300), 40)
    np.testing.assert_allclose(table["Fuel"], n / 4)
    np.testing.assert_allclose(table["IMEP"], np.where(np.isin(n, [5, 7]), np.nan, n / 100 - 1), atol=1e-9)
    np.testing.assert_array_equal(table[["Oil", "Water"]].iloc[[0, 25, 95]], [[0, np.nan], [0, 1], [4, 3]])
    assert (set(table["Inputs.Gear"]), table["Results.Gear"].max()) == ({1}, 2)
    assert np.flatnonzero(cycle_jumps(table)).tolist() == [40]
    assert table.attrs["units"]["IMEP"] == "bar"


@pytest.mark.parametrize("cut", [4, 5, 12, 20, 30])
def test_a_torn_last_frame_is_left_out(tmp_path, cell, cut):
    dbc, frames = cell
    path = save(tmp_path / "bus.log", frames[:14])
    assert frames[13].arbitration_id == 16 and not frames[13].is_extended_id
    path.write_bytes(path.read_bytes()[:-cut])
    assert read_table(path, dbc=dbc)["Fuel"].tolist() == [0, 0.25, 0.5, 0.75]


def test_mistakes(tmp_path, cell):
    dbc, frames = cell
    path = save(tmp_path / "bus.log", frames)
    with pytest.raises(InputError, match=r"raw CAN frames.*--dbc"):
        read_table(path)
    with pytest.raises(InputError, match="none of its frames"):
        read_table(path, dbc="reference")
    (tmp_path / "twice.log").write_text(path.read_text() * 2)
    with pytest.raises(InputError, match="two logs were joined"):
        read_table(tmp_path / "twice.log", dbc=dbc)
    vector = save(tmp_path / "bus.asc", frames)
    vector.write_text(vector.read_text().replace("timestamps absolute", "timestamps relative"))
    with pytest.raises(InputError, match="relative time stamps"):
        read_table(vector, dbc=dbc)
    path.write_text(path.read_text().replace("#", " ", 20).replace(" 012 ", " 012#", 1))
    with pytest.raises(InputError, match="not a CAN log"):
        read_table(path, dbc=dbc)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "steps.csv").write_text("fuel_mass,ivo,evc,hold\n9.6,104,-98,150\n9.3,101,-99,150\n")
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "run",
                "simulated",
                "--sequence",
                str(folder / "steps.csv"),
                "--no-fit",
                "--out",
                str(folder / "run"),
            ]
        )
    assert not stop.value.code
    return folder / "run"


@pytest.mark.parametrize("suffix", SUFFIXES[:4])
def test_a_log_of_our_own_run_gives_its_cycles(tmp_path, run, suffix):
    expected = pd.read_csv(run / "cycles.csv").drop(columns=["time", "phase", "step", "doubt"])
    assert len(expected) >= 300
    with can.LogReader(run / "frames.log") as frames:
        copy = save(tmp_path / f"bus{suffix}", frames)
    dbc = shutil.copy(run / "reference.dbc", tmp_path / "mine.dbc")
    for table in (
        read_table(run / "frames.log"),
        read_table(copy, dbc=dbc),
        read_table(copy, wiring=run),
        read_table(run),
    ):
        pd.testing.assert_frame_equal(table[list(expected)], expected)
        assert table.attrs["units"]["nmep"] == "bar"
