"""A simulated cell in real time, and a long table of harmless steps to play on it."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from hcci.identify.runs.folder import RunFolder
from hcci.rig import load_config
from hcci.simulator import Controller, Server

# The watchdog and the timeouts are long, so that a loaded machine does not set them off.
SETS = {"link.timeout": 20, "link.max_lost": 100, "start.prove": 3, "simulator.watchdog": 200}


@dataclass
class Cell:
    controller: Controller
    sets: dict
    sequence: Path
    out: Path

    @property
    def arguments(self):
        """Of `hcci run`."""
        sets = [f"--set={key}={json.dumps(value)}" for key, value in self.sets.items()]
        return ["run", "simulated", "--no-fit", f"--sequence={self.sequence}", f"--out={self.out}", *sets]

    def logged(self, kind):
        return [event for event in RunFolder(self.out).events if event["event"] == kind]

    def goes_on(self, steps):
        """Wait until the rig has commanded, and logged, so many more steps."""
        self.wait_for(lambda: (self.out / "events.jsonl").exists())
        before = len(self.logged("step"))
        self.wait_for(lambda: len(self.logged("step")) >= before + steps)
        assert self.controller.state == "rig"

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.05)
        return result


@pytest.fixture
def cell(tmp_path, rig_kit):
    sets = SETS | {"safe_point": rig_kit.SAFE_POINT}
    controller = Controller.from_config(load_config("simulated", sets), f"{rig_kit.TELLTALE}:TellTale")
    rows = [f"{9 + n % 2},103,-98,10" for n in range(1000)]
    (sequence := tmp_path / "steps.csv").write_text("\n".join(["fuel_mass,ivo,evc,hold", *rows]))
    with Server(controller) as server:
        bus = {"bus.interface": "socketcand", "bus.port": server.port}
        yield Cell(controller, sets | bus, sequence, tmp_path / "run")
