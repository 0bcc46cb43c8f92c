"""A fit in words, tables and figures."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats, Ints
from hcci.base.pages.charts import GRAY, RED, chart, label
from hcci.base.pages.page import Section, Table
from hcci.data.result_folder import write_results
from hcci.data.signals import Signal
from hcci.identify.dynamic import diagnostics
from hcci.identify.dynamic.fitting import Identification
from hcci.identify.dynamic.model import STEP_CYCLES, STEP_SHARE
from hcci.identify.dynamic.scoring import Evaluation
from hcci.identify.dynamic.step_charts import step_charts
from hcci.identify.dynamic.stretches import free_run_timeline, row_axis, worst_stretches
from hcci.identify.dynamic.summary_text import TITLES, blend, fit_verdict
from hcci.identify.screening.report import screening_sections


def write_fit(
    result: Identification, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> dict[str, Any]:
    """Write model.json, summary.json and report.html.

    Args:
        result: What `identify_dynamics` returned.
        folder: Where to write them. It is made if need be.
        overwrite: Whether to replace those of an earlier fit. A run folder's are never replaced.

    Returns:
        The content of summary.json.
    """
    verdict = fit_verdict(result)
    summary = {
        "outcome": "completed",
        "reason": "the model was fitted",
        "grade": verdict.grade,
        "folder": str(Path(folder)),
        "cycles": result.counts["total"],
        "usable_cycles": result.counts["usable"],
        **result.summary,
    }
    write_results(
        folder,
        summary,
        title=f"Dynamic model of {', '.join(result.summary['outputs'])}",
        verdict=verdict,
        sections=sections(result),
        files={"model.json": partial(result.model.save, overwrite=overwrite)},
        overwrite=overwrite,
    )
    return summary


def sections(result: Identification, cycles: Ints | None = None) -> list[Section]:
    """Everything that follows the verdict. `cycles` are the numbers of the rows, if they are one run's."""
    return [
        _scores(result),
        *screening_sections(result.sources.findings),
        _traces(result, cycles),
        _records(result),
        _importance(result),
        _ranking(result),
        *result.choice.fitted.sections(),
        _horizon(result.test),
        _residuals(result.test),
        _responses(result.training),
        _input_space(result),
        _rows(result),
    ]


def _labels(signals: Sequence[Signal]) -> list[str]:
    return [label(signal.name, signal.unit) for signal in signals]


def _line(x: Any, y: Floats, name: str, **style: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y.astype(np.float32), name=name, **{"mode": "lines", **style})


def _scores(result: Identification) -> Section:
    model = result.model
    header = [
        "Output",
        "Free-run RMSE",
        "One-step RMSE",
        "Bias",
        "Noise floor",
        "Its own spread",
        "Delay (rows)",
    ]
    header += ["Mean 95% interval", "Rows inside it", "In each fifth, low to high", "Rows scored"]
    rows, by_level = [], result.test.coverage_by_level()
    for j, score in enumerate(result.summary["scores"].values()):
        errors = [score[key] for key in ("free_run_rmse", "one_step_rmse", "bias", "noise_floor", "spread")]
        low, high = model.intervals[j]
        fifths = " ".join(f"{share:.0%}" for share in by_level[j])
        interval = [f"{low:+.3g} to {high:+.3g}", f"{score['interval_coverage']:.1%}", fifths]
        rows.append([_labels(model.outputs)[j], *errors, model.delays[j], *interval, score["scored_rows"]])
    text = (
        f"A free run reads measured outputs only in a record's first {model.warmup} rows. The bias is its "
        "mean less the measurements'. The noise floor is the scatter while the inputs are held, which no "
        "free run can beat. The intervals follow the operating point, and were set before the test rows "
        "were seen."
    )
    return Section("Scores on the test rows", [text, Table(header, rows)])


def _records(result: Identification) -> Section:
    header = ["Record", "Part", "Rows", *_labels(result.model.outputs)]
    rows = [
        [record["record"], record["part"], record["rows"], *record["free_run_rmse"].values()]
        for record in result.summary["records"]
    ]
    text = "The free-run RMSE on each record. One that stands out may have been measured in another way."
    return Section("Scores for each record", [text, Table(header, rows)])


def _importance(result: Identification) -> Section:
    importance = result.summary["input_importance"]
    rows = [
        [name, *(f"{shares[name]:.0%}" for shares in importance.values())]
        for name in result.summary["inputs"]
    ]
    text = (
        "The share of each output's variance that an input has a part in, over all training rows. It is "
        "found by giving the model that input's course from other times. Shares can add up to more than 100% "
        "where inputs act together. Inputs that moved together in the data cannot be told apart."
    )
    return Section("Which input matters for which output", [text, Table(["Input", *importance], rows)])


def _traces(result: Identification, cycles: Ints | None) -> Section:
    test, model = result.test, result.model
    unit, x = row_axis(test, cycles)
    rows: list[list[object]] = []
    for rank, stretch in enumerate(worst_stretches(test), 1):
        numbers = (test.data.numbers if unit == "test row" else x)[stretch.rows]
        record = result.sources.record_names[test.data.record_numbers[stretch.rows.start]]
        outside = model.outside(test.data.inputs[stretch.rows]).mean()
        rows.append([rank, record, f"{numbers[0]:,} to {numbers[-1]:,}", *stretch.rmse, f"{outside:.0%}"])
    overall = [score["free_run_rmse"] for score in result.summary["scores"].values()]
    rows.append([None, "all test rows", "", *overall, f"{model.outside(test.data.inputs).mean():.0%}"])
    header = ["Stretch", "Record", "Cycles" if unit == "cycle" else "Rows"]
    header += [*(f"RMSE of {name}" for name in _labels(model.outputs)), "Outside the training range"]
    text = (
        "The stretches of the test rows in which the free run is furthest off. The figure begins at the "
        "worst, with the inputs under it. Drag to zoom, and double-click to see all test rows."
    )
    timeline = free_run_timeline(test, result.summary["input_importance"], cycles)
    return Section("Measured against predicted", [text, Table(header, rows), timeline])


def _ranking(result: Identification) -> Section:
    names, ranking = _labels(result.model.outputs), result.choice.ranking
    header = ["Model", *(f"RMSE of {name}" for name in names)]
    header += ["Stored numbers", "Multiply-adds a step", "µs a step", "Note"]
    chosen = {family for shares in result.choice.shares for family in shares}
    rows = []
    for entry in ranking:
        costs = entry.size, entry.multiply_adds, entry.microseconds_per_step
        note = "chosen" if entry.family in chosen else entry.problem
        rows.append([TITLES[entry.family], *(entry.rmse or [None] * len(names)), *costs, note])
    text = (
        "Free runs on validation blocks of the training rows. Each output takes the family, or blend of "
        "families, with the least error, where twice the cost must gain 0.3%. Those are retrained on all "
        "training rows before they see the test rows. "
        f"A step takes {result.summary['multiply_adds']:,} multiply-adds."
    )
    best = next(number for number, entry in enumerate(ranking) if entry.family in chosen)
    blends = [[name, blend(shares)] for name, shares in zip(names, result.choice.shares, strict=True)]
    tables = Table(header, rows, best), Table(["Output", "Made of"], blends)
    return Section("How the model was chosen", [text, *tables])


def _horizon(evaluation: Evaluation) -> Section:
    model, data = evaluation.model, evaluation.data
    records = [record.aligned(model.delays) for record in data.records(model.inputs, model.outputs)]
    gains = [signal.gain for signal in model.outputs]
    errors = diagnostics.error_by_horizon(model.form, records, model.warmup) / gains
    figures = []
    for name, curve, floor in zip(_labels(model.outputs), errors.T, evaluation.noise_floor(), strict=True):
        traces = [_line(np.arange(len(curve)) + 1, curve, "model")]
        if np.isfinite(floor):
            dashed = {"color": GRAY, "dash": "dash"}
            traces.append(_line([1, len(curve)], np.full(2, floor), "noise floor", line=dashed))
        figures.append(
            chart(
                name,
                "cycles ahead",
                "RMSE",
                traces,
                xaxis_type="log",
                xaxis_dtick=1,
                yaxis_rangemode="tozero",
            )
        )
    return Section("Error against horizon", ["How the error grows after the last measured output.", *figures])


def _residuals(evaluation: Evaluation) -> Section:
    figures = []
    for name, residuals in zip(_labels(evaluation.model.outputs), evaluation.residuals.T, strict=True):
        autocorrelation = diagnostics.correlation(residuals, residuals)[1:]
        lags = np.arange(len(autocorrelation)) + 1
        traces = [go.Bar(x=lags, y=autocorrelation, name="itself", marker_color=GRAY)]
        for signal, levels in zip(evaluation.model.inputs, evaluation.data.inputs.T, strict=True):
            traces.append(_line(None, diagnostics.correlation(residuals, levels), signal.name))
        confidence = 1.96 / np.sqrt(np.isfinite(residuals).sum())
        band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": -confidence, "y1": confidence}
        band |= {"fillcolor": RED, "opacity": 0.1}
        figures.append(chart(name, "lag (rows)", "correlation", traces, shapes=[band]))
    text = (
        "The one-step errors against their own past and against earlier inputs. Chance stays inside the "
        "shaded band. Correlation with an input is an effect that the model missed; with itself, a "
        "disturbance with memory."
    )
    return Section("Residual correlation", [text, *figures])


def _responses(evaluation: Evaluation) -> Section:
    model = evaluation.model
    levels = np.vstack([record.inputs for record in evaluation.data.records(model.inputs, model.outputs)])
    # A point that the engine really ran at: the mean itself may lie outside the data.
    nearest = ((levels - levels.mean(axis=0)) ** 2).sum(axis=1).argmin()
    point = evaluation.data.inputs[evaluation.data.has_inputs][nearest]
    responses = model.step_responses(point)
    figures = step_charts(model.inputs, model.outputs, responses)
    rows = []
    for signal, level, response in zip(model.inputs, point, responses, strict=True):
        step = STEP_SHARE * (signal.maximum - signal.minimum)
        rows.append([label(signal.name, signal.unit), level, step, *(response[-1] / (step or np.nan))])
    header = ["Input", "Operating point", "Step", *(f"Gain on {name}" for name in _labels(model.outputs))]
    text = (
        "Each input steps up by a tenth of its training range, from the training point nearest the middle. "
        f"A gain is the change after {STEP_CYCLES} cycles, per unit of the input."
    )
    return Section("Step responses and gains", [text, *figures, Table(header, rows)])


def _input_space(result: Identification) -> Section:
    model, evaluation = result.model, result.test
    errors = evaluation.aligned_errors()
    figures = []
    for name, output_errors in zip(_labels(model.outputs), errors.T, strict=True):
        scored = np.isfinite(output_errors) & evaluation.data.has_inputs
        traces = []
        for signal, levels in zip(model.inputs, evaluation.data.inputs[scored].T, strict=True):
            if signal.gain:
                mean_levels, rmse = diagnostics.error_by_level(levels, output_errors[scored])
                share = 100 * (mean_levels - signal.minimum) / (signal.maximum - signal.minimum)
                traces.append(_line(share, rmse, signal.name, mode="lines+markers"))
        figures.append(
            chart(name, "% of the input's training range", "free-run RMSE", traces, yaxis_rangemode="tozero")
        )
    weak = {entry["name"]: entry["reason"] for entry in result.summary["weak_inputs"]}
    rows = []
    for name, signal in zip(_labels(model.inputs), model.inputs, strict=True):
        excitation = f"no: {weak[signal.name]}" if signal.name in weak else "yes"
        rows.append([name, signal.minimum, signal.mean, signal.maximum, excitation])
    table = Table(["Input", "Lowest", "Mean", "Highest", "Moved on its own"], rows)
    return Section("Error against input level", ["Each point is a tenth of the test rows.", *figures, table])


def _rows(result: Identification) -> Section:
    header = ["Part", "Rows", "Usable", "Left out", "With an empty output", "With an empty input"]
    header += ["Gaps", "Records"]
    rows = [
        ["Training", *result.training.data.counts().values()],
        ["Test", *result.test.data.counts().values()],
    ]
    text = "A free run goes on through rows that are left out or lack an output, and starts anew after a gap."
    return Section("Rows in the fit", [text, Table(header, rows)])
