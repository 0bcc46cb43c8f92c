"""The link's contract, which holds over python-can's real classes for each kind of adapter."""

import re
import socket

import can
import numpy as np
import pytest
import yaml

from hcci.configs import bundled
from hcci.data.can.dbc_binding import ENABLE, DbcBinding
from hcci.identify import InputError
from hcci.rig import Experiment, check_wiring, load_config
from hcci.rig.config.config import BusSettings
from hcci.rig.link.adapters import bus_arguments, open_buses
from hcci.simulator import Controller, Server

NO_ECHO = {f"actuators.{name}.echo": None for name in ("fuel_mass", "ivo", "evc")}
NO_COUNTER = {
    f"link.messages.{name}.cycle": None
    for name in ("Applied", "Conditions", "Phasers", "Combustion{cylinder}")
}
FD = {"bus.fd": True, "bus.data_bitrate": 2_000_000}
with_a_bit_rate = pytest.mark.parametrize("adapter", ["kvaser", "pcan", "vector"])


def doubts(run):
    rows = run.folder.cycles
    return rows.doubt[(rows.phase == "excite") & (rows.doubt != "")].tolist()


def noted(run):
    return {event["reason"] for event in run.events("link")}


def assert_completed(run, at_least):
    assert run.folder.ending[0] == "completed", run.folder.ending
    run.assert_paired(at_least)
    run.assert_reproducible()


@pytest.fixture
def fd_dbc(tmp_path):
    """The reference DBC with a long command, which asks for the switch of bit rate."""
    text = bundled("reference.dbc").read_text().replace("RigCommand: 8", "RigCommand: 12")
    attributes = 'BA_DEF_ BO_ "CANFD_BRS" ENUM "0","1";\nBA_DEF_DEF_ "CANFD_BRS" "1";\n'
    (tmp_path / "fd.dbc").write_text(text + attributes)
    return {"link.dbc": str(tmp_path / "fd.dbc")}


def test_a_healthy_bus_leaves_no_row_in_doubt(make_cell):
    run = make_cell(NO_ECHO).run()
    assert_completed(run, 120)
    assert (doubts(run), noted(run)) == ([], set())


@pytest.mark.parametrize("trouble", ["blocked", "full"])
def test_commands_that_are_held_up_or_refused_never_mispair_a_row(make_cell, trouble):
    cell = make_cell(NO_ECHO)
    for number, seconds in enumerate([0.03, 0.06, 0.1, 0.15, 0.06, 0.1]):
        cell.during(1.2 + 0.77 * number, seconds, trouble)
    run = cell.run()
    assert_completed(run, 60)
    assert set(doubts(run)) == {"late command"}


@pytest.mark.parametrize("adapter", ["kvaser"])
def test_a_send_that_times_out_is_doubted_though_nothing_is_handed_back(make_cell):
    cell = make_cell(NO_ECHO | {"bus.options.receive_own_messages": False})
    for number in range(5):
        cell.during(1.2 + 0.77 * number, 0.1, "blocked")
    run = cell.run()
    assert_completed(run, 60)
    assert "failed send" in noted(run)


def test_an_adapter_that_sends_nothing_more_ends_the_run(make_cell):
    cell = make_cell(NO_ECHO | {"link.in_control": None})
    cell.during(2, 60, "blocked")
    run = cell.run()
    assert run.folder.ending[0] == "aborted"
    assert "commands cannot be sent" in run.folder.ending[1]
    run.assert_paired(10)


@pytest.mark.parametrize(("step", "sets"), [(-2, NO_COUNTER), (-0.1, {}), (5, NO_COUNTER)])
def test_a_step_of_the_clock_costs_no_row(make_cell, step, sets):
    cell = make_cell(NO_ECHO | sets)
    cell.at(2.01, lambda: setattr(cell, "clock_step", step))
    run = cell.run()
    assert_completed(run, 120)
    assert doubts(run) == []


@pytest.mark.parametrize("adapter", ["socketcan"])
@pytest.mark.parametrize("sets", [{}, NO_COUNTER], ids=["counter", "no counter"])
@pytest.mark.parametrize("step", [-0.03, -0.045])
def test_a_step_of_less_than_a_cycle_is_doubted_for_a_while(make_cell, step, sets):
    cell = make_cell(NO_ECHO | sets)
    cell.at(2.01, lambda: setattr(cell, "clock_step", step))
    run = cell.run()
    assert_completed(run, 85)
    assert len(doubts(run)) <= 30


def test_a_rig_that_stalls_is_not_taken_for_a_step_of_the_clock(make_cell, rig_kit):
    cell = make_cell(NO_ECHO)

    class Slow(rig_kit.Script):
        def next_step(self, seen):
            cell.wait(0.13 if 10 < len(self.seen) < 20 else 0)
            return super().next_step(seen)

    run = cell.run(Slow(rig_kit.zigzag(40, hold=3)))
    assert_completed(run, 80)
    assert "late command" in doubts(run)


def test_another_program_on_the_same_pc_is_heard(make_cell):
    cell = make_cell()
    (frame,) = DbcBinding(cell.config).commands["RigCommand"].encode({ENABLE: 0}, 1)
    cell.every(0.05, lambda: cell.hears_local and cell.deliver(frame, own=True))
    assert check_wiring(cell.config, seconds=1)["other_senders"] == ["RigCommand"]
    assert "another node sends RigCommand" in cell.run().folder.ending[1]


@pytest.mark.parametrize(("timer", "sets"), [(0.01, NO_ECHO), (0.02, {})])
def test_a_controller_on_a_timer_passes_the_check_and_runs_without_a_fault(make_cell, timer, sets):
    cell = make_cell(sets | {"link.messages.RigCommand.period": timer}, timer=timer)
    found = check_wiring(cell.config, seconds=1)
    assert found["problems"] == []
    assert found["signals"][-1]["per_second"] == pytest.approx(2500 / 120, rel=0.03)
    run = cell.run()
    assert_completed(run, 120)
    assert (doubts(run), noted(run)) == ([], set())
    assert np.diff([frame.timestamp for frame in cell.commands]).max() < timer + 0.003
    assert set(np.diff([frame.data[1] & 15 for frame in cell.commands]) % 16) == {1}


def test_a_hung_loop_repeats_no_command(make_cell, rig_kit):
    cell = make_cell({"link.messages.RigCommand.period": 0.01})
    sent = []

    class Hanging(rig_kit.Script):
        def next_step(self, seen):
            if len(self.seen) == 5:
                cell.wait(0.002)
                sent.append(len(cell.commands))
                cell.wait(0.9)
                sent.append(len(cell.commands))
            return super().next_step(seen)

    run = cell.run(Hanging(rig_kit.zigzag()))
    assert sent[0] == sent[1] > 50
    assert "watchdog" in run.folder.ending[1]


def test_fd_frames_switch_their_bit_rate_and_fd_error_frames_are_seen(make_cell, fd_dbc):
    cell = make_cell(NO_ECHO | FD | fd_dbc)
    cell.at(2, lambda: cell.deliver(can.Message(is_error_frame=True)))
    run = cell.run()
    assert_completed(run, 110)
    assert {(frame.dlc, frame.is_fd, frame.bitrate_switch) for frame in cell.commands} == {(12, True, True)}
    assert noted(run) == {"error frame", "late command"}


def test_an_fd_message_on_a_classic_bus_is_refused_before_it_opens(make_cell, fd_dbc):
    cell = make_cell(fd_dbc)
    with pytest.raises(InputError, match=r"bus\.fd: the DBC has RigCommand as a CAN FD message of 12 bytes"):
        check_wiring(cell.config)
    assert not cell.joins


@pytest.mark.parametrize("adapter", ["pcan", "vector"])
def test_a_long_frame_on_a_classic_bus_of_ones_own_is_a_failed_send(make_cell, fd_dbc, tmp_path, rig_kit):
    cell = make_cell(fd_dbc)
    experiment = Experiment.new(cell.config, tmp_path / "own", planner=rig_kit.Script([]), lock_step=True)
    with can.Bus(ignore_config=True, **bus_arguments(cell.config.bus, "bus")) as bus:
        experiment.record_blocking([bus], armed=True)
    assert "commands cannot be sent" in (tmp_path / "own/events.jsonl").read_text("utf-8")


@with_a_bit_rate
@pytest.mark.parametrize(
    ("sets", "message"),
    [({"bus.bitrate": None}, "bus.bitrate is not"), ({"bus.fd": True}, "data_bitrate is not")],
)
def test_no_bit_rate_is_guessed(make_cell, monkeypatch, sets, message):
    monkeypatch.setenv("CAN_BITRATE", "500000")
    cell = make_cell(sets)
    with pytest.raises(InputError, match=message):
        check_wiring(cell.config)
    assert not cell.joins


@pytest.mark.parametrize("adapter", ["pcan"])
def test_pcan_takes_only_its_listed_rates_or_a_bit_timing(make_cell):
    with pytest.raises(InputError, match="not 200000"):
        check_wiring(make_cell({"bus.bitrate": 200_000}).config)
    timing = dict(can.BitTiming.from_sample_point(8_000_000, 200_000, 80))
    with pytest.raises(InputError, match="no valid bit timing"):
        check_wiring(make_cell({"bus.options": timing | {"tseg1": 99}}).config)
    cell = make_cell({"bus.bitrate": None, "bus.options": timing | {"state": "PASSIVE"}})
    with open_buses(cell.config):
        assert (cell.adapter_bitrate, cell.joins) == (200_000, ["passive"])


@pytest.mark.parametrize("fd", [{}, FD], ids=["classic", "fd"])
def test_a_wrong_bit_rate_is_named_and_disturbs_nobody(make_cell, adapter, fd):
    cell = make_cell(fd)
    cell.bitrate = 500_000
    (problem,) = check_wiring(cell.config, seconds=0.5)["problems"]
    assert "error frames. The bit rate is probably wrong" in problem
    assert adapter == "socketcan" or set(cell.joins) == {"passive"}


@with_a_bit_rate
def test_check_acknowledges_frames_only_if_nobody_else_does(make_cell):
    cell = make_cell()
    assert check_wiring(cell.config, seconds=0.5)["ok"]
    assert set(cell.joins) == {"passive"}
    cell.alone = True
    found = check_wiring(cell.config, seconds=0.5)
    assert found["ok"] and "leave listen-only mode" in found["warnings"][0]
    assert cell.joins[-1] == "active" and not cell.commands


def test_the_templates_stanza_opens_its_adapter(make_cell, adapter):
    template = bundled("cell.yaml").read_text("utf-8")
    stanzas = [yaml.safe_load(text) for text in re.findall(r"^# bus: (\{.*\})", template, re.MULTILINE)]
    own = [stanza for stanza in stanzas if stanza["interface"] == adapter]
    assert own
    for stanza in own:
        cell = make_cell()
        cell.bitrate = cell.adapter_bitrate = 500_000
        config = cell.config.model_copy(update={"bus": BusSettings(**stanza)})
        assert check_wiring(config, seconds=0.5)["ok"]


def test_socketcand_connects_without_tcp_quickack(monkeypatch):
    monkeypatch.delattr(socket, "TCP_QUICKACK", raising=False)
    with Server(Controller.from_config(load_config("simulated"))) as server:
        config = load_config("simulated", {"bus.interface": "socketcand", "bus.port": server.port})
        with open_buses(config) as (bus,):
            assert bus.recv(20)
            (connection,) = (member for member in vars(bus).values() if isinstance(member, socket.socket))
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
