"""`hcci run` against `hcci simulate`, each in a Windows console of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from hcci.identify.runs.folder import RunFolder
from hcci.rig import replay

TIMEOUT_S = 180
"""Seconds to wait for anything, on a loaded machine."""
SAFE_POINT = {"fuel_mass": 9.5, "ivo": 103.0, "evc": -98.0}
# The watchdog and the timeouts are long, so that a loaded machine does not set them off.
SETS = {
    "safe_point": SAFE_POINT,
    "link.timeout": 20,
    "link.max_lost": 100,
    "start.prove": 3,
    "simulator.watchdog": 200,
}


def options(sets):
    return [f"--set={key}={json.dumps(value)}" for key, value in sets.items()]


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


class Console:
    def __init__(self, process):
        self.process = process

    def do(self, *action):
        script = Path(__file__).with_name("operator_actions.py")
        command = [sys.executable, "-S", script, str(self.process.pid), *action]
        return subprocess.check_output(command, input="", encoding="utf-8")

    def shows(self, pattern):
        return self.do("wait", pattern)


@contextmanager
def console(*arguments):
    command = [sys.executable, "-m", "hcci.cli", *map(str, arguments)]
    with subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW) as process:
        try:
            yield Console(process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def simulator():
    """The keys that lead to a simulator's process. It must end in good order on Ctrl-Break."""
    plant = f"{Path(__file__).parents[1] / 'telltale.py'}:TellTale"
    with console("simulate", "simulated", "--port", 0, "--plant", plant, *options(SETS)) as window:
        port = int(window.shows(r"(?<=Listening on 127.0.0.1:)\d+(?= The)"))
        yield {"bus.interface": "socketcand", "bus.host": "127.0.0.1", "bus.port": port}
        window.do("Ctrl-Break")
        assert window.process.wait(TIMEOUT_S) == 0


@pytest.fixture
def run(simulator, tmp_path):
    """The arguments of `hcci run`, for long steps a few cycles of ramp from the safe point."""
    (steps := tmp_path / "steps.csv").write_text("fuel_mass,ivo,evc,hold\n" + "9,103,-98,100000\n" * 9)
    job = "run", "simulated", "--no-fit", "--sequence", steps, "--out", tmp_path / "run"
    return *job, *options(SETS | simulator)


def assert_handed_back(folder, reason):
    """By the controller's own echo: the engine was ramped to the safe point, and then let go."""
    run = RunFolder(folder)
    assert run.ending == ("stopped", reason)
    for record in run.records():
        assert record.nmep.tolist() == pytest.approx((record.fuel_mass / 4).tolist(), abs=0.006)
    start = [event["cycle"] for event in run.events if event["event"] == "start"][-1]
    stopping = run.cycles.query(f"cycle > {start} and phase == 'stop'")
    assert stopping.fuel_mass.between(9.05, 9.45).any()
    assert (stopping[list(SAFE_POINT)] == list(SAFE_POINT.values())).all(axis="columns").any()
    assert replay(folder).identical


def test_the_operator_arms_pauses_skips_and_stops(run, tmp_path):
    with console(*run) as window:
        window.shows("Type 'arm'")
        window.do("press", *"arm\r")
        window.shows("step 1 .*nmep 2.25 bar.*q stop")
        window.do("press", "PageDown", "Down", "Delete")
        window.do("press", "s")
        window.shows("step 2 .*skips 1")
        window.do("press", "P")
        window.shows("PAUSED.*fuel_mass 9.5 mg")
        window.do("press", "p")
        window.shows("step 3 .*nmep 2.25 bar")
        window.do("press", "q")
        assert window.process.wait(TIMEOUT_S) == 0
    keys = [event["key"] for event in RunFolder(tmp_path / "run").events if event["event"] == "key"]
    assert keys == ["skip", "pause", "pause", "stop"]
    assert_handed_back(tmp_path / "run", "the operator pressed stop")


def test_each_stop_hands_back_in_order_and_the_run_resumes(run, tmp_path):
    folder, logged = tmp_path / "run", b""
    resume = "resume", folder, "--no-fit"
    for command, stop, reason in [
        (run, "Ctrl-C", "the rig received SIGINT"),
        (resume, "Ctrl-Break", "the rig received SIGBREAK"),
        (resume, "close", "the window was closed"),
    ]:
        with console(*command, "--arm") as window:
            window.shows("exciting.*nmep 2.25 bar")
            window.do(stop)
            assert window.process.wait(TIMEOUT_S) == 0 or stop == "close"
        assert_handed_back(folder, reason)
        assert (folder / "cycles.csv").read_bytes().startswith(logged)
        logged = (folder / "cycles.csv").read_bytes()
        with (folder / "cycles.csv").open("ab") as log:
            log.write(b"99999,17")  # as a power cut leaves it
    assert b"\r" not in logged and b"99999,17" not in logged


def test_closing_the_window_cuts_a_long_ramp_short_and_mqtt_tells_of_it(run, tmp_path, hcci):
    port = int(os.environ.get("HCCI_TEST_MQTT_PORT") or pytest.skip("HCCI_TEST_MQTT_PORT names no broker"))
    sets = {"actuators.fuel_mass.ramp": 0.001, "telemetry": {"host": "127.0.0.1", "port": port}}

    def status():
        return json.loads(hcci("watch", "--host", "127.0.0.1", "--port", port, "--once", "--json").stdout)

    with console(*run, *options(sets), "--arm") as window:
        window.shows("exciting.*nmep 2.25 bar")
        wait_for(lambda: status()["phase"] == "excite")
        window.do("close")
    reason = "the window was closed, which left too little time to stop"
    assert RunFolder(tmp_path / "run").ending == ("aborted", reason)
    assert status()["reason"] == reason
