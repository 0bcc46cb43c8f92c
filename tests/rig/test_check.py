"""`hcci init`, and `hcci check` against a controller whose wiring may differ from the config's."""

import asyncio
from pathlib import Path

import can
import pytest

from hcci.data.can.dbc_binding import ENABLE, DbcBinding
from hcci.rig import check_wiring, load_config
from hcci.simulator import Controller, LockStepBus, Server, run_simulated
from hcci.simulator.settings import parse_fault

NO_ECHO = {f"actuators.{name}.echo": None for name in ("fuel_mass", "ivo", "evc")}


class Tapped(LockStepBus):
    """Remembers what the rig sent, and adds some frames to every cycle."""

    def __init__(self, controller, extra):
        super().__init__(controller)
        self.sent, cycle = [], controller.cycle
        controller.cycle = lambda: [*cycle(), *extra()]

    def send(self, msg, timeout=None):
        self.sent.append(msg)
        super().send(msg, timeout)


@pytest.fixture
def check(tmp_path):
    """Checks the config with the changes in `ours` against a cell with those in `theirs`."""

    def run(ours=None, theirs=None, faults=(), extra=tuple, armed=False):
        cell = load_config("simulated", {"simulator.faults": list(map(parse_fault, faults))} | (theirs or {}))
        controller = Controller.from_config(cell)
        with Tapped(controller, extra) as bus:
            found = check_wiring(load_config("simulated", ours), bus, armed=armed, out=tmp_path / "steps")
        assert bool(bus.sent) == bool(found["folder"]) == (tmp_path / "steps").exists()
        assert controller.state == "own"
        assert found["ok"] == (not found["problems"])
        return found

    return run


def test_init_writes_the_commented_template_and_never_overwrites(hcci):
    assert Path(hcci("init", "--json").json["reference_dbc"]).is_file()
    assert "# A guard trips when" in Path("cell.yaml").read_text("utf-8")
    assert load_config("cell.yaml") == load_config("cell")
    Path("cell.yaml").write_text("mine")
    assert "--overwrite" in hcci("init").mistake
    assert Path("cell.yaml").read_text() == "mine"
    assert hcci("init", "--overwrite").status == hcci("init", "--out", "new/one.yaml").status == 0
    assert Path("new/one.yaml").read_bytes() == Path("cell.yaml").read_bytes()


def test_listening_sends_nothing_and_measures_each_signal(check):
    found = check()
    assert (found["problems"], found["warnings"], found["folder"]) == ([], [], None)
    signals = {heard["name"]: heard for heard in found["signals"]}
    assert list(signals) == list(load_config("simulated").units)
    assert signals["ca50"]["per_second"] == pytest.approx(2500 / 120, abs=0.01)
    assert signals["evc"]["median"] == load_config("simulated").safe_point["evc"]


@pytest.mark.parametrize(
    ("ours", "theirs", "problem"),
    [
        ({"cylinders": 2}, {}, "ca50_2 (Combustion2.CA50): never received"),
        ({"measurements.nmep.scale": -1}, {}, "sign turned"),
        ({"measurements.coolant_temp.offset": 273}, {}, "outside guard coolant_temp"),
        ({"measurements.ivo_actual.offset": 10}, {}, "while ivo is set to"),
        ({"measurements.ca50.valid": [50, 60]}, {}, "values are invalid"),
        ({"link.messages.Phasers.checksum_kind": "sum"}, {}, "bad checksum"),
        ({"measurements.speed.scale": 0.5, "guards.speed": None}, {}, "but 1250 rpm gives 10.4 cycles"),
        ({}, {f"measurements.{name}_actual.max_age": 20 for name in ("ivo", "evc")}, "give it a max_age"),
        (
            {f"measurements.{name}_actual.max_age": 5 for name in ("ivo", "evc")},
            {f"measurements.{name}_actual.max_age": 20 for name in ("ivo", "evc")},
            "only every 10 cycles",
        ),
    ],
)
def test_a_wrong_mapping_is_named_and_keeps_an_armed_check_from_sending(check, ours, theirs, problem):
    found = check(ours, theirs, armed=True)
    assert problem in " ".join(found["problems"])
    assert found["folder"] is None


@pytest.mark.parametrize(
    ("scaling", "found"),
    [
        ({"unit": "kPa"}, "Combustion1.NMEP in bar. Correct the unit, or set scale: 100."),
        ({"unit": "kPa", "scale": 10}, "set scale: 100."),
        ({"unit": "mg"}, "If these differ"),
        ({"unit": "kPa", "scale": 100}, ""),
        ({"unit": "Bar", "scale": 1.02}, ""),
    ],
)
def test_a_unit_must_be_what_the_scale_makes_of_the_dbcs(check, scaling, found):
    problems = check({"measurements.nmep": scaling})["problems"]
    assert len(problems) == bool(found)
    assert found in "".join(problems)


def test_a_temperature_needs_its_offset_and_an_unknown_unit_only_warns(check):
    found = check({"measurements.intake_temp.unit": "K", "actuators.ivo.unit": "Nocken"})
    assert "set scale: 1 and offset: 273.15." in found["problems"][0]
    assert "actuators.ivo is in Nocken" in found["warnings"][0]


def test_an_echo_on_a_timer_is_not_advised_a_max_age(check):
    config = load_config("simulated")
    applied = DbcBinding(config).reports["Applied"]
    found = check({"link.messages.Applied.cycle": None}, extra=lambda: applied.encode(config.safe_point, 0))
    assert found["problems"][0].endswith("link.messages.Applied.cycle, or leave the echo out.")


def test_another_sender_of_our_message_is_found(check):
    command = DbcBinding(load_config("simulated")).commands["RigCommand"]
    found = check(extra=lambda: command.encode({ENABLE: 0}, 1), armed=True)
    assert (found["other_senders"], found["folder"]) == (["RigCommand"], None)
    assert "Another node already sends RigCommand" in found["problems"][0]


@pytest.mark.parametrize(("frames", "problem"), [(0, "No frame was received"), (3, "which has 0x7E5")])
def test_a_silent_or_foreign_bus_gets_one_message(tmp_path, frames, problem):
    with can.Bus(str(tmp_path), "virtual") as ours, can.Bus(str(tmp_path), "virtual") as theirs:
        for _ in range(frames):
            theirs.send(can.Message(arbitration_id=0x7E5, is_extended_id=False))
        (found,) = check_wiring("cell", ours, seconds=0.3)["problems"]
        assert theirs.recv(0) is None
    assert problem in found


@pytest.mark.parametrize("latency", [1, 3])
@pytest.mark.parametrize("echo", [{}, NO_ECHO], ids=["echo", "no echo"])
def test_armed_it_measures_direction_and_latency(check, echo, latency):
    found = check(echo, {"link.latency": latency}, armed=True)
    fuel, ivo, evc = found["steps"]
    assert fuel["changes"]["nmep"] / fuel["step"] > 0
    assert evc["changes"]["ca50"] / evc["step"] > 0
    assert ivo["changes"]["ivo_actual"] == pytest.approx(ivo["step"], rel=0.1)
    assert abs(ivo["step"]) == 2.5
    assert [step["latency"] for step in found["steps"]] == [latency] * 3
    assert fuel["latency_from"] == ("nmep" if echo else "fuel_mass")
    complaints = " ".join(found["problems" if echo else "warnings"])
    assert ("The latency is 3 cycles, but link.latency is 1" in complaints) == (latency == 3)
    assert found["ok"] == (latency == 1 or not echo)


@pytest.mark.parametrize(
    ("ours", "fault", "problem"),
    [
        ({}, "stick:ivo", "but ivo_actual moved by +0"),
        ({"measurements.ivo_actual": {"scale": -1, "offset": 206}}, "lose@9999", "ivo_actual moved by -2"),
        ({}, "set:coolant_temp=120@60", "ended early (aborted): coolant_temp"),
        ({}, "set:ca50=30@90+1", "cut short: late_combustion"),
    ],
)
def test_the_steps_run_under_the_guards_and_find_a_stuck_or_turned_phaser(check, ours, fault, problem):
    assert problem in " ".join(check(ours, faults=[fault], armed=True)["problems"])


@pytest.mark.parametrize("echo", [{}, NO_ECHO], ids=["echo", "no echo"])
def test_the_steps_suit_slow_actuators_constraints_and_a_campaign(check, echo):
    rates = {"actuators.fuel_mass.rate": 0.1, "actuators.ivo.rate": 0.25, "actuators.evc.rate": 0.5}
    rest = {
        "actuators.ivo.min_hold": 70,
        "constraints": ["ivo + evc <= 4"],
        "operating_points": [{"speed": 2500}],
    }
    found = check(rates | rest | echo, armed=True)
    assert (found["problems"], found["warnings"]) == ([], [])
    assert [step["step"] for step in found["steps"][1:]] == [-2.5, -2.5]


def test_the_command_line_prints_a_table_and_exits_with_3_for_a_problem(hcci):
    passed = hcci("check", "simulated", "--arm")
    assert passed.status == 0
    assert "Combustion1.CA50" in passed.stdout and "latency 1, by echo" in passed.stdout
    failed = hcci("check", "simulated", "--set", "guards.speed.above=2400")
    assert failed.status == 3 and "Problem: speed (Conditions.Speed)" in failed.stdout


def test_the_template_can_be_checked_without_a_safe_point_but_not_armed(hcci):
    controller = Controller.from_config(load_config("simulated"))
    with Server(controller) as server:
        bus = "--set", "bus.interface=socketcand", "--set", f"bus.port={server.port}"
        assert "nmep" in hcci("check", "cell", *bus, "--seconds", 0.5).stdout
        assert "safe_point.fuel_mass is not set" in hcci("check", "cell", *bus, "--arm").mistake


def test_a_check_and_a_simulated_run_work_inside_a_running_event_loop(check, tmp_path):
    async def notebook_cell():
        found = check(armed=True)
        sequence = Path(found["folder"], "sequence.csv")
        return found, run_simulated("simulated", tmp_path / "run", sequence=sequence, fit=False)

    found, summary = asyncio.run(notebook_cell())
    assert found["ok"] and [step["latency"] for step in found["steps"]] == [1, 1, 1]
    assert (summary["outcome"], summary["steps"]) == ("completed", 7)
