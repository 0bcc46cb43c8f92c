"""Retreats from random points of the envelope, for each cause that does not concern the combustion."""

from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

import numpy as np

from benchmarks.engines import ENGINES, TestEngine
from benchmarks.harness import Bench
from hcci.data.cycles import cycles_since
from hcci.identify import Envelope
from hcci.rig import Config, Experiment, Finished, Step, load_config
from hcci.rig.planners.routes import Routes, find_routes
from hcci.rig.ramp import ramp_through
from hcci.rig.supervisor.inputs import Fault, WayHome
from hcci.simulator import Controller, LockStepBus, run_simulated
from hcci.simulator.settings import parse_fault

POINTS = 200
SURVEYS = 2
"""Each has its own seed, and gives an equal share of the points."""
HOLD = 30
"""Cycles at the point before the cause. A point that trips a guard by then is counted apart."""
AFTER = 20
"""Cycles that are watched after the hand-back."""
FLAME_OUT = 3
"""Misfires in a row."""
CAUSES = {
    "7 lost frames": "lose:Conditions@{at}+7",
    "lasting silence": "lose@{at}",
    "coolant too hot": "set:coolant_temp=130@{at}",
    "a message lost for good": "lose:Combustion1@{at}",
    "the operator": "",
    "the disk": "",
}


class OneStep:
    """A planner that ends the run after its only step."""

    def __init__(self, step: Step) -> None:
        self.phase, self.conditions, self.notes, self.step = "excite", {}, [], step

    def next_step(self, observations):
        return Finished("completed", "the step is over") if observations.endings else self.step


class Witness:
    """Notes each misfire of a plant, also in cycles whose reports are lost."""

    def __init__(self, plant) -> None:
        self.plant, self.misfired = plant, []

    def step(self, command):
        values = self.plant.step(command)
        self.misfired.append(not (values["ca50"] <= 21 and values["nmep"] >= 1))
        return values


@dataclass
class Trial:
    engine: TestEngine
    config: Config
    routes: Routes
    point: tuple[float, ...]
    seed: int

    def __post_init__(self) -> None:
        """The way out is the route home in reverse, at half the speed."""
        config = self.config
        waypoints = self.routes.waypoints(self.point, config.safe_levels, config.command_limits.width)
        rates = [actuator.ramp / 2 for actuator in config.actuators.values()]
        path = ramp_through([config.safe_levels, *reversed(waypoints), self.point], rates)
        self.step = Step(self.point, 2 * HOLD, via=tuple((tuple(levels), 1) for levels in path.tolist()))

    def misfires(self, cause: str, folder: Path) -> np.ndarray | None:
        """For each cycle from the cause on. None if the point did not hold until then."""
        at = len(self.step.via) + HOLD
        faults = [parse_fault(CAUSES[cause].format(at=at + 3))] if CAUSES[cause] else []
        config = load_config(self.config, {"seed": self.seed, "start.prove": 1, "simulator.faults": faults})
        controller = Controller.from_config(config, self.engine.plant)
        witness = controller.plants[0] = Witness(controller.plants[0])
        config = config.without(controller.missing)
        experiment = Experiment.new(config, folder, planner=OneStep(self.step), lock_step=True)
        loop, first = experiment.loop, []
        loop.inputs.append(WayHome(self.routes))  # as for a planner's envelope, but found only once

        def on_cycle(_) -> None:
            if not first and loop.state.mode == "hold" and loop.state.elapsed == at:
                first.append(len(witness.misfired))
                if cause == "the operator":
                    experiment.press("stop")
                elif cause == "the disk":
                    loop.inputs.append(Fault("the disk is full", "safe_point"))

        loop.listeners.append(on_cycle)
        with LockStepBus(controller) as bus:
            experiment.record_blocking([bus], armed=True)
        for _ in range(AFTER):
            controller.cycle()
        rmtree(folder)
        return np.array(witness.misfired[first[0] :]) if first else None


def survey(bench: Bench, engine: TestEngine, seed: int, folder: Path) -> Envelope:
    config = engine.config(overrides=bench.survey_keys)
    run_simulated(config, folder, plant=engine.plant, seed=seed, survey_only=True, fit=False)
    return Envelope.load(folder)


def run(bench: Bench) -> None:
    surveys, points = (1, 2) if bench.quick else (SURVEYS, POINTS // SURVEYS)
    for number, engine in enumerate(ENGINES[:1] if bench.quick else ENGINES):
        config = engine.config()
        results: dict[str, list[np.ndarray]] = {cause: [] for cause in CAUSES}
        not_held = 0
        for seed in range(surveys):
            envelope = survey(bench, engine, seed, bench.scratch / f"survey-{number}-{seed}")
            routes = find_routes(envelope, config.safe_levels, config.command_limits)
            drawn = np.random.default_rng(seed).uniform(*envelope.box, (20_000, len(envelope.names)))
            for index, point in enumerate(drawn[envelope.contains(drawn)].tolist()):
                for place, cause in enumerate(CAUSES):
                    # Each cause meets its own noise, so the point may hold for one and not for another.
                    trial = Trial(engine, config, routes, tuple(point), 10_000 * seed + 10 * index + place)
                    if len(results[cause]) < (seed + 1) * points:
                        misfired = trial.misfires(cause, bench.scratch / "run")
                        not_held += misfired is None
                        results[cause] += [] if misfired is None else [misfired]
                if min(map(len, results.values())) == (seed + 1) * points:
                    break
        rows = []
        for cause, retreats in results.items():
            flame_outs = sum(cycles_since(~misfired, last_bad=-1).max() >= FLAME_OUT for misfired in retreats)
            rows.append([cause, len(retreats), sum(map(np.any, retreats)), flame_outs])
        rows.append(["(the point did not hold)", not_held, "", ""])
        bench.table(f"Retreats: {engine.name}", ["cause", "retreats", "with a misfire", "flame-outs"], rows)
