"""Every command and public function on a small input, the usual one, and one ten times as large.

A slow command also stands for the function that does its work. Those that need a live peer, `watch` and
`run_experiment`, are in the subject `latency`.
"""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import steady_points, traces
from benchmarks.control import HOLD, TRACKED, step_targets
from benchmarks.engines import ENGINES
from benchmarks.experiment import cut_short
from benchmarks.harness import Bench
from benchmarks.pressure import ANGLES, ENGINE_OPTIONS
from benchmarks.survey import held_points
from hcci import data, identify, rig, simulator

Result = TypeVar("Result")

USUAL_CYCLES = 30_000
USUAL_POINTS = 500
"""Of a steady-state table."""
USUAL_CELLS = 36
SCALES = (0.1, 1.0, 10.0)
QUICK_SCALE = 0.02


class Jobs:
    """Runs jobs at one scale in a folder of their own, and notes their processor seconds by name."""

    def __init__(self, bench: Bench, scale: float) -> None:
        self.folder = bench.scratch / f"scale-{scale}"
        self.folder.mkdir()
        self.bench, self.scale = replace(bench, scratch=self.folder), scale
        self.cycles, self.points = round(scale * USUAL_CYCLES), max(round(scale * USUAL_POINTS), 40)
        self.few_cycles = max(self.cycles // 30, 100)
        self.seconds: dict[str, float] = {}

    def timed(self, name: str, job: Callable[[], Result]) -> Result:
        start = _processor_seconds()
        result = job()
        self.seconds[name] = _processor_seconds() - start
        return result

    def call(self, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        return self.timed(f"{function.__qualname__}()", partial(function, *arguments, **keywords))

    def hcci(self, command: str, *arguments: object) -> dict[str, Any]:
        """`command` is the part of the command line that names the job."""
        return self.timed(f"hcci {command}", partial(self.bench.in_process, *command.split(), *arguments))


def _processor_seconds() -> float:
    """With those of a compiler that has ended, and finer than the harness's."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def run(bench: Bench) -> None:
    """The first pass imports, and compiles the kernels. When quick, it stands for all sizes."""
    with mock.patch.dict(os.environ, LOKY_MAX_CPU_COUNT="1"):  # a worker's time would not be counted
        first = _timed_pass(replace(bench, quick=True), QUICK_SCALE)
        small, usual, large = (first if bench.quick else _timed_pass(bench, scale) for scale in SCALES)
    growth = {name: large[name] / max(usual[name], 1e-6) for name in large}
    bench.table(
        f"Processor seconds, without start-up. Usual is {USUAL_CYCLES:,} cycles, {USUAL_POINTS} steady "
        f"points or {USUAL_CELLS} cells. Some jobs take a fixed share of those cycles. A growth above 10 is "
        "faster than the input's",
        ["job", "small", "usual", "ten times", "growth from usual"],
        [
            [name, small[name], usual[name], large[name], growth[name]]
            for name in sorted(growth, key=growth.__getitem__, reverse=True)
        ],
    )


def _timed_pass(bench: Bench, scale: float) -> dict[str, float]:
    jobs = Jobs(bench, scale)
    # In this order, since each uses files of those before it.
    for group in (_experiments, _envelopes, _tables, _dynamic_models, _control, _maps, _calibrations):
        group(jobs)
    return jobs.seconds


def _experiments(jobs: Jobs) -> None:
    folder, length = jobs.folder, f"--cycles={jobs.cycles}"
    jobs.hcci("init")
    jobs.call(rig.write_config_template, folder / "template.yaml")
    config = jobs.call(rig.load_config, "simulated")
    jobs.hcci("check", "simulated")
    with simulator.LockStepBus(simulator.Controller.from_config(config)) as bus:
        jobs.call(rig.check_wiring, config, bus, seconds=max(30 * jobs.scale, 3))
    jobs.hcci("simulate", "simulated", "--port=0", "--cycles=1")
    jobs.hcci("survey", "simulated", *jobs.bench.survey_options, "--out=survey")
    jobs.hcci("plan", "paper", "--envelope=survey", length, "--out=plan.csv")
    jobs.call(rig.plan, "paper", folder / "survey", cycles=jobs.cycles)
    jobs.hcci("run --no-fit", "simulated", "--envelope=survey", length, "--out=run")
    jobs.hcci("replay", "run")
    jobs.hcci("report --no-fit", "run", "--overwrite")

    fuel = config.safe_point["fuel_mass"] + np.random.default_rng(0).uniform(
        -0.2, 0.2, jobs.few_cycles // HOLD
    )
    steps = pd.DataFrame({**config.safe_point, "fuel_mass": fuel, "hold": HOLD})
    steps.to_csv(folder / "steps.csv", index=False)
    jobs.call(simulator.run_simulated, config, folder / "played", sequence=folder / "steps.csv", fit=False)
    cut_short(folder / "played", jobs.few_cycles // 10)
    jobs.hcci("resume --no-fit", "played")
    points = "--set=operating_points=[{speed: 2500}, {speed: 2600}]", "--set=survey.points=12"
    campaign = "run", "simulated", *points, f"--cycles={jobs.few_cycles // 2}", "--no-fit", "--out=campaign"
    jobs.timed("hcci run --no-fit, a campaign", partial(jobs.bench.in_process, *campaign))


def _envelopes(jobs: Jobs) -> None:
    config, envelope = rig.load_config("simulated"), identify.Envelope.load(jobs.folder / "survey")
    settings = np.random.default_rng(0).uniform(*envelope.box, (jobs.cycles, len(envelope.names)))
    jobs.call(envelope.contains, settings)
    jobs.call(envelope.plot)
    jobs.hcci("export survey/envelope.json", "--format=c", "--out=envelope.c")
    points = held_points(ENGINES[0], max(jobs.points // 2, 60)).astype({"stable": float})
    points.to_csv(jobs.folder / "points.csv", index=False)
    jobs.hcci("survey --points points.csv", "simulated", "--out=from-command")
    jobs.call(rig.envelope_from_table, points, config)
    jobs.call(identify.fit_envelope, points, actuators=envelope.names, limits=config.survey.limits)


def _tables(jobs: Jobs) -> None:
    log = jobs.call(data.read_table, jobs.folder / "run" / "cycles.csv")
    jobs.call(data.list_channels, log)
    jobs.call(data.write_table, log, jobs.folder / "log.csv")
    jobs.hcci("convert played/frames.log", "--out=frames.csv")
    jobs.hcci("convert log.csv", "--out=log.mf4")

    one = traces.simulate(np.array([8.0]), np.array([20.0]), np.array([400.0]), gamma=1.3).at(ANGLES)
    pressures = one + np.random.default_rng(0).normal(0, 0.02, (jobs.cycles // 10, len(ANGLES)))
    np.save(jobs.folder / "traces.npy", pressures)
    jobs.call(data.summarize_cycles, jobs.call(data.indicate, pressures, start=-360, **traces.ENGINE))
    jobs.hcci("indicate", "traces.npy", *ENGINE_OPTIONS, "--start=-360", "--out=indicated.csv")


def _dynamic_models(jobs: Jobs) -> None:
    folder = jobs.folder
    jobs.hcci("fit", "run", *["--model=arx"] * jobs.bench.quick, "--out=fit")
    jobs.hcci("predict", "fit", "log.csv", "--out=predicted.csv")
    for kind in ("c", "fmu"):
        jobs.hcci(f"export --format {kind}", "fit", f"--out=engine.{kind}")
    model, log = jobs.call(identify.load_model, folder / "fit"), data.read_table(folder / "log.csv")
    assert isinstance(model, identify.DynamicModel)
    inputs, outputs = ([signal.name for signal in signals] for signals in (model.inputs, model.outputs))
    signals = {"inputs": inputs, "outputs": outputs}
    jobs.timed("fit(model='arx')", partial(identify.fit, log, **signals, model="arx"))
    settings = identify.ModelSettings(**signals, model="subspace")
    found = jobs.timed("identify_dynamics(), subspace", partial(identify.identify_dynamics, log, settings))
    jobs.call(identify.write_fit, found, folder / "subspace")
    jobs.call(model.predict, log, details=True)
    jobs.call(model.plot)
    jobs.call(identify.export_model, found.model, folder / "subspace.c")
    jobs.call(identify.to_casadi, found.model)
    point = log[inputs].median().to_dict()
    jobs.call(identify.linearize, model, point)
    stepper = identify.Stepper(model)
    jobs.timed("Stepper.step()", lambda: [stepper.step(point) for _ in range(jobs.cycles // 10)])
    jobs.call(stepper.roll_out, {inputs[0]: np.full((jobs.cycles // 10, 20), point[inputs[0]])})
    jobs.call(model.steady_state, log[inputs].dropna().to_numpy()[::100])
    rows = log[inputs + outputs].dropna()[: jobs.cycles // 3]
    scaled = (rows - rows.mean()) / rows.std()
    jobs.call(identify.NuSVR(nu=0.1, gamma=0.1).fit, scaled[inputs], scaled[outputs[0]])


def _control(jobs: Jobs) -> None:
    folder = jobs.folder
    for name in ("envelope.json", "risk.json"):
        shutil.copy(folder / "run" / name, folder / "fit")
    targets = step_targets(folder / "fit", jobs.few_cycles // HOLD, seed=0)
    pd.DataFrame(targets, columns=TRACKED).assign(hold=HOLD).to_csv(folder / "targets.csv", index=False)
    jobs.hcci("run --track targets.csv", "simulated", "--using=fit", "--out=tracked")


def _maps(jobs: Jobs) -> None:
    split = replace(steady_points.made_up(jobs.points), outputs=["bsfc"])
    signals = {"inputs": split.inputs, "outputs": split.outputs}
    jobs.hcci("map", *split.arguments(jobs.bench), *["--model=quadratic"] * jobs.bench.quick, "--out=map")
    jobs.timed(
        "fit_map(model='quadratic')", partial(identify.fit_map, split.training, **signals, model="quadratic")
    )
    estimators = identify.Quadratic, identify.GaussianProcess, identify.MLP, identify.RBFNetwork
    for kind in (*estimators, identify.BarNetwork, identify.CombinedExponential):
        jobs.timed(
            f"{kind.__name__}.fit()",
            partial(kind().fit, split.training[split.inputs], split.training["bsfc"]),
        )
    jobs.hcci("export map", "--format=c", "--out=map.c")


def _calibrations(jobs: Jobs) -> None:
    """A map's cost is its points times the settings that are asked about, so each grows alone."""
    sized = identify.load_model(jobs.folder / "map")
    usual = steady_points.made_up(40 if jobs.bench.quick else USUAL_POINTS)
    model = identify.fit_map(usual.training, inputs=usual.inputs, outputs=usual.outputs, model="gp")
    model.save(jobs.folder / "usual.json")
    settings = usual.test.sample(jobs.cycles // 10, replace=True, random_state=0)
    jobs.timed("SteadyModel.predict(), by rows", partial(model.predict, settings, details=True))
    jobs.timed("SteadyModel.predict(), by points", partial(sized.predict, usual.test, details=True))

    count = max(round((USUAL_CELLS * jobs.scale) ** 0.5), 2)
    axes = f"--grid=speed=2000:3500:{count}", f"--grid=load=2:5:{count}"
    command = "optimize", "usual.json", "--minimize=bsfc", "--limit=NOx<=0.2", *axes, "--out=optimized"
    jobs.timed("hcci optimize, by cells", partial(jobs.bench.in_process, *command))
    grid = {"speed": np.linspace(2000, 3500, 4), "load": np.linspace(2, 5, 4)}
    search = partial(identify.optimize, sized, minimize="bsfc", grid=grid, allow_poor=True)
    jobs.timed("optimize(), by points", search)
    goals = {"minimize": ["bsfc", "NOx"], "at": {"speed": 2750, "load": 3.5}}
    front = partial(identify.optimize, model, **goals, front_points=max(round(40 * jobs.scale), 5))
    jobs.timed("optimize(), by a front's points", front)
