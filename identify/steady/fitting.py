"""From steady-state points to a scored map: look for outliers, choose each output's model, and test once."""

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError
from hcci.base.pages.notebook import Summarized
from hcci.base.parallel import cluster, run_jobs
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.identify.data_hull import repeat_groups
from hcci.identify.gp.regression import Posterior, fit_gp
from hcci.identify.screening.report import screening_summary
from hcci.identify.steady.families import TooFewPoints
from hcci.identify.steady.folds import OutputPoints, group_folds, score
from hcci.identify.steady.model import SteadyModel
from hcci.identify.steady.outliers import find_outliers
from hcci.identify.steady.output_map import OutputMap
from hcci.identify.steady.points import MapPoints
from hcci.identify.steady.selection import MapChoice, configured, cross_validate, network_tool
from hcci.identify.steady.settings import MapSettings
from hcci.identify.surface.form import Surface

if TYPE_CHECKING:
    import plotly.graph_objects as go

MIN_PARALLEL_VALUES = 300  # measured values, from which a search repays the start of worker processes
MAX_REFERENCE_POINTS = 1500  # a deviation costs their square, and with fewer than all it is too large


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
    outliers: list[dict[str, Any]]
    """Each suspected outlier's `row`, its `inputs` by name, and its `measured` and `expected` value."""


@dataclass(frozen=True, repr=False)
class MapFit(Summarized):
    """What `identify_map` gives: the `model`, and in `summary` its scores and how it was chosen."""

    model: SteadyModel
    settings: MapSettings
    points: MapPoints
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
            "screening": screening_summary(self.points.sources.findings),
            "added_inputs": list(self.points.sources.added_inputs),
            "constant_inputs": [signal.name for signal in self.model.inputs if not signal.gain],
            "outliers": {name: fit.outliers for name, fit in fits.items()},
            "outliers_dropped": self.settings.drop_outliers,
        }

    def plot(self, output: str | None = None) -> "go.Figure":
        """Draw measured against predicted values, for the points that were scored.

        Args:
            output: The output's name. By default the first.

        Returns:
            A plotly figure. `model.plot` draws the map itself.
        """
        return self.error_charts(self.model.output_column(output))[0]

    def error_charts(self, column: int) -> "list[go.Figure]":
        """For the output in `column`: measured against predicted, and the residuals by level and by row."""
        from hcci.identify.steady.error_charts import error_charts  # plotly is slow to import

        fit = self.outputs[column]
        outliers = [outlier["row"] for outlier in fit.outliers] if self.points.test is None else []
        return error_charts(
            "Test points" if self.tested else "Held-out points",
            self.model.inputs,
            self.model.outputs[column],
            np.column_stack([fit.rows, fit.x, fit.measured, fit.predicted]),
            np.isin(fit.rows, outliers),
        )

    def _overview(self) -> tuple[str, pd.DataFrame]:
        summary = self.summary
        scores = pd.DataFrame.from_dict(summary["scores"], orient="index").rename(
            columns={"rmse": "RMSE", "nmse": "NMSE"}
        )
        table = scores.assign(
            outliers=[len(fit.outliers) for fit in self.outputs],
            family=[fit.map.family for fit in self.outputs],
        )
        how = "on test points" if self.tested else "by cross-validation"
        return f"A steady-state map over {', '.join(summary['inputs'])}, scored {how}.", table


def fit_map(
    data: Source | Sequence[Source],
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    model: str = "auto",
    search: str = "gradient",
    units: int | None = None,
    keep: Sequence[str] = (),
    drop_outliers: bool = False,
    screen: bool = True,
    add_conditions: bool = True,
    seed: int = 0,
    rows: str | None = None,
    test_rows: str | None = None,
    test: Source | Sequence[Source] = (),
    reading: Reading | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> SteadyModel:
    """Fit a steady-state model to settled points. `identify_map` gives its scores too.

    Args:
        data: A survey's folder, a file or a DataFrame with one row for each point, or a list of them.
        inputs: The columns that were set.
        outputs: The columns to map.
        model: A family, such as "gp" or "quadratic". "auto" blends the best by cross-validation, and
            "network_tool" chooses among the paper's ten networks.
        search: How networks are fitted: "gradient", "genetic" or "hybrid".
        units: A network's hidden units, if not the paper's number.
        keep: Rules such as "speed>=1500", which a row must meet to be fitted or scored.
        drop_outliers: Fit without the suspected outliers.
        screen: Treat values that cannot be measurements as missing.
        add_conditions: Make an input of each condition, such as the speed, in which the tables differ.
        seed: Seeds the folds and the random starts. The same seed gives the same model.
        rows: "A:B" uses only rows A to B-1 of each table, counted from 0.
        test_rows: "A:B" keeps these rows for the test. By default the map uses every point.
        test: Other data to test on, of the same kinds as `data`.
        reading: How to read the files, where that cannot be told from them.
        scheduler: The address of a Dask scheduler, to fit on its cluster.
        progress: Called as `progress(stage, done, total)` during a search.

    Returns:
        The model, which works in the units of the first table.

    Example:
        model = fit_map("points.csv", inputs=["speed", "load"], outputs=["bsfc"])
    """
    given = {
        "inputs": inputs,
        "outputs": outputs,
        "model": model,
        "search": search,
        "units": units,
        "keep": keep,
        "drop_outliers": drop_outliers,
        "screen": screen,
        "add_conditions": add_conditions,
        "seed": seed,
        "rows": rows,
        "test_rows": test_rows,
    }
    settings = validate(MapSettings, given, "fit_map")
    return identify_map(
        data, settings, test=test, reading=reading, scheduler=scheduler, progress=progress
    ).model


def identify_map(
    data: Source | Sequence[Source],
    settings: MapSettings,
    *,
    test: Source | Sequence[Source] = (),
    reading: Reading | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> MapFit:
    """Fit and score a steady-state model, as `hcci map` does.

    Args:
        data: A survey's folder, a file or a DataFrame with one row for each point, or a list of them.
        settings: What to map, and with which model.
        test: Other data to score on. Without it or `settings.test_rows`, the score is cross-validated.
        reading: How to read the files, where that cannot be told from them.
        scheduler: The address of a Dask scheduler, to fit on its cluster.
        progress: Called as `progress(stage, done, total)` during a search.

    Returns:
        The `model`, and a `summary` with each output's RMSE in its own unit. `write_map` stores both.
    """
    points = MapPoints.read(data, test, settings, reading)
    with cluster(scheduler) if scheduler else _parallel_backend(points, settings):
        search = partial(find_outliers, points.training.inputs)
        expected = run_jobs(search, list(points.training.outputs.T))
        fits = tuple(
            _fit_output(points, column, values, settings, progress) for column, values in enumerate(expected)
        )
    maps = tuple(fit.map for fit in fits)
    model = SteadyModel(
        inputs=points.inputs,
        outputs=points.outputs,
        maps=maps,
        points=points.training.inputs,
        conditions=points.conditions,
        columns=dict(points.sources.columns),
        data_options=points.sources.options,
    )
    return MapFit(model, settings, points, fits)


def _parallel_backend(points: MapPoints, settings: MapSettings) -> AbstractContextManager[object]:
    """SciPy's factorizations hold the interpreter lock, so a long search gets processes and not threads."""
    searches = settings.model in ("auto", "network_tool") or settings.search != "gradient"
    threshold = MIN_PARALLEL_VALUES if searches else 5 * MIN_PARALLEL_VALUES
    backend = "loky" if points.training.outputs.size >= threshold else "sequential"
    config: AbstractContextManager[object] = joblib.parallel_config(backend=backend)
    return config


def _fit_output(
    points: MapPoints, column: int, expected: Floats, settings: MapSettings, progress: Progress
) -> OutputFit:
    """`expected` is what `find_outliers` gave for this output."""
    name = points.outputs[column].name
    training = points.training
    all_points = OutputPoints(
        name, training.inputs, training.outputs[:, column], repeat_groups(training.inputs)
    )
    used = np.isfinite(all_points.y)
    inputs = [signal.name for signal in points.inputs]
    outliers = [
        {
            "row": int(training.numbers[row]),
            "inputs": dict(zip(inputs, all_points.x[row].tolist(), strict=True)),
            "measured": all_points.y[row],
            "expected": expected[row],
        }
        for row in np.flatnonzero(np.isfinite(expected))
    ]
    if settings.drop_outliers:
        used &= np.isnan(expected)

    if points.test is not None:
        known = np.isfinite(points.test.outputs[:, column])
        rows, x = points.test.numbers[known], points.test.inputs[known]
        test = OutputPoints(name, x, points.test.outputs[known, column], rows)
    else:
        scored = used.copy()
        if settings.model == "network_tool":
            scored &= group_folds(all_points.groups, 4, settings.seed) == 0
            used &= ~scored
        rows, test = training.numbers[scored], all_points[scored]

    sample = all_points[used]
    if settings.model == "network_tool":
        choice = network_tool(sample, test, settings, progress)
    else:
        choice = cross_validate(sample, settings, progress)
    surfaces, reference = _final_fits(sample, choice, settings)
    output = OutputMap(" + ".join(choice.shares), surfaces, reference, tuple(np.flatnonzero(~used).tolist()))
    cross_validated = points.test is None and settings.model != "network_tool"
    predicted = choice.held_out if cross_validated else output(test.x)
    nmse = score(test.y, predicted)["nmse"]
    output = replace(output, nmse=nmse if np.isfinite(nmse) else None)
    return OutputFit(output, choice, rows, test.x, test.y, predicted, outliers)


def _final_fits(
    sample: OutputPoints, choice: MapChoice, settings: MapSettings
) -> tuple[tuple[Surface, ...], Posterior]:
    """The chosen families on all points, and the process that gives their uncertainty."""
    rows = np.sort(np.random.default_rng(0).permutation(len(sample.y))[:MAX_REFERENCE_POINTS])
    jobs: list[Callable[[], Any]] = [partial(fit_gp, sample.x[rows], sample.y[rows])]
    jobs += [sample.job(choice.started.get(name) or configured(name, settings)).run for name in choice.shares]
    reference, *fits = run_jobs(operator.call, jobs)
    surfaces = []
    for (family, share), fit in zip(choice.shares.items(), fits, strict=True):
        if isinstance(fit, TooFewPoints):
            raise InputError(
                f"Too few points for {sample.name!r}: the model {family} has {fit}. Measure more points, or "
                "use --model gp or auto, which need fewer."
            )
        surfaces.append(fit.surface.times(share))
    return tuple(surfaces), reference
