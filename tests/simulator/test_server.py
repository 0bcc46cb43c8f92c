"""The simulator in real time, as python-can's own socketcand client meets it."""

import socket
import time

import can
import pytest

from hcci.data.can.assembly import Assembler
from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, DbcBinding
from hcci.rig import load_config
from hcci.simulator import Controller, Server

CONFIG = load_config("simulated", {"simulator.faults": [{"kind": "error_frames", "at": 5, "cycles": 1}]})


@pytest.fixture
def server():
    with Server(Controller.from_config(CONFIG)) as server:
        yield server


def connect(server):
    return can.Bus("can0", "socketcand", host="127.0.0.1", port=server.port, tcp_tune=True)


def frames(bus):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        if frame := bus.recv(1):
            yield frame
    pytest.fail("the awaited frame never came")


def test_a_client_takes_control_and_the_watchdog_takes_it_back(server):
    layout = DbcBinding(CONFIG)
    assembler, command = Assembler(layout), layout.commands["RigCommand"]
    levels = {"fuel_mass": 9.0, "ivo": 100.0, "evc": -100.0}
    with connect(server) as bus:
        reports = (report for frame in frames(bus) for report in assembler.receive(frame))
        for report in reports:
            if report.in_control:
                break
            bus.send(*command.encode(levels | {ENABLE: 1, FUEL_CUT: 0}, report.cycle))
        assert {name: report.values[name] for name in levels} == levels
        next(report for report in reports if not report.in_control)
    assert server.controller.state == "fallback"
    assert assembler.problems["error frame"] == 1


def test_clients_hear_each_other(server):
    sent = can.Message(arbitration_id=0x1ABCDE, data=[0, 1, 0xFE])
    with connect(server) as one, connect(server) as other:
        next(frames(other))
        one.send(sent)
        heard = next(frame for frame in frames(other) if frame.arbitration_id == sent.arbitration_id)
    assert (heard.data, heard.is_extended_id) == (sent.data, True)


@pytest.mark.parametrize(
    "nonsense",
    [
        b"GET / HTTP/1.1\r\n\r\n< open a >",
        b"\xff>",
        b"< open a >< send 1 1 fff >",
        b"< send 1 0 >",
        b"<" * 5000,
    ],
)
def test_a_client_that_speaks_nonsense_is_dropped_and_the_engine_runs_on(server, nonsense):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.sendall(nonsense)
        assert client.makefile("rb").read().startswith(b"< hi >")
    with connect(server) as bus:
        assert next(frames(bus)).dlc


def test_it_listens_on_loopback_only(server):
    assert server._listener.getsockname() == ("127.0.0.1", server.port)


def test_the_command_runs_for_some_cycles_and_names_mistakes(hcci, server):
    done = hcci("simulate", "simulated", "--port", 0, "--cycles", 3, "--fault", "lose@1", "--json")
    assert (done.json["cycles"], done.json["state"]) == (3, "own")
    assert f"Listening on 127.0.0.1:{done.json['port']}" in done.stderr
    assert "Choose another" in hcci("simulate", "simulated", "--port", server.port).mistake
    assert "loose" in hcci("simulate", "simulated", "--port", 0, "--fault", "loose").mistake
