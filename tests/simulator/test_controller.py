"""The simulated controller keeps the contract of docs/controller.md, seen through cantools alone."""

import can
import cantools
import pytest

from hcci.configs import bundled
from hcci.data.can.checksums import checksum
from hcci.rig import load_config
from hcci.simulator import Controller

DBC = cantools.database.load_file(bundled("reference.dbc"))
OWN = load_config("simulated").safe_point["fuel_mass"]


class Plant:
    def __init__(self, seed):
        pass

    def step(self, command):
        return {"nmep": command["fuel_mass"] / 4, "ca50": float("nan"), "remark": "not a measurement"}


@pytest.fixture
def controller():
    return Controller.from_config(load_config("simulated"), Plant)


def command(alive, fuel=11, enable=1, cut=0):
    values = {
        "Alive": alive % 16,
        "FuelMass": fuel,
        "IVO": 100,
        "EVC": -100,
        "Enable": enable,
        "FuelCut": cut,
    }
    data = bytearray(DBC.encode_message("RigCommand", values | {"Checksum": 0}))
    data[0] = checksum("crc8")(data[1:])
    return can.Message(arbitration_id=0x100, is_extended_id=False, data=data)


def cycle(controller, *commands):
    for frame in commands:
        controller.receive(frame)
    frames = {DBC.get_message_by_frame_id(f.arbitration_id): f for f in controller.cycle()}
    return {message.name: message.decode(frame.data) for message, frame in frames.items()}


def fuel(controller, *commands):
    return pytest.approx(cycle(controller, *commands)["Applied"]["FuelMass"])


def test_a_command_is_in_force_in_the_next_cycle_and_is_reported_beside_its_results(controller):
    assert fuel(controller, command(0, enable=0)) == OWN
    report = cycle(controller, command(1))
    assert (report["Applied"]["InControl"], report["Conditions"]["Speed"]) == (1, 2500)
    assert report["Combustion1"]["NMEP"] == pytest.approx(report["Applied"]["FuelMass"] / 4) == 11 / 4
    assert report["Combustion1"]["CA50"] == "not available"
    assert {values["Cycle"] for values in report.values()} == {1}


def test_damaged_repeated_late_and_excessive_commands_do_nothing(controller):
    damaged = command(6, fuel=8)
    damaged.data[3] ^= 1
    cycle(controller)
    assert fuel(controller, command(5)) == 11
    assert fuel(controller, damaged, command(5, fuel=8), command(4, fuel=8), command(6, fuel=20)) == 11
    assert fuel(controller, command(8, enable=0), command(7)) == OWN


def test_the_watchdog_falls_back_on_a_frozen_heartbeat_and_stays_until_enable_was_0(controller):
    cycle(controller)
    assert [fuel(controller, command(1)) for _ in range(11)] == [11] * 10 + [OWN]
    assert fuel(controller, command(2)) == OWN
    assert fuel(controller, command(3, enable=0), command(4)) == 11


def test_a_fuel_cut_is_kept(controller):
    cycle(controller)
    assert fuel(controller, command(1, cut=1)) == 0
    assert fuel(controller, command(2, enable=0), command(3)) == 0


def test_a_plant_without_phasers_is_reported_to_be_where_it_is_driven(controller):
    cycle(controller)
    assert cycle(controller, command(1))["Phasers"]["IVO"] == pytest.approx(100)
