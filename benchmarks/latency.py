"""The time from a report to its command in a live run, beside a bare python-can loop on a second engine."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import can
import numpy as np

from benchmarks.harness import Bench, spread
from hcci.rig import load_config
from hcci.simulator import Controller, Server

PARTS = 5
"""Of the run, over which the spread is taken."""
ECHO = """
import can, sys
port, last = map(int, sys.argv[1:])
answer = can.Message(arbitration_id=1, is_extended_id=False, data=bytes(8))
with can.Bus("can0", "socketcand", host="127.0.0.1", port=port, tcp_tune=True) as bus:
    for frame in bus:
        if frame.arbitration_id == last:
            bus.send(answer)
"""


class Timed(Controller):
    """Notes, for each cycle, how long after its report the first answer came. NaN is a missed cycle."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.waits: list[float] = []
        self._reported = 0.0

    def cycle(self) -> list[can.Message]:
        frames = super().cycle()
        self.waits.append(np.nan)
        self._reported = time.perf_counter()
        return frames

    def receive(self, frame: can.Message) -> None:
        if np.isnan(self.waits[-1]):
            self.waits[-1] = time.perf_counter() - self._reported
        super().receive(frame)


def run(bench: Bench) -> None:
    mosquitto = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if not mosquitto or sys.platform == "win32":
        print("\nThis needs mosquitto and a pseudo-terminal.")
        return
    cycles, config = 60 if bench.quick else 10_000, load_config("simulated")
    bench.hcci("survey", "simulated", *bench.survey_options, "--out", "survey")
    ours, bare = Timed.from_config(config), Timed.from_config(config)
    assert isinstance(ours, Timed) and isinstance(bare, Timed)
    last = Controller.from_config(config).cycle()[-1].arbitration_id

    with ExitStack() as stack:
        broker = stack.enter_context(_broker(mosquitto, bench))
        server = stack.enter_context(Server(ours))
        time.sleep(ours.period / 2)  # so that the two never want a core at the same moment
        other = stack.enter_context(Server(bare))
        stack.enter_context(_process(sys.executable, "-c", ECHO, other.port, last))
        sets = {"bus.interface": "socketcand", "bus.port": server.port}
        sets |= {"telemetry.host": "127.0.0.1", "telemetry.port": broker}
        arguments = "run", "simulated", "--envelope=survey", f"--cycles={cycles}", "--arm", "--no-fit"
        drawn = _on_a_terminal(bench, *arguments, *(f"--set={key}={value}" for key, value in sets.items()))
        _, status = bench.hcci("watch", "--host", "127.0.0.1", "--port", broker, "--once")
    if status["outcome"] != "completed" or b"exciting" not in drawn:
        raise RuntimeError(f"The run did not complete with its view and MQTT on: {status['reason']}")

    answered = np.flatnonzero(np.isfinite(ours.waits))
    rows: list[list[Any]] = []
    by_part = []
    for name, controller in (
        ("Bare python-can echo loop", bare),
        ("hcci run, with log, view and MQTT", ours),
    ):
        waits = 1e3 * np.array(controller.waits[answered[0] : answered[-1] + 1])
        rows.append([name, len(waits), np.isnan(waits).sum(), *np.nanpercentile(waits, [50, 99, 99.9, 100])])
        parts = np.array([np.nanpercentile(part, [50, 99]) for part in np.array_split(waits, PARTS)])
        by_part.append([name, *map(spread, parts.T)])
    rows.append(["Ratio", None, None, *np.divide(rows[1][3:], rows[0][3:])])
    bench.table(
        "Milliseconds from a cycle's report to the answer, timed at the simulated controller: 48 ms a cycle "
        "over socketcand on loopback, screened excitation, both at the same time in their own processes",
        ["Loop", "Cycles", "Missed", "Median", "99th percentile", "99.9th", "Longest"],
        rows,
    )
    bench.table(
        f"The median and range of those figures over {PARTS} parts of the run",
        ["Loop", "Median", "99th percentile"],
        by_part,
    )


@contextmanager
def _process(*command: object) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def _broker(mosquitto: str, bench: Bench) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = bench.scratch / "mosquitto.conf"
    config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\nallow_anonymous true\n")
    with _process(mosquitto, "-c", config):
        yield port


def _on_a_terminal(bench: Bench, *arguments: str) -> bytearray:
    """Run a command on a pseudo-terminal, and return what it drew."""
    (ours, theirs), drawn = os.openpty(), bytearray()

    def read() -> None:
        with suppress(OSError):
            while text := os.read(ours, 65536):
                drawn.extend(text)

    reader = threading.Thread(target=read)
    reader.start()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    command = [sys.executable, "-m", "hcci.cli", *arguments]
    subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=bench.scratch, env=environment)
    os.close(theirs)
    reader.join()
    os.close(ours)
    return drawn
