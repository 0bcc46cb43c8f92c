"""Every command and public function on a small input, the usual one, and one ten times as large.

Those that need a live peer, `watch` and `run_experiment`, are in the subject `latency`.
"""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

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
SCALES = (0.1, 1.0, 10.0)
QUICK_SCALE = 0.02


class Jobs:
    """Runs jobs at one scale in a folder of their own, and notes their seconds by name."""

    def __init__(self, bench: Bench, scale: float) -> None:
        self.folder = bench.scratch / f"scale-{scale}"
        self.folder.mkdir()
        self.bench, self.scale = replace(bench, scratch=self.folder), scale
        self.cycles, self.points = round(scale * USUAL_CYCLES), max(round(scale * USUAL_POINTS), 40)
        self.seconds: dict[str, float] = {}

    def timed(self, name: str, job: Callable[[], Result]) -> Result:
        start = time.perf_counter()
        result = job()
        self.seconds[name] = time.perf_counter() - start
        return result

    def call(self, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        return self.timed(f"{function.__qualname__}()", partial(function, *arguments, **keywords))

    def hcci(self, command: str, *arguments: object) -> dict[str, Any]:
        """`command` is the part of the command line that names the job."""
        return self.timed(f"hcci {command}", partial(self.bench.in_process, *command.split(), *arguments))


def run(bench: Bench) -> None:
    """The first pass imports, and compiles the kernels. When quick, it stands for all sizes."""
    first = _timed_pass(bench, QUICK_SCALE)
    small, usual, large = (first if bench.quick else _timed_pass(bench, scale) for scale in SCALES)
    growth = {name: large[name] / usual[name] for name in first}
    bench.table(
        f"Seconds, without start-up. Usual is {USUAL_CYCLES:,} cycles, a tenth as many traces or single "
        f"steps, or {USUAL_POINTS} steady points. A growth above 10 is faster than the input's",
        ["job", "small", "usual", "ten times", "growth from usual"],
        [
            [name, small[name], usual[name], large[name], growth[name]]
            for name in sorted(growth, key=growth.__getitem__, reverse=True)
        ],
    )


def _timed_pass(bench: Bench, scale: float) -> dict[str, float]:
    jobs = Jobs(bench, scale)
    # In this order, since each uses files of those before it.
    for group in (_experiments, _envelopes, _tables, _dynamic_models, _maps):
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
    sequence = folder / "plan.csv"
    jobs.call(simulator.run_simulated, config, folder / "played", sequence=sequence, fit=False)
    jobs.hcci("replay", "run")
    jobs.call(rig.replay, folder / "run")
    jobs.hcci("report --no-fit", "run", "--overwrite")
    jobs.call(rig.conclude, folder / "run", fit=False, overwrite=True)
    cut_short(folder / "played", jobs.cycles // 10)
    jobs.hcci("resume --no-fit", "played")


def _envelopes(jobs: Jobs) -> None:
    config, envelope = rig.load_config("simulated"), identify.Envelope.load(jobs.folder / "survey")
    settings = np.random.default_rng(0).uniform(*envelope.box, (jobs.cycles, len(envelope.names)))
    jobs.call(envelope.contains, settings)
    points = held_points(ENGINES[0], max(jobs.points // 2, 60)).astype({"stable": float})
    points.to_csv(jobs.folder / "points.csv", index=False)
    jobs.hcci("survey --points points.csv", "simulated", "--out=from-command")
    jobs.call(rig.survey_from_points, config, jobs.folder / "points.csv", jobs.folder / "from-function")
    jobs.call(rig.envelope_from_table, points, config)
    jobs.call(identify.fit_envelope, points, actuators=envelope.names, limits=config.survey.limits)


def _tables(jobs: Jobs) -> None:
    log = jobs.call(data.read_table, jobs.folder / "run" / "cycles.csv")
    jobs.call(data.list_channels, log)
    jobs.call(data.write_table, log, jobs.folder / "log.csv")
    jobs.hcci("convert run/frames.log", "--out=frames.csv")
    jobs.hcci("convert log.csv", "--out=log.mf4")

    one = traces.simulate(np.array([8.0]), np.array([20.0]), np.array([400.0]), gamma=1.3).at(ANGLES)
    pressures = one + np.random.default_rng(0).normal(0, 0.02, (jobs.cycles // 10, len(ANGLES)))
    np.save(jobs.folder / "traces.npy", pressures)
    jobs.call(data.summarize_cycles, jobs.call(data.indicate, pressures, start=-360, **traces.ENGINE))
    jobs.hcci("indicate", "traces.npy", *ENGINE_OPTIONS, "--start=-360", "--out=indicated.csv")


def _dynamic_models(jobs: Jobs) -> None:
    # The controller needs a state-space form, which `auto` may not choose.
    folder, family = jobs.folder, "arx" if jobs.bench.quick else "neural"
    jobs.hcci(f"fit --model {family}", "run", "--out=fit")
    if not jobs.bench.quick:
        jobs.hcci("fit", "run", "--out=auto")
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
    jobs.call(identify.predict_table, model, log)
    jobs.call(identify.export_model, found.model, folder / "subspace.c")
    jobs.call(identify.to_casadi, found.model)
    point = log[inputs].median().to_dict()
    jobs.call(identify.linearize, model, point)
    stepper = identify.Stepper(model)
    jobs.timed("Stepper.step()", lambda: [stepper.step(point) for _ in range(jobs.cycles // 10)])
    rows = log[inputs + outputs].dropna()
    scaled = (rows - rows.mean()) / rows.std()
    jobs.call(identify.NuSVR(nu=0.1, gamma=0.1).fit, scaled[inputs], scaled[outputs[0]])

    for name in ("envelope.json", "risk.json"):
        shutil.copy(folder / "run" / name, folder / "fit")
    targets = step_targets(folder / "fit", max(jobs.cycles // 10 // HOLD, 1), seed=0)
    pd.DataFrame(targets, columns=TRACKED).assign(hold=HOLD).to_csv(folder / "targets.csv", index=False)
    jobs.hcci("run --track targets.csv", "simulated", "--using=fit", "--out=tracked")


def _maps(jobs: Jobs) -> None:
    split = steady_points.made_up(jobs.points)
    signals = {"inputs": split.inputs, "outputs": split.outputs}
    jobs.hcci("map", *split.arguments(jobs.bench), *["--model=quadratic"] * jobs.bench.quick, "--out=map")
    model = jobs.timed(
        "fit_map(model='gp')", partial(identify.fit_map, split.training, **signals, model="gp")
    )
    settings = identify.MapSettings(**signals, model="quadratic")
    found = jobs.timed("identify_map(), quadratic", partial(identify.identify_map, split.training, settings))
    jobs.call(identify.write_map, found, jobs.folder / "quadratic")
    jobs.call(model.predict, split.test.sample(jobs.cycles, replace=True, random_state=0), details=True)
    count = max(round(10 * jobs.scale**0.5), 2)  # the usual grid has 100 cells
    axes = f"--grid=speed=2000:3500:{count}", f"--grid=load=2:5:{count}"
    jobs.hcci("optimize", "map", "--minimize=bsfc", "--allow-poor", *axes, "--out=optimized")
    grid = {"speed": np.linspace(2000, 3500, count), "load": np.linspace(2, 5, count)}
    calibration = jobs.call(identify.optimize, model, minimize="bsfc", grid=grid, allow_poor=True)
    jobs.call(identify.write_calibration, calibration, jobs.folder / "calibration")
