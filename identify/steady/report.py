"""The report of a steady-state fit."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from hcci.base.arrays import Floats
from hcci.base.pages.charts import label
from hcci.base.pages.page import Section, Table
from hcci.data.result_folder import write_results
from hcci.data.signals import Signal
from hcci.identify.screening.report import screening_sections
from hcci.identify.steady.charts import MapCharts
from hcci.identify.steady.fitting import MapFit, OutputFit
from hcci.identify.steady.selection import SPREAD
from hcci.identify.steady.summary_text import describe_blend, verdict

MAX_SURFACES = 12  # browsers keep about 16 WebGL figures at a time


def write_map(result: MapFit, folder: str | os.PathLike[str], *, overwrite: bool = False) -> dict[str, Any]:
    """Write model.json, summary.json and report.html, as `hcci map` does.

    Args:
        result: What `identify_map` gave.
        folder: Where to write. It is made if need be.
        overwrite: Replace these files if they are there.

    Returns:
        The content of summary.json.
    """
    answer = verdict(result)
    summary = {
        "outcome": "completed",
        "reason": "the map was fitted",
        "grade": answer.grade,
        "folder": str(Path(folder)),
        **result.summary,
    }
    write_results(
        folder,
        summary,
        title=f"Steady-state map of {', '.join(summary['outputs'])}",
        verdict=answer,
        sections=sections(result),
        files={"model.json": partial(result.model.save, overwrite=overwrite)},
        overwrite=overwrite,
    )
    return summary


def sections(result: MapFit) -> list[Section]:
    """For each output: the ranking, the errors, and the map's shape."""
    model = result.model
    found = []
    region = model.data_region()
    for column, (signal, fit) in enumerate(zip(model.outputs, result.outputs, strict=True)):
        charts = MapCharts(model.inputs, signal, fit.map, model.points, region)
        pictures = _shape(charts, result.points.training.outputs[:, column], column < MAX_SURFACES)
        errors = [*result.error_charts(column), *_outliers(model.inputs, signal, fit)]
        found += [
            Section(f"{signal.name}: ranking and errors", [*_ranking(fit), *errors]),
            Section(f"{signal.name}: the map", pictures),
        ]
    ranges = [(s.name, s.unit, s.minimum, s.mean, s.maximum) for s in (*model.inputs, *model.conditions)]
    return [
        *screening_sections(result.points.sources.findings),
        *found,
        Section("Where it holds", [Table(("signal", "unit", "lowest", "mean", "highest"), ranges)]),
    ]


def _shape(charts: MapCharts, measured: Floats, with_surface: bool) -> list[str | go.Figure]:
    inputs = charts.inputs
    at = ", ".join(f"{each.name} {value:.4g}" for each, value in zip(inputs, charts.center, strict=True))
    blocks: list[str | go.Figure] = [
        f"Each chart holds the inputs that it does not show at a central point: {at}."
    ]
    if charts.pairs:
        blocks += ["The contours end where the data does, and the dots are the measured points."]
        blocks += charts.contours()
    if charts.pairs and with_surface:
        blocks.append(charts.surface(measured))
    text = "The slices have a band of two standard errors of the map, and are dotted where there is no data."
    return [*blocks, text, *charts.slices()]


def _ranking(fit: OutputFit) -> list[str | Table]:
    ranking = fit.choice.ranking
    shares = {name: f"{share:.0%}" for name, share in fit.choice.shares.items()}
    if "test_nmse" in ranking[0]:
        rows = [(rank["family"], rank["nmse"], *rank["test_nmse"].values()) for rank in ranking]
        header = ("structure", "validation NMSE", *(f"test NMSE, {name}" for name in SPREAD))
        return [
            f"Ten runs of each structure. The validation points chose {describe_blend(fit)}.",
            Table(header, rows, 0),
        ]
    rows = [
        (
            rank["family"],
            rank.get("rmse"),
            rank.get("nmse"),
            shares.get(rank["family"], ""),
            rank.get("left_out", ""),
        )
        for rank in ranking
    ]
    any_left_out = any("left_out" in rank for rank in ranking)
    header = ("family", "RMSE", "NMSE", "share in the map", "left out because" if any_left_out else "")
    text = (
        "By cross-validation on the training points. NMSE is the RMSE over the output's standard deviation."
    )
    return [text, Table(header, rows, 0)]


def _outliers(inputs: Sequence[Signal], signal: Signal, fit: OutputFit) -> list[str | Table]:
    rows = [
        (str(outlier["row"]), *outlier["inputs"].values(), outlier["measured"], outlier["expected"])
        for outlier in fit.outliers
    ]
    labels = [label(each.name, each.unit) for each in (*inputs, signal)]
    header = ("row", *labels[:-1], f"{labels[-1]}, measured", "the other points predict")
    text = "These points are suspected outliers. Rows are counted from 0."
    return [text, Table(header, rows)] if rows else []
