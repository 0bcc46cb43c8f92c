"""MDF 4 files, read back by mdfreader, which shares no code with the writer."""

import mdfreader
import numpy as np
import pandas as pd
import pytest

from hcci.data import read_table, write_table


def read_back(path):
    """Each channel's values and unit, and the name of the time base."""
    mdf = mdfreader.Mdf(str(path))
    (master,) = mdf.masterChannelList
    assert mdf.get_channel_master_type(master) == 1  # time
    return {name: (mdf.get_channel_data(name), mdf.get_channel_unit(name)) for name in mdf}, master


def test_a_run_opens_with_its_values_units_and_time(hcci, tmp_path):
    (tmp_path / "hold.csv").write_text("fuel_mass,ivo,evc,hold\n9.5,103,-98,40\n")
    assert hcci("run", "simulated", "--sequence", "hold.csv", "--no-fit", "--out", "run").status == 0
    assert hcci("convert", "run", "--out", "run.mf4").status == 0
    cycles = read_table("run")
    channels, master = read_back("run.mf4")
    assert (master, set(channels)) == ("time", set(cycles))
    for name in set(cycles) - {"time", "phase", "doubt"}:
        np.testing.assert_array_equal(np.ma.filled(channels[name][0].astype(float), np.nan), cycles[name])
        assert channels[name][1] == cycles.attrs["units"].get(name, "")
    assert list(channels["phase"][0]) == cycles["phase"].tolist()
    np.testing.assert_allclose(np.diff(channels["time"][0]), np.diff(cycles["time"]), atol=1e-6)
    assert (channels["time"][1], channels["coolant_temp"][1]) == ("s", "°C")
    assert "log of a run" in hcci("convert", "run", "--out", "run/cycles.csv", "--overwrite").mistake


@pytest.mark.parametrize(
    ("columns", "options", "seconds"),
    [
        ({"Time [ms]": [0, 10, 30]}, {}, [0, 0.01, 0.03]),
        ({"time": [1.8e9 + 0.5, np.nan, 1.8e9 + 1.5]}, {}, [0.5, 1, 1.5]),
        ({"Zeit": ["2027-01-02 10:00:00", "2027-01-02 10:00:02", "2027-01-02 10:01:00"]}, {}, [0, 2, 60]),
        ({"cycle": [7, 8, 10], "speed [rpm]": [2400, 2400, 1200]}, {}, [0, 0.05, 0.25]),
        ({"time": [3, 2, 1]}, {}, [0, 1, 2]),
        ({"T [K]": [300, 310, 320]}, {}, [0, 1, 2]),
        ({"speed": [1000, 2000, 3000]}, {"sample_time": 0.1}, [0, 0.1, 0.2]),
    ],
)
def test_the_time_base(tmp_path, columns, options, seconds):
    table = pd.DataFrame({**columns, "fuel": 9.5, "nmep": [3.5, np.nan, 4.25], "note": ["Öl", None, "b"]})
    write_table(table, tmp_path / "table.csv")
    write_table(read_table(tmp_path / "table.csv", **options), tmp_path / "table.MF4")
    channels, master = read_back(tmp_path / "table.MF4")
    np.testing.assert_allclose(channels[master][0], seconds)
    assert list(channels["note"][0]) == ["Öl", "", "b"]
    np.testing.assert_array_equal(np.ma.filled(channels["nmep"][0], np.nan), table["nmep"])
    np.testing.assert_array_equal(read_table(tmp_path / "table.MF4")["nmep"], table["nmep"])
