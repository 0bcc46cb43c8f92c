"""From steady-state points to a scored map: look for outliers, choose each output's model, and test once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError
from hcci.base.parallel import cluster, run_jobs
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.identify.data_hull import repeat_groups
from hcci.identify.gp.regression import fit_gp
from hcci.identify.steady.estimators import TooFewPoints
from hcci.identify.steady.folds import group_folds, score
from hcci.identify.steady.model import OutputMap, SteadyModel
from hcci.identify.steady.outliers import find_outliers
from hcci.identify.steady.points import Points
from hcci.identify.steady.selection import MapChoice, NetworkTrial, Sample, cross_validate, network_tool
from hcci.identify.steady.settings import MapSettings
from hcci.identify.surface.form import Surface

LONG_SEARCH = 300  # measured values
REFERENCE_POINTS = 1500  # a deviation costs their square; with fewer than all, it errs on the safe side


@dataclass(frozen=True)
class OutputFit:
    """One output's map, and how it does on points that it has not seen."""

    map: OutputMap
    choice: MapChoice
    rows: Ints
    """The place in its table of each point that was scored."""
    x: Floats
    measured: Floats
    predicted: Floats
    outliers: list[dict[str, float]]


@dataclass(frozen=True)
class MapFit:
    """A steady-state model, how it was chosen, and its scores."""

    model: SteadyModel
    settings: MapSettings
    points: Points
    outputs: tuple[OutputFit, ...]

    @property
    def tested(self) -> bool:
        """Whether the scores are from test points, and not from cross-validation."""
        return self.points.test is not None or self.settings.model == "network_tool"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`."""
        fits = {signal.name: fit for signal, fit in zip(self.model.outputs, self.outputs, strict=True)}
        return {
            "model": self.settings.model,
            "inputs": [signal.name for signal in self.model.inputs],
            "outputs": list(fits),
            "scored_on": "test" if self.tested else "cross-validation",
            "scores": {name: score(fit.measured, fit.predicted) for name, fit in fits.items()},
            "chosen": {name: fit.choice.shares for name, fit in fits.items()},
            "ranking": {name: fit.choice.ranking for name, fit in fits.items()},
            "rows": self.points.counts,
            "constant_inputs": [signal.name for signal in self.model.inputs if not signal.gain],
            "outliers": {name: fit.outliers for name, fit in fits.items()},
            "outliers_dropped": self.settings.drop_outliers,
        }


def fit_map(
    data: Source | Sequence[Source],
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    model: str = "auto",
    reading: Reading | None = None,
    **options: Any,
) -> SteadyModel:
    """Fit a steady-state model to tables, files or surveys. `options` are the other keys of `MapSettings`."""
    given = {"inputs": inputs, "outputs": outputs, "model": model, **options}
    return identify_map(data, validate(MapSettings, given, "fit_map"), reading=reading).model


def identify_map(
    data: Source | Sequence[Source],
    settings: MapSettings,
    *,
    test: Source | Sequence[Source] = (),
    reading: Reading | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> MapFit:
    """Fit and score a steady-state model. The keywords mean what the options of `hcci map` mean."""
    points = Points.read(data, test, settings, reading)
    with cluster(scheduler) if scheduler else _processes(points, settings):
        fits = tuple(_fit_output(points, place, settings, progress) for place in range(len(points.outputs)))
    maps = tuple(fit.map for fit in fits)
    x = points.training.inputs
    model = SteadyModel(points.inputs, points.outputs, maps, x, points.conditions, points.columns)
    return MapFit(model, settings, points, fits)


@contextmanager
def _processes(points: Points, settings: MapSettings) -> Iterator[None]:
    """SciPy's factorizations hold the interpreter lock, so a long search gets processes and not threads."""
    searches = settings.model in ("auto", "network_tool") or settings.search != "gradient"
    long = points.training.outputs.size >= (LONG_SEARCH if searches else 5 * LONG_SEARCH)
    with joblib.parallel_config(backend="loky" if long else "sequential"):
        yield


def _fit_output(points: Points, place: int, settings: MapSettings, progress: Progress) -> OutputFit:
    name, training = points.outputs[place].name, points.training
    everything = Sample(name, training.inputs, training.outputs[:, place], repeat_groups(training.inputs))
    used = np.isfinite(everything.y)
    expected = np.full(len(used), np.nan)
    expected[used] = find_outliers(everything.x[used], everything.y[used])
    outliers = [
        {"row": int(training.numbers[row]), "measured": everything.y[row], "expected": expected[row]}
        for row in np.flatnonzero(np.isfinite(expected))
    ]
    if settings.drop_outliers:
        used &= np.isnan(expected)

    if points.test is not None:
        known = np.isfinite(points.test.outputs[:, place])
        rows, x = points.test.numbers[known], points.test.inputs[known]
        test = Sample(name, x, points.test.outputs[known, place], rows)
    else:
        scored = used.copy()
        if settings.model == "network_tool":
            scored &= group_folds(everything.groups, 4, settings.seed) == 0
            used &= ~scored
        rows, test = training.numbers[scored], everything[scored]

    sample = everything[used]
    if settings.model == "network_tool":
        choice = network_tool(sample, test, settings, progress)
    else:
        choice = cross_validate(sample, settings, progress)
    few = np.sort(np.random.default_rng(0).permutation(len(sample.y))[:REFERENCE_POINTS])
    output = OutputMap(
        " + ".join(choice.shares),
        _surfaces(sample, choice, settings),
        fit_gp(sample.x[few], sample.y[few]),
        tuple(np.flatnonzero(~used).tolist()),
    )
    fit = OutputFit(output, choice, rows, test.x, test.y, choice.held_out, outliers)
    crossed = points.test is None and settings.model != "network_tool"
    return fit if crossed else replace(fit, predicted=output(test.x))


def _surfaces(sample: Sample, choice: MapChoice, settings: MapSettings) -> tuple[Surface, ...]:
    trials = [NetworkTrial.of(family, settings, sample.x, sample.y) for family in choice.shares]
    surfaces = []
    fits = run_jobs(NetworkTrial.run, trials)
    for (family, share), fit in zip(choice.shares.items(), fits, strict=True):
        if isinstance(fit, TooFewPoints):
            raise InputError(
                f"Too few points for {sample.name!r}: the model {family} has {fit}. Measure more points, or "
                "use --model gp or auto, which need fewer."
            )
        surfaces.append(fit.times(share))
    return tuple(surfaces)
