"""Finding columns, mapping them with their units, and cycle counters."""

import numpy as np
import pandas as pd
import pytest

from hcci.data.tables.columns import cycle_jumps, take_columns
from hcci.data.tables.reader import load_table
from hcci.data.tables.units import conversion
from hcci.identify import InputError, Reading


def mapped(table, **columns):
    return load_table(pd.DataFrame(table), Reading(columns=columns))


@pytest.mark.parametrize(
    "label", ["Fuel Mass", " FUEL_MASS ", "FuelMass", "fuel-mass [mg]", "Fuel mass (mg)"]
)
def test_a_name_is_found_in_any_case_and_spacing(label):
    assert take_columns(pd.DataFrame({label: [9]}), ["fuel_mass"]).to_dict("list") == {"fuel_mass": [9]}


def test_an_exact_name_wins_and_a_doubtful_one_is_refused():
    table = pd.DataFrame({"T_in": [1], "t_in": [2], "p[1]": [3], "p[2]": [4], "p (1)": [5]})
    assert take_columns(table, ["t_in", "P[2]"]).iloc[0].tolist() == [2, 4]
    for names, cause in (
        (["TIN"], "2 columns match"),
        (["p"], r"no column 'p'. Did you mean 'p\[1\]'"),
        (["p[1]", "P[1]"], "the same column"),
    ):
        with pytest.raises(InputError, match=cause):
            take_columns(table, names)


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (350_000, "Pa", "bar", 3.5),
        (14.5038, "PSI", "kPa", 100),
        (0.5, "MPa/°CA", "bar/deg", 5),
        (212, "°F", "℃", 100),
        (300, "K", "degC", 26.85),
        (0.0095, "g/stroke", "mg", 9.5),
        (np.pi, "rad", "°KW", 180),
        (100, "rad/s", "min⁻¹", 954.93),
        (250, "µs", "ms", 0.25),
        (3.6, "kg/h", "g/s", 1),
        (7, "Ticks", "ticks", 7),
    ],
)
def test_units_convert(value, source, target, expected):
    scale, offset = conversion(source, target, "x")
    assert value * scale + offset == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("source", "target"),
    [("mg", "bar"), ("barg", "bar"), ("°BTDC", "deg"), ("mm3", "mg"), ("MW", "kW"), ("mPa", "Pa")],
)
def test_units_that_cannot_be_converted_are_refused(source, target):
    with pytest.raises(InputError, match="cannot be converted"):
        conversion(source, target, "x")


def test_our_names_bring_our_units_and_a_scale_is_the_users_own():
    table = mapped(
        {"IMEP [kPa]": [350], "SOI [°BTDC]": [20], "T": [300], "other": [1]},
        nmep="imep",
        soi={"source": "SOI", "scale": -1, "unit": "deg"},
        **{"oil [°C]": "T [K]"},
    )
    assert table.iloc[0].to_dict() == pytest.approx({"nmep": 3.5, "soi": -20, "oil": 26.85, "other": 1})
    assert table.attrs["units"] == {"nmep": "bar", "soi": "deg", "oil": "°C"}


def test_a_unit_cannot_be_reached_from_an_unknown_one():
    with pytest.raises(InputError, match=r"states no unit for 'IMEP'"):
        mapped({"IMEP": [350]}, **{"nmep [bar]": "IMEP"})


def test_a_remembered_mapping_suits_any_later_table():
    first = mapped({"nmep": [350.0]}, nmep="nmep [kPa]")
    renamed = mapped({"IMEP": [350.0]}, nmep="IMEP [kPa]")
    for memory, later in (
        (first, first),
        (first, pd.DataFrame({"NMEP": [350]})),
        (renamed, pd.DataFrame({"IMEP [MPa]": [0.35]})),
        (renamed, pd.DataFrame({"nmep": [3.5]})),
        (renamed, mapped({"pmi": [35e4]}, nmep="pmi [Pa]")),
    ):
        taken = take_columns(later, ["nmep"], columns=memory.attrs["columns"], units={"nmep": "bar"})
        assert taken["nmep"].tolist() == pytest.approx([3.5])


@pytest.mark.parametrize(
    ("name", "counts", "jumps"),
    [
        ("Cycle", [5, 6, 9, 10, 10, 11], [2, 4]),
        ("cycle", [254, 255, 0, 1, 3], [4]),
        ("cycle", [5, 6, 7, 0, 1], [3]),
        ("cycle", [1, np.nan, 3, np.nan, 6], [4]),
        ("Zyklus Nr.", [*range(9), *range(20, 29)], [9]),
        ("misfired_cycles", [0] * 30 + [1] * 2 + [2] * 11 + [3] + [4] * 6, []),
        ("cycles_averaged", [300] * 20, []),
    ],
)
def test_jumps_of_the_cycle_counter(name, counts, jumps):
    assert np.flatnonzero(cycle_jumps(pd.DataFrame({name: counts}))).tolist() == jumps


def test_a_log_sampled_in_time_is_not_taken_for_cycles():
    table = pd.DataFrame({"CycleCount": np.arange(100) // 5, "nmep": np.arange(100) // 5 * 0.5})
    with pytest.raises(InputError, match="--grid 'CycleCount'"):
        cycle_jumps(table)
    cycles = load_table(table, Reading(grid="cyclecount"))
    assert cycles["nmep"].tolist() == [n / 2 for n in range(20)]
    assert not cycle_jumps(cycles).any()
