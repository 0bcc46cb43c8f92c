"""A whole experiment in one process, as fast as the processor allows and the same for the same seed."""

import logging
import math
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import can

from hcci.base.progress import Progress, silent
from hcci.rig.config.config import Config, ConfigSource, load_config
from hcci.rig.experiment import Experiment
from hcci.rig.link.bus import Clock
from hcci.rig.planners.planner import Planner
from hcci.rig.report.postprocess import conclude
from hcci.simulator.controller import Controller
from hcci.simulator.plants import PlantSpec
from hcci.simulator.rehearsed_risk import RehearsedRisk

log = logging.getLogger(__name__)


class LockStepBus(can.BusABC, Clock):
    """A python-can bus whose time is the engine's, and passes only while the rig waits.

    Args:
        controller: The one other node on the bus.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__("lock-step")
        self.controller = controller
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
        self.controller.receive(msg)

    def recv(self, timeout: float | None = None) -> can.Message | None:
        deadline = math.inf if timeout is None else self._now + timeout
        while not self._arrived:
            self._now = min(self._next_cycle, deadline)
            if self._next_cycle > deadline:
                return None
            self._cycle()
        return self._arrived.popleft()

    def _cycle(self) -> None:
        timestamp = round(self._next_cycle, 6)
        self._next_cycle += self.controller.period
        for frame in self.controller.cycle():
            frame.timestamp = timestamp
            self._arrived.append(frame)


class Simulation:
    """A controller for one lock-step run, and the config that fits its plant."""

    def __init__(self, config: Config, plant: PlantSpec = None) -> None:
        self.controller = Controller.from_config(config, plant)
        self.controller.logs_states = False
        self._notes: list[str] = []
        if plant is not None:
            config = load_config(config, {"simulator.plant": str(getattr(plant, "__name__", plant))})
        if missing := self.controller.missing:
            disabled = [name for name, guard in config.guards.items() if guard.signal in missing]
            self._warn(
                f"The plant gives no {', '.join(sorted(missing))}. "
                f"Guards that are off for that: {', '.join(disabled) or 'none'}."
            )
            config = config.without(missing)
        self.config = config
        """Without the measurements that the plant lacks, and without their guards."""

    @contextmanager
    def buses(self, experiment: Experiment) -> Iterator[list[can.BusABC]]:
        """The bus to record `experiment` on. Afterwards its log says what the plant could not show."""
        if experiment.tracking:
            speed = {self.config.link.speed: self.controller.settings.speed}
            experiment.tracking.require_conditions(speed, "the simulator runs")
        if by_hand := self.config.asked_ranges.keys() - self.config.set_points.keys():
            experiment.loop.listeners.append(lambda _: self._act_as_operator(experiment, by_hand))
        with LockStepBus(self.controller) as bus:
            yield [bus]
        if self.controller.outside_cycles:
            self._warn(
                f"The model was driven outside its data in {self.controller.outside_cycles:,} cycles, the "
                f"first time after {self.controller.first_outside_cycle:,}. It knows nothing of misfire "
                "there, and a real engine may not burn."
            )
        risk = getattr(self.controller.plants[0], "risk", None)
        if isinstance(risk, RehearsedRisk) and (warning := risk.warning()):
            self._warn(warning)
        for note in self._notes:
            experiment.note("plant", note)

    def _act_as_operator(self, experiment: Experiment, conditions: Collection[str]) -> None:
        """Set those conditions that have no signal as the rig asks for them."""
        asked = experiment.loop.state.set_points
        self.controller.set_points |= {name: asked[name] for name in conditions if name in asked}

    def _warn(self, note: str) -> None:
        log.warning(note)
        self._notes.append(note)


def run_simulated(
    config: ConfigSource,
    out: str | Path,
    *,
    plant: PlantSpec = None,
    cycles: int | None = None,
    seed: int | None = None,
    envelope: str | Path | None = None,
    sequence: str | Path | None = None,
    track: str | Path | None = None,
    using: str | Path | None = None,
    earlier: Sequence[str | Path] = (),
    survey_only: bool = False,
    planner: Planner | None = None,
    fit: bool = True,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a whole experiment on the simulator, as `hcci run simulated` does. It also works in a notebook.

    Args:
        config: A config, its plain data, a bundled name such as "simulated", or a YAML file.
        out: The run folder to write. It must be new or empty.
        plant: The engine: a `Plant` class, "file.py:Class", "module:Class" or the path of a model.json.
            By default the built-in `Engine`.
        cycles: Cycles to run after the survey; by default the config's.
        seed: Seed of the sequence and of the engine; by default the config's.
        envelope: An envelope.json, or its folder, to use in place of a survey.
        sequence: A table of levels and holds to play.
        track: A table of targets for a predictive controller to follow, with a column for each output.
        using: That controller's model: a model.json, or its folder. No model is fitted to such a run.
        earlier: Run folders of the same engine to learn from.
        survey_only: End after the survey.
        planner: Your own source of steps.
        fit: Fit a model afterwards.
        progress: Called with the stage, the work done and the total while the model is fitted.

    Returns:
        The run's summary, as in its summary.json.
    """
    simulation = Simulation(load_config(config, None if seed is None else {"seed": seed}), plant)
    experiment = Experiment.new(
        simulation.config,
        out,
        cycles=cycles,
        envelope=envelope,
        sequence=sequence,
        track=track,
        using=using,
        earlier=earlier,
        survey_only=survey_only,
        planner=planner,
        lock_step=True,
    )
    with simulation.buses(experiment) as buses:
        experiment.record_blocking(buses, armed=True)
    return conclude(experiment.folder, fit=fit, progress=progress)
