"""The rows of the fault table that concern processes and signals: `hcci run` against `hcci simulate`."""

import asyncio
import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, load_config, replay, run_experiment
from hcci.rig.link.adapters import open_buses
from hcci.rig.loop import cycle_loop, recorder

resource = pytest.importorskip("resource", reason="needs POSIX signals; see tests/rig/windows")

HCCI = [sys.executable, "-m", "hcci.cli"]
PLANT = f"{Path(__file__).with_name('telltale.py')}:TellTale"
TIMEOUT_S = 120
"""Seconds to wait for anything, on a loaded machine."""
# The watchdog and the timeouts are long, so that only the injected fault sets them off.
SETS = {"link.timeout": 20, "link.max_lost": 100, "start.prove": 3, "simulator.watchdog": 50}


def options(sets):
    return [part for key, value in sets.items() for part in ("--set", f"{key}={json.dumps(value)}")]


class Cell:
    """`hcci simulate` as a process, and the states that its controller announces."""

    def __init__(self, process):
        self.process, self.states = process, queue.Queue()
        port = int(re.search(r"Listening on .*:(\d+)", process.stderr.readline())[1])
        self.sets = SETS | {"bus.interface": "socketcand", "bus.host": "127.0.0.1", "bus.port": port}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stderr:
            if found := re.match(r"Controller: (\w+)", line):
                self.states.put(found[1])

    def passes(self, *states):
        assert [self.states.get(timeout=TIMEOUT_S) for _ in states] == list(states)


@contextmanager
def started(*arguments, **how):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*HCCI, *map(str, arguments)], text=True, **pipes, **how) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def cell(rig_kit):
    sets = options(SETS | {"safe_point": rig_kit.SAFE_POINT})
    with started("simulate", "simulated", "--port", 0, "--plant", PLANT, *sets) as process:
        yield Cell(process)


@pytest.fixture
def sequence(tmp_path, rig_kit):
    path = tmp_path / "steps.csv"
    rows = [",".join(map(str, (*step.levels, 5))) for step in rig_kit.zigzag(300)]
    path.write_text("\n".join(["fuel_mass,ivo,evc,hold", *rows]))
    return path


@pytest.fixture
def live(cell, sequence, tmp_path, rig_kit):
    """Starts `hcci run` as a process, and waits until it has played some steps."""

    @contextmanager
    def run(sets=None, **how):
        sets = options(cell.sets | {"safe_point": rig_kit.SAFE_POINT} | (sets or {}))
        out = tmp_path / "run"
        arguments = "run", "simulated", "--sequence", sequence, "--out", out, "--arm", "--no-fit", "--json"
        with started(*arguments, *sets, **how) as process:
            cell.passes("rig")
            wait_for(lambda: ",excite,4," in (out / "cycles.csv").read_text())
            yield process

    return run


@pytest.fixture
def recorded(tmp_path, rig_kit):
    """The run, once checked: no row is mispaired, and its decisions can be replayed."""

    def read():
        run = rig_kit.Rehearsal(RunFolder(tmp_path / "run"))
        run.assert_paired(at_least=10)
        assert replay(run.folder.path).identical
        return run

    return read


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ending(process):
    stdout, stderr = process.communicate(timeout=TIMEOUT_S)
    assert "Traceback" not in stderr
    summary = json.loads(stdout)
    return process.returncode, summary["outcome"], summary["reason"]


def last_set_by_the_rig(run, rig_kit):
    return run.folder.records()[-1][list(rig_kit.SAFE_POINT)].iloc[-8].to_dict()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ramps_to_the_safe_point_and_hands_back(cell, live, recorded, rig_kit, name):
    # A test runner under nohup or in the background would pass on that these are ignored.
    with live(preexec_fn=lambda: signal.signal(signal.Signals[name], signal.SIG_DFL)) as process:
        process.send_signal(signal.Signals[name])
        process.send_signal(signal.Signals[name])
        assert ending(process) == (0, "stopped", f"the rig received {name}")
    cell.passes("own")
    run = recorded()
    assert last_set_by_the_rig(run, rig_kit) == rig_kit.SAFE_POINT
    assert run.folder.cycles.query("phase == 'stop'").evc.nunique() > 1


def test_a_killed_run_is_left_to_the_watchdog_and_resumes_with_its_next_step(cell, live, recorded, hcci):
    with live({"cycles": 120}) as process:
        process.kill()
    cell.passes("fallback")
    before = recorded()
    assert before.folder.ending[0] == "failed"
    logged = (before.folder.path / "cycles.csv").read_bytes()

    assert "Nothing was sent" in hcci("resume", "run").mistake
    assert hcci("resume", "run", "--arm", "--no-fit", "--json").json["outcome"] == "completed"
    cell.passes("own", "rig", "own")
    after = recorded()
    assert (after.folder.path / "cycles.csv").read_bytes().startswith(logged)
    rows = [event["reason"] for event in after.events("step")]
    assert rows == [f"step {row} of 300" for row in range(1, len(rows) + 1)]
    assert len(rows) > len(before.events("step"))
    numbers = sorted(event["number"] for event in (*after.events("step"), *after.events("dropped")))
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_hung_rig_is_left_to_the_watchdog_and_does_not_take_over_again(cell, live, recorded):
    with live() as process:
        process.send_signal(signal.SIGSTOP)
        cell.passes("fallback")
        process.send_signal(signal.SIGCONT)
        status, outcome, reason = ending(process)
    assert (status, outcome) == (3, "aborted")
    assert "watchdog" in reason
    cell.passes("own")
    assert cell.states.empty()
    recorded().assert_reproducible()


def test_a_dead_controller_aborts_the_run(cell, live, recorded):
    with live({"link.timeout": 2}) as process:
        cell.process.kill()
        status, outcome, reason = ending(process)
    assert (status, outcome) == (3, "aborted")
    assert re.search("silent|cannot be sent", reason)
    recorded()


def test_a_full_disk_ends_the_run_at_the_safe_point_and_its_folder_opens(cell, live, recorded):
    def fill_early():
        resource.setrlimit(resource.RLIMIT_FSIZE, (14_000, 14_000))

    # Python would cache its bytecode cut short.
    with live(preexec_fn=fill_early, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}) as process:
        status, outcome, reason = ending(process)
    assert (status, outcome) == (3, "aborted")
    assert "the disk refuses" in reason
    cell.passes("own")
    assert recorded().events("abort")[0]["abort"] == "safe_point"


@pytest.fixture
def own_program(cell, tmp_path, rig_kit):
    """An experiment and its bus in this process, as in a user's own program."""
    config = load_config("simulated", cell.sets | {"safe_point": rig_kit.SAFE_POINT})
    with open_buses(config) as (bus,):
        yield Experiment.new(config, tmp_path / "run", planner=rig_kit.Script(rig_kit.zigzag(300))), bus


async def some_steps(experiment):
    while experiment.loop.state.step_number < 4:
        await asyncio.sleep(0.02)


def test_a_slow_disk_delays_no_command_and_loses_no_row(cell, own_program, recorded, monkeypatch):
    experiment, bus = own_program
    sync = os.fsync

    def stuck(descriptor):
        if experiment.loop.state.step_number:
            wait_for(lambda: experiment.loop.state.mode == "done")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", stuck)
    monkeypatch.setattr(recorder, "DISK_TIMEOUT_S", 1.0)
    asyncio.run(experiment.record([bus], armed=True))
    cell.passes("rig", "own")
    run = recorded()
    assert run.folder.ending[0] == "aborted"
    assert "the disk is too slow" in run.folder.ending[1]
    assert run.folder.cycles.cycle.tolist() == list(range(experiment.loop.state.cycle + 1))


def test_a_hung_event_loop_ends_the_run_at_the_safe_point(cell, own_program, recorded, monkeypatch):
    experiment, bus = own_program
    monkeypatch.setattr(cycle_loop, "HEARTBEAT_TIMEOUT_S", 1.0)

    async def hang():
        running = asyncio.create_task(experiment.record([bus], armed=True))
        await some_steps(experiment)
        cell.passes("rig", "own")
        await running

    asyncio.run(hang())
    assert recorded().folder.ending == ("aborted", "the event loop hangs, so the run could not be stopped")


def test_run_experiment_sends_nothing_unarmed_and_stops_in_order_when_cancelled(
    cell, own_program, recorded, sequence, tmp_path
):
    experiment, bus = own_program
    unarmed = asyncio.run(run_experiment(experiment.config, bus, tmp_path / "unarmed", sequence=sequence))
    assert (unarmed["outcome"], unarmed["cycles"]) == ("stopped", 0)
    assert cell.states.empty()

    async def cancel():
        running = asyncio.create_task(experiment.record([bus], armed=True))
        await some_steps(experiment)
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    cell.passes("rig", "own")
    assert recorded().folder.ending == ("stopped", "the run was cancelled")
