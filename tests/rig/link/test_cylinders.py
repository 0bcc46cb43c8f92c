"""One actuator that drives a signal for each cylinder, with trims."""

import numpy as np
import pytest

from hcci.configs import bundled
from hcci.identify import InputError
from hcci.rig import Step, check_wiring, load_config
from hcci.simulator import Controller, LockStepBus

TRIMS = [0.2, -0.4, 0.0]
INJECTORS = "".join(
    f"""
BO_ {300 + n} Injector{n}: 2 Rig
 SG_ Mass : 0|16@1+ (0.001,0) [0|32] "mg" Controller

BO_ {310 + n} Injected{n}: 3 Controller
 SG_ Cycle : 0|8@1+ (1,0) [0|255] "" Rig
 SG_ Mass : 8|16@1+ (0.001,0) [0|32] "mg" Rig
"""
    for n in (1, 2, 3)
)


@pytest.fixture
def sets(tmp_path):
    (tmp_path / "injectors.dbc").write_text(f'VERSION ""\n{INJECTORS}')
    return {
        "cylinders": 3,
        "link.dbc": [str(bundled("reference.dbc")), str(tmp_path / "injectors.dbc")],
        "link.messages.RigCommand.constants.FuelMass": 0,
        "link.messages.Injected{cylinder}.cycle": "Cycle",
        "actuators.fuel_mass.signal": "Injector{cylinder}.Mass",
        "actuators.fuel_mass.echo": "Injected{cylinder}.Mass",
        "actuators.fuel_mass.trims": TRIMS,
    }


def assert_each_cylinder_got_its_trim(run):
    sure = run.folder.cycles.query("doubt == ''")
    for number, trim in enumerate(TRIMS, 1):
        fuel = 4 * sure[f"nmep_{number}"]
        np.testing.assert_allclose(fuel, sure.fuel_mass + trim, atol=0.003)
        assert fuel.between(7.0437 - 0.002, 12.9161 + 0.002).all()
    return sure


@pytest.mark.parametrize("echo", ["Injected{cylinder}.Mass", "Injected1.Mass", None])
def test_each_cylinder_gets_the_value_and_its_trim_within_the_limits(rehearse, sets, echo):
    sets["actuators.fuel_mass.echo"] = echo
    limits = load_config("simulated", sets).actuators["fuel_mass"].limits
    assert limits.ends == pytest.approx((7.4437, 12.7161))
    run = rehearse([Step((fuel, 103, -98), 5) for fuel in (limits.low, limits.high, 10)], sets=sets)
    assert run.folder.ending[0] == "completed"
    sure = assert_each_cylinder_got_its_trim(run)
    assert (sure.fuel_mass.min(), sure.fuel_mass.max()) == pytest.approx(limits.ends, abs=0.002)
    run.assert_reproducible()


def test_a_cylinder_that_misses_its_command_puts_the_row_in_doubt(rehearse, sets):
    def deafen_the_third(bus, experiment):
        send = bus.send
        bus.send = lambda frame, timeout: (
            (frame.arbitration_id == 303 and 30 < experiment.loop.state.cycle < 40) or send(frame)
        )

    run = rehearse(sets=sets, wrap=deafen_the_third)
    assert "cylinders differ" in set(run.folder.cycles.doubt)
    assert_each_cylinder_got_its_trim(run)


def test_check_hears_every_cylinders_echo(sets):
    config = load_config("simulated", sets)
    with LockStepBus(Controller.from_config(config)) as bus:
        found = check_wiring(config, bus, seconds=1)
    assert found["ok"]
    assert [row["signal"] for row in found["signals"][:3]] == [f"Injected{n}.Mass" for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("trims", [0, 4, 0], r"\+4 takes cylinder 2 to 13, outside the limits"),
        ("trims", [-4, 4, 0], "take a cylinder past the limits"),
        ("trims", [0, 0], r"one for each of the actuator's signals \(3\), not 2"),
        ("signal", ["Injector1.Mass", "Injector2.Mass"], r"one for each cylinder \(3\), not 2"),
        ("echo", ["Injected1.Mass", "Injected2.Mass"], "echo: give one for each"),
    ],
)
def test_wrong_trims_and_lists_are_refused_with_the_config(sets, key, value, message):
    with pytest.raises(InputError, match=message):
        load_config("simulated", sets | {f"actuators.fuel_mass.{key}": value})


def test_a_measured_position_is_judged_with_its_cylinders_trim(rehearse, sets):
    """The injectors' own messages carry the position here, so the actuator has no echo."""
    sets |= {
        "actuators.fuel_mass.echo": None,
        "measurements.injected": {"signal": "Injected{cylinder}.Mass", "position_of": "fuel_mass"},
        "guards.injector": {
            "signal": "injected",
            "lag_above": 0.1,
            "count": 3,
            "window": 3,
            "action": "abort",
        },
    }
    assert rehearse([Step((10, 103, -98), 30)], sets=sets).folder.ending[0] == "completed"
    stuck = rehearse([Step((10, 103, -98), 30)], sets=sets, faults=["set:injected_2=10@20"])
    assert "injected_2 is 10 and does not follow fuel_mass to 9.6" in stuck.folder.ending[1]
    first_command = stuck.folder.cycles.fuel_mass.dropna().iloc[0]
    assert first_command == pytest.approx(9.5, abs=0.002)
