import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcci.identify import InputError
from hcci.identify.runs.cleaning import misfired, reasons
from hcci.rig import load_config

HEALTHY = {"fuel_mass": 9.5, "ivo": 103.0, "evc": -98.0, "nmep": 2.5, "ca50": 8.0, "doubt": ""}
NAN = float("nan")
UNPAIRED = {"fuel_mass": NAN, "ivo": NAN, "evc": NAN}
AFTER = "after a misfire"
CONFIG = load_config("simulated")


def table(*changes):
    return pd.DataFrame([{"cycle": n, **HEALTHY, **change} for n, change in enumerate(changes)])


def judged(*changes, config=CONFIG):
    return reasons(table(*changes), config, config.cleaning).tolist()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ca50": 21.01}, "misfire: ca50 above 21"),
        ({"ca50": NAN}, "misfire: ca50 invalid"),
        ({"nmep": 0.99}, "misfire: nmep below 1"),
        ({"nmep": NAN}, "misfire: nmep invalid"),
        ({"ca50": 30, "doubt": "late command", **UNPAIRED}, "misfire: ca50 above 21"),
    ],
)
def test_a_misfire_takes_the_next_three_cycles_with_it(change, reason):
    assert judged({}, change, {}, {}, {}, {}) == ["", reason, AFTER, AFTER, AFTER, ""]


def test_a_value_on_its_limit_is_no_misfire():
    assert judged({"ca50": 21}, {"nmep": 1}) == ["", ""]


def test_a_lost_frame_is_no_misfire():
    lost = {"ca50": NAN, "nmep": NAN, "doubt": "frame lost", **UNPAIRED}
    assert judged(lost, {}) == ["uncertain pairing: frame lost", ""]
    columns = {
        name: column.to_numpy() for name, column in table(lost, {"ca50": NAN}).items() if name != "doubt"
    }
    assert misfired(columns, CONFIG, CONFIG.cleaning).tolist() == [False, True]


def test_a_fuel_cut_is_left_out_but_is_no_misfire():
    assert judged({"fuel_mass": 0, "nmep": -0.4, "ca50": NAN}) == ["outside the actuator limits"]


def test_the_cycles_after_a_misfire_are_counted_by_number_across_a_gap():
    assert judged({"ca50": 30}, {"cycle": 3}, {"cycle": 4})[1:] == [AFTER, ""]


def test_one_cylinder_is_enough():
    config = load_config("simulated", {"cylinders": 2})
    row = {"nmep_1": 2.5, "nmep_2": 2.5, "ca50_1": 2, "ca50_2": 22, "ca50": 12}
    assert judged(row, config=config) == ["misfire: ca50_2 above 21"]


def test_every_bundled_config_has_the_same_rule():
    assert load_config("paper").cleaning == load_config("cell").cleaning == CONFIG.cleaning


def test_the_rule_is_the_users_to_change():
    changes = {"cleaning.misfire.ca50.above": 30, "cleaning.misfire.nmep": None, "cleaning.after": 0}
    rows = {"ca50": 25, "nmep": 0}, {"ca50": 31}, {}
    assert judged(*rows, config=load_config(CONFIG, changes)) == ["", "misfire: ca50 above 30", ""]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"cleaning.misfire.ca50.below": 22}, "Swap them"), ({"cleaning.misfire.ca5.above": 1}, "mean 'ca50'")],
)
def test_a_wrong_rule_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        load_config("simulated", changes)


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=30))
def test_a_row_is_left_out_exactly_if_a_misfire_is_at_most_three_cycles_old(rows):
    cycles = np.cumsum([jump for jump, _ in rows])
    late = [cycle for cycle, (_, is_late) in zip(cycles, rows, strict=True) if is_late]
    found = judged(*({"cycle": cycle, "ca50": 25 if cycle in late else 5} for cycle in cycles))
    assert list(map(bool, found)) == [any(0 <= cycle - bad <= 3 for bad in late) for cycle in cycles]


def test_the_way_back_from_relighting_is_left_out():
    recover, dead = {"phase": "recover"}, {"phase": "recover", "nmep": 0}
    cycles = table({}, dead, dead, *[recover] * 5, {}, dead, *[recover] * 4).fillna({"phase": "excite"})
    found = reasons(cycles, CONFIG, CONFIG.cleaning, relights=True).tolist()
    assert found[5:9] == [AFTER, "relighting", "relighting", ""]
    assert found[-1] == ""  # one misfire is no flame-out
