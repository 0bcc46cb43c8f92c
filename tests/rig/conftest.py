"""A quick way to run the real rig against the simulated controller, and what must hold after any run."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import can
import numpy as np
import pandas as pd
import pytest

from hcci.data.can.assembly import assemble
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, Finished, Step, load_config, replay
from hcci.simulator import Controller, LockStepBus
from hcci.simulator.settings import parse_fault

TELLTALE = Path(__file__).with_name("telltale.py")
SAFE_POINT = {"fuel_mass": 9.5, "ivo": 103.0, "evc": -98.0}


class Script:
    """A planner that plays some steps, and remembers what it was shown."""

    phase = "excite"

    def __init__(self, steps, conditions=None):
        self.steps, self.conditions, self.notes, self.seen = iter(steps), conditions or {}, [], []

    def next_step(self, seen):
        self.seen.append(seen)
        return next(self.steps, Finished("completed", "the script is over"))


def zigzag(count=20, hold=4):
    """Harmless steps, each unlike the one before in every actuator."""
    return [
        Step((8 + 0.5 * (n % 7), 90 + 5 * (n % 5), -110 + 9 * (n % 3)), hold, ahead=True)
        for n in range(count)
    ]


@dataclass
class Rehearsal:
    folder: RunFolder
    controller: Controller | None = None
    planner: Script | None = None

    def events(self, kind):
        return [event for event in self.folder.events if event["event"] == kind]

    def assert_reproducible(self):
        """The log explains every decision, and the raw frames give the same rows."""
        assert replay(self.folder.path).identical
        rows = assemble(can.LogReader(self.folder.path / "frames.log"), self.folder.wiring)
        logged = self.folder.cycles[rows.columns]
        assert len(rows) - len(logged) in (0, 1, 2), "only the frame that ended the run may close more cycles"
        pd.testing.assert_frame_equal(rows[: len(logged)], logged, check_dtype=False, check_exact=True)

    def assert_paired(self, at_least=1):
        """Every row that could be fitted has the inputs that its outputs spell out, and follows the last."""
        records = self.folder.records()
        assert sum(map(len, records)) >= at_least
        for record in records:
            for output, spelled in [("nmep", record.fuel_mass / 4), ("ca50", record.ivo / 10)]:
                valid = record[output].notna()
                np.testing.assert_allclose(record[output][valid], spelled[valid], atol=0.006)
            if self.folder.wiring.measurements["intake_temp"].max_age == 0:
                np.testing.assert_allclose(record.intake_temp.diff()[1:], 0.01, atol=1e-6)


@pytest.fixture
def rig_kit():
    """The helpers that test modules share. They cannot import a conftest."""
    return SimpleNamespace(
        SAFE_POINT=SAFE_POINT, TELLTALE=TELLTALE, Rehearsal=Rehearsal, Script=Script, zigzag=zigzag
    )


@pytest.fixture
def rehearse(tmp_path):
    """Runs some steps in lock-step, with faults, overrides, and a wrapper around the bus."""

    def run(
        steps=None,
        *,
        faults=(),
        plant="TellTale",
        sets=None,
        wrap=None,
        conditions=None,
        planner=None,
        armed=True,
    ):
        overrides = {
            "safe_point": SAFE_POINT,
            "start.prove": 3,
            "simulator.faults": list(map(parse_fault, faults)),
        }
        config = load_config("simulated", overrides | (sets or {}))
        controller = Controller.from_config(config, f"{TELLTALE}:{plant}")
        planner = planner or Script(zigzag() if steps is None else steps, conditions)
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        experiment = Experiment.new(config, out, planner=planner, lock_step=True)
        with LockStepBus(controller) as bus:
            if wrap:
                wrap(bus, experiment)
            asyncio.run(experiment.record([bus], armed=armed))
        return Rehearsal(RunFolder(out), controller, planner)

    return run
