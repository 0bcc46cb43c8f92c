"""What a campaign saves on its later surveys, and how well its model predicts between its speeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.engines import ENGINES, HELD_OUT, LARGE_ENGINES, TestEngine
from benchmarks.harness import Bench
from benchmarks.survey import held_points, judge, truly_stable
from hcci.base.arrays import Floats
from hcci.identify import Envelope, load_model, predict_table
from hcci.simulator import run_simulated
from hcci.simulator.plants import Plant

FIRST_SEED = 4000
"""Seeds from here on were not used in developing the campaign."""


@dataclass(frozen=True)
class Case:
    engine: TestEngine
    speeds: Sequence[float]
    between: float
    """The speed at which the campaign's model is tested."""
    cycles: int
    seeds: int


CASES = (
    Case(ENGINES[0], (2500, 2800, 2200), 2650, cycles=4000, seeds=3),
    Case(ENGINES[1], (2500, 2800, 2200), 2350, cycles=4000, seeds=2),
    Case(LARGE_ENGINES[0], (2000, 2400, 1600), 1800, cycles=6000, seeds=1),
    Case(HELD_OUT, (2000, 2400, 1600), 2200, cycles=6000, seeds=2),
)


class AtSpeed:
    """A plant that runs at one speed from its first cycle."""

    def __init__(self, plant: Callable[..., Plant], speed: float, seed: int) -> None:
        self._plant, self._speed = plant(seed=seed), speed

    def step(self, command: Mapping[str, float]) -> Mapping[str, float]:
        return self._plant.step({**command, "speed": self._speed})


class Truth:
    """Judges envelopes at one speed by settings that were held there."""

    def __init__(self, engine: TestEngine, speed: float, count: int) -> None:
        self._speed = speed
        plant = partial(AtSpeed, engine.plant, speed) if engine.plant else None
        there = replace(engine, plant=plant, overrides={**engine.overrides, "simulator.speed": speed})
        self._points = held_points(there, count)
        self._stable = truly_stable(engine, self._points)

    def judge(self, run: Path) -> list[float]:
        envelope = Envelope.load(run)
        return judge(envelope.at(envelope.conditions | {"speed": self._speed}), self._points, self._stable)


def compare(case: Case, seed: int, folder: Path, truths: Mapping[float, Truth]) -> tuple[Floats, Floats]:
    """A campaign against a run from nothing at the speed between.

    Returns:
        [points and then that run, 5]: the survey's cycles and misfires, and the three shares of `judge`.
        [2, outputs]: the free-run errors of the campaign's model and of that run's, on a third run.
    """

    def record(name: str, speeds: Sequence[float], seed: int, **options: object) -> list[list[float]]:
        overrides = {"operating_points": [{"speed": speed} for speed in speeds], "simulator.speed": speeds[0]}
        config, out = case.engine.config(overrides=overrides), folder / name
        summary = run_simulated(
            config, out, plant=case.engine.plant, seed=seed, cycles=case.cycles, **options
        )
        if summary["problems"] or any(one["status"] != "completed" for one in summary["operating_points"]):
            raise RuntimeError(f"{out}: {' '.join(summary['verdict'])}")
        return [
            [point["survey_cycles"], point["survey_misfires"], *truths[speed].judge(out)]
            for speed, point in zip(speeds, summary["operating_points"], strict=True)
        ]

    surveys = record("campaign", case.speeds, seed) + record("alone", [case.between], seed + 100)
    record("test", [case.between], seed + 200, envelope=folder / "alone", fit=False)
    predictions = [
        predict_table(load_model(folder / name), folder / "test") for name in ("campaign", "alone")
    ]
    scores = [one.attrs["summary"]["scores"].values() for one in predictions]
    return np.array(surveys), np.array([[score["rmse"] for score in by_output] for by_output in scores])


def spread(values: Floats, decimals: int = 0) -> str:
    """The mean, and the range if there are several values."""
    mean, low, high = (f"{value:,.{decimals}f}" for value in (values.mean(), values.min(), values.max()))
    return mean if low == high else f"{mean} ({low} to {high})"


def measure(bench: Bench, case: Case, count: int) -> None:
    truths = {speed: Truth(case.engine, speed, count) for speed in (*case.speeds, case.between)}
    seeds = range(FIRST_SEED, FIRST_SEED + case.seeds)
    results = [compare(case, seed, bench.scratch / f"{case.engine.name} {seed}", truths) for seed in seeds]
    surveys, errors = (np.array(part) for part in zip(*results, strict=True))
    names = [*(f"{speed:g} rpm" for speed in case.speeds), f"{case.between:g} rpm, from nothing"]
    rows = []
    for name, survey in zip(names, surveys.swapaxes(0, 1), strict=True):
        cycles, misfires, *shares = survey.T
        of_first = 100 * cycles / surveys[:, 0, 0]
        rows.append(
            [name, spread(cycles), spread(of_first), spread(misfires), *(spread(s, 1) for s in shares)]
        )
    header = [
        "survey",
        "cycles",
        "% of the first",
        "misfires",
        "falsely stable, %",
        "misfiring, %",
        "found, %",
    ]
    bench.table(f"{case.engine.name}: {case.seeds} seeds, judged on {count:,} settings", header, rows)
    rows = [
        [output, spread(both[:, 0], 4), spread(both[:, 1], 4), spread(both[:, 0] / both[:, 1], 2)]
        for output, both in zip(case.engine.config().model.outputs, errors.transpose(2, 0, 1), strict=True)
    ]
    title = f"The free-run RMSE at {case.between:g} rpm, from {case.cycles:,} cycles at each point"
    bench.table(title, ["output", "the campaign's model", "a model of that speed", "ratio"], rows)


def run(bench: Bench) -> None:
    if bench.quick:
        overrides = {"survey.points": 12, "model.model": "arx"}
        case = Case(replace(ENGINES[0], overrides=overrides), (2500, 2700), 2600, cycles=400, seeds=1)
        measure(bench, case, 200)
        return
    for case in CASES:
        measure(bench, case, 1000)
