"""A whole experiment in one process, as fast as the processor allows and the same for the same seed."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import can

from hcci.base.progress import Progress, silent
from hcci.rig.config.config import Config, ConfigSource, load_config
from hcci.rig.experiment import Experiment
from hcci.rig.link.bus import Clock
from hcci.rig.report.postprocess import conclude
from hcci.rig.running import record_monitored
from hcci.simulator.controller import Controller
from hcci.simulator.plants import PlantSpec

log = logging.getLogger(__name__)


class LockStepBus(can.BusABC, Clock):
    """A bus with one controller on it. Its time is the engine's, and passes only while the rig waits."""

    def __init__(self, controller: Controller) -> None:
        super().__init__("lock-step")
        self._controller = controller
        self._arrived: deque[can.Message] = deque()
        self._now = time.time()
        self._next_cycle = self._now + controller.period

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        self._now += seconds
        while self._next_cycle <= self._now:
            self._cycle()

    def send(self, msg: can.Message, timeout: float | None = None) -> None:
        self._controller.receive(msg)

    def recv(self, timeout: float | None = None) -> can.Message | None:
        deadline = math.inf if timeout is None else self._now + timeout
        while not self._arrived:
            self._now = min(self._next_cycle, deadline)
            if self._next_cycle > deadline:
                return None
            self._cycle()
        return self._arrived.popleft()

    def _cycle(self) -> None:
        stamp = round(self._next_cycle, 6)
        self._next_cycle += self._controller.period
        for frame in self._controller.cycle():
            frame.timestamp = stamp
            self._arrived.append(frame)


class Simulation:
    """A controller for one lock-step run, and the config that fits its plant."""

    def __init__(self, config: Config, plant: PlantSpec = None) -> None:
        self.controller = Controller.from_config(config, plant)
        self.controller.announces = False
        self._notes: list[str] = []
        if plant is not None:
            config = load_config(config, {"simulator.plant": str(getattr(plant, "__name__", plant))})
        if missing := self.controller.missing:
            off = [name for name, guard in config.guards.items() if guard.signal in missing]
            self._say(
                f"The plant gives no {', '.join(sorted(missing))}. "
                f"Guards that are off for that: {', '.join(off) or 'none'}."
            )
            config = config.without(missing)
        self.config = config
        """Without the measurements that the plant lacks, and without their guards."""

    @contextmanager
    def buses(self, experiment: Experiment) -> Iterator[list[can.BusABC]]:
        """The bus to record `experiment` on. Afterwards its log says what the plant could not show."""
        with LockStepBus(self.controller) as bus:
            yield [bus]
        if outside := self.controller.outside:
            self._say(
                f"The model was driven outside its data in {outside[1]:,} cycles, the first time after "
                f"{outside[0]:,}. It knows nothing of misfire there, and a real engine may not burn."
            )
        for note in self._notes:
            experiment.note("plant", note)

    def _say(self, note: str) -> None:
        log.warning(note)
        self._notes.append(note)


def run_simulated(
    config: ConfigSource,
    out: str | Path,
    *,
    plant: PlantSpec = None,
    seed: int | None = None,
    fit: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """`hcci.rig.run_experiment` on the simulator, with the same options. Returns the run's summary."""
    simulation = Simulation(load_config(config, None if seed is None else {"seed": seed}), plant)
    experiment = Experiment.new(simulation.config, out, lock_step=True, **options)
    # On a thread, since a notebook's own event loop is running in this one.
    with simulation.buses(experiment) as buses, ThreadPoolExecutor(1) as shell:
        try:
            shell.submit(asyncio.run, record_monitored(experiment, buses, armed=True)).result()
        except KeyboardInterrupt:
            experiment.press("stop", "the run was interrupted")
            raise
    return conclude(experiment.folder, fit=fit, progress=progress)
