"""The prompt, the view and the keys, with `hcci run` as a process on a pseudo-terminal."""

import io
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from rich.console import Console

from hcci.identify.runs.folder import RunFolder
from hcci.rig.monitor.panel import status_line, status_panel
from hcci.rig.monitor.status import SignalTrace, Status
from hcci.rig.monitor.status_builder import StatusBuilder
from hcci.rig.monitor.terminal import open_terminal

termios = pytest.importorskip("termios")


class Terminal:
    def __init__(self, cell):
        self.cell, self.shown = cell, b""
        self.ours, self.theirs = os.openpty()
        termios.tcsetwinsize(self.theirs, (30, 100))
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while text := os.read(self.ours, 65536):
                self.shown += text

    def type(self, keys):
        self.shown = b""
        os.write(self.ours, keys.encode())

    def shows(self, *texts):
        self.cell.wait_for(lambda: all(text.encode() in self.shown for text in texts))

    @contextmanager
    def running(self, *arguments):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1", "COLUMNS": "100", "LINES": "30"}
        command = [sys.executable, "-m", "hcci.cli", *arguments]
        with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def terminal(cell):
    terminal = Terminal(cell)
    yield terminal
    os.close(terminal.theirs)
    os.close(terminal.ours)


def test_nothing_is_sent_unless_the_word_is_typed_after_the_prompt(cell, terminal):
    received = []
    cell.controller.receive = received.append
    terminal.type("arm\n")
    with terminal.running(*cell.arguments) as process:
        terminal.shows("Type 'arm'", "12.9161", "9.5", "ca50 above 21", "emergency stop")
        terminal.type("y\n")
        assert process.wait(120) == 2
    assert not received and not cell.out.exists()


def test_the_operator_arms_pauses_skips_and_stops(cell, terminal):
    cell.sequence.write_text("fuel_mass,ivo,evc,hold\n" + "9,103,-98,100000\n" * 9)
    before = termios.tcgetattr(terminal.theirs)
    with terminal.running(*cell.arguments) as process:
        terminal.shows("Type 'arm'")
        terminal.type("arm\n")
        terminal.shows("exciting", "step 1 ", "below 21", "nmep 2.25 bar", "no faults", "q stop")
        terminal.type("\x1bOQ\x1b[1;2Ps")  # F2 and Shift-F1, which end in Q and P
        terminal.shows("step 2 ", "skips 1")
        terminal.type("P")
        terminal.shows("PAUSED", "fuel_mass 9.5 mg")
        terminal.type("p")
        terminal.shows("step 3 ")
        terminal.type("q")
        assert process.wait(120) == 0
    terminal.shows("The run was stopped: the operator pressed stop")
    assert [event["key"] for event in cell.logged("key")] == ["skip", "pause", "pause", "stop"]
    assert cell.controller.state == "own"
    assert termios.tcgetattr(terminal.theirs) == before


def test_a_blocked_terminal_holds_up_neither_commands_nor_the_stop_key(cell, terminal):
    with terminal.running(*cell.arguments, "--arm") as process:
        terminal.shows("exciting")
        termios.tcflow(terminal.theirs, termios.TCOOFF)  # as Ctrl-S does
        cell.goes_on(6)
        terminal.type("q")
        cell.wait_for(lambda: cell.logged("end"))
        cell.wait_for(lambda: cell.controller.state == "own")
        assert terminal.shown == b""
        termios.tcflow(terminal.theirs, termios.TCOON)
        assert process.wait(120) == 0
    assert RunFolder(cell.out).ending == ("stopped", "the operator pressed stop")


def test_what_other_threads_print_waits_for_a_blocked_terminal_without_holding_them(monkeypatch):
    released, written = threading.Event(), threading.Event()

    class Blocked(io.StringIO):
        def write(self, text):
            released.wait()
            super().write(text)
            written.set()

    monkeypatch.setattr(sys, "stderr", stderr := Blocked())
    with open_terminal(""):
        print("a driver's warning", file=sys.stderr)
    released.set()
    assert written.wait(60) and stderr.getvalue() == "a driver's warning\n"


def test_without_a_terminal_there_are_plain_lines(cell, hcci):
    cell.sets["bus.interface"] = "virtual"
    done = hcci(*cell.arguments, "--cycles", 100, "--json")
    assert done.json["outcome"] == "completed"
    assert "proven: 3 healthy cycles" in done.stderr
    assert "completed (100 cycles were run), 100%, cycle " in done.stderr
    assert "\x1b" not in done.stderr and "\r" not in done.stderr


def test_a_fault_in_the_view_does_not_cost_the_run(cell, hcci, monkeypatch):
    monkeypatch.setattr(StatusBuilder, "update", lambda *_: 1 / 0)
    cell.sets["bus.interface"] = "virtual"
    done = hcci(*cell.arguments, "--cycles", 100, "--json")
    assert done.json["outcome"] == "completed" and "view could not be updated" in done.stderr


@pytest.mark.parametrize("size", [(80, 24), (200, 60), (30, 22)])
def test_the_panel_fits_marks_bad_cycles_and_keeps_text_as_text(size):
    signals = [
        SignalTrace(name=name, high=21, values=[5.0] * 100 + [25, None]) for name in ("ca50", "b", "c")
    ]
    status = Status(run="[red]\x1b[2J", mode="hold", combustion=signals, conditions=signals * 3, progress=0.5)
    console = Console(width=size[0], record=True, file=io.StringIO(), color_system="standard")
    console.print(status_panel(status, *size, ""))
    plain = console.export_text(clear=False)
    assert len(plain.splitlines()) <= size[1]
    assert "[red] [2J" in plain
    assert "\x1b[31m█" in console.export_text(styles=True)
    assert (
        status_line(status.model_copy(update={"outcome": "aborted", "mode": "cut"})) == "ABORTING, FUEL CUT"
    )


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
def test_the_panel_shows_all_of_ten_actuators_and_six_cylinders(size):
    actuators = [SignalTrace(name=f"rail_pressure_{k}", unit="bar", values=[1200 + k]) for k in range(10)]
    cylinders = [11.1, 12.2, 13.3, None, 15.5, 16.6]
    combustion = [
        SignalTrace(name=f"phasing_{k}", unit="deg", low=-10, high=21, values=[16.6], cylinders=cylinders)
        for k in range(5)
    ]
    conditions = [SignalTrace(name=name, values=[50]) for name in ("rpm", "oil", "air", "water")]
    status = Status(run="r", mode="hold", actuators=actuators, combustion=combustion, conditions=conditions)
    console = Console(width=size[0], record=True)
    console.print(status_panel(status, *size, ""))
    text = console.export_text()
    assert len(text.splitlines()) <= size[1] - 2  # two are kept for incidents
    assert all(f"rail_pressure_{k} {1200 + k} bar" in text for k in range(10))
    assert text.count("cylinders 11.1 12.2 13.3 – 15.5 16.6") == 5
    assert "water 50" in text
