"""The report of a steady-state fit."""

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats
from hcci.base.pages.charts import BLUE, GRAY, RED, chart, label
from hcci.base.pages.page import Section, Table
from hcci.base.result_folder import write_results
from hcci.data.signals import Signal, scaled
from hcci.identify.data_hull import DataRegion
from hcci.identify.screening.report import screening_sections
from hcci.identify.steady.fitting import MapFit, OutputFit
from hcci.identify.steady.model import OutputMap, SteadyModel
from hcci.identify.steady.selection import SPREAD
from hcci.identify.steady.summary_text import describe_blend, verdict

AXIS_POINTS = 41
MAX_SURFACES = 12  # browsers keep about 16 WebGL figures at a time
MAX_SLICES = 8


def write_map(result: MapFit, folder: str | os.PathLike[str], *, overwrite: bool = False) -> dict[str, Any]:
    """Write model.json, summary.json and report.html, as `hcci map` does.

    Args:
        result: What `identify_map` gave.
        folder: Where to write. It is made if need be.
        overwrite: Replace these files if they are there.

    Returns:
        The content of summary.json.
    """
    summary = {
        "outcome": "completed",
        "reason": "the map was fitted",
        "folder": str(Path(folder)),
        **result.summary,
    }
    write_results(
        folder,
        summary,
        title=f"Steady-state map of {', '.join(summary['outputs'])}",
        verdict=verdict(result),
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
    surfaces = MAX_SURFACES // len(model.outputs)
    for column, (signal, fit) in enumerate(zip(model.outputs, result.outputs, strict=True)):
        pictures = _map_charts(model, column, result.points.training.outputs[:, column], region, surfaces)
        found += [
            Section(f"{signal.name}: ranking and errors", [*_ranking(fit), *_errors(result, signal, fit)]),
            Section(f"{signal.name}: the map", pictures),
        ]
    ranges = [(s.name, s.unit, s.minimum, s.mean, s.maximum) for s in (*model.inputs, *model.conditions)]
    return [
        *screening_sections(result.points.sources.findings),
        *found,
        Section("Where it holds", [Table(("signal", "unit", "lowest", "mean", "highest"), ranges)]),
    ]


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


def _errors(result: MapFit, signal: Signal, fit: OutputFit) -> list[str | Table | go.Figure]:
    name = label(signal.name, signal.unit)
    errors = fit.measured - fit.predicted
    suspected = np.isin(fit.rows, [outlier["row"] for outlier in fit.outliers]) & (result.points.test is None)

    def dots(x: Floats, y: Floats) -> go.Scatter:
        marker = {"color": np.where(suspected, RED, BLUE).tolist(), "size": 5, "opacity": 0.7}
        return go.Scatter(x=x, y=y, mode="markers", marker=marker, text=[f"row {row}" for row in fit.rows])

    ends = [signal.minimum, signal.maximum]
    diagonal = go.Scatter(x=ends, y=ends, mode="lines", line={"color": GRAY, "width": 1})
    held = "Test points" if result.tested else "Held-out points"
    figures = [
        (
            f"{held}: measured against predicted",
            "predicted",
            name,
            [diagonal, dots(fit.predicted, fit.measured)],
        ),
        ("Residuals by level", "predicted", "measured − predicted", [dots(fit.predicted, errors)]),
        ("Residuals by row", "row", "measured − predicted", [dots(fit.rows.astype(float), errors)]),
    ]
    blocks: list[str | Table | go.Figure] = [chart(*figure, showlegend=False) for figure in figures]
    if fit.outliers:
        rows = [(str(outlier["row"]), outlier["measured"], outlier["expected"]) for outlier in fit.outliers]
        blocks += ["Suspected outliers:", Table(("row", "measured", "the other points predict"), rows)]
    return blocks


def _map_charts(
    model: SteadyModel, column: int, measured: Floats, region: DataRegion, surfaces: int
) -> list[str | Table | go.Figure]:
    """Surfaces and slices through the most central point, over the inputs that matter most."""
    output = model.maps[column]
    name = label(model.outputs[column].name, model.outputs[column].unit)
    u = scaled(model.points, model.inputs)
    center = model.points[np.square(u - np.median(u, axis=0)).sum(axis=1).argmin()]
    moving = [j for j, signal in enumerate(model.inputs) if signal.gain]
    order = sorted(moving, key=lambda j: -_permutation_importance(output, model.points, j))
    pairs = [(order[0], other) for other in order[1:3]][:surfaces]
    at = ", ".join(f"{s.name} {value:.4g}" for s, value in zip(model.inputs, center, strict=True))
    blocks: list[str | Table | go.Figure] = []
    if pairs:
        blocks.append(
            f"The other inputs are held at a central point ({at}), and a surface ends where the data does. "
            "Each measured point is moved to those held values along the map, so that it keeps its residual."
        )
        blocks += [_surface(model, output, name, measured, region, center, pair) for pair in pairs]
    blocks.append(
        "Slices through that point, with two standard errors of the map. Dotted where there is no data."
    )
    return blocks + [_slice(model, output, name, region, center, j) for j in order[:MAX_SLICES]]


def _permutation_importance(output: OutputMap, points: Floats, j: int) -> float:
    some = points[:: math.ceil(len(points) / 200)]
    shuffled = some.copy()
    shuffled[:, j] = np.random.default_rng(0).permutation(some[:, j])
    return float(np.std(output(shuffled) - output(some)))


def _axis(signal: Signal) -> Floats:
    return np.linspace(signal.minimum, signal.maximum, AXIS_POINTS)


def _surface(
    model: SteadyModel,
    output: OutputMap,
    name: str,
    measured: Floats,
    region: DataRegion,
    center: Floats,
    pair: tuple[int, int],
) -> go.Figure:
    first, second = (model.inputs[j] for j in pair)
    mesh = np.tile(center, (AXIS_POINTS**2, 1))
    mesh[:, pair] = np.reshape(np.meshgrid(_axis(first), _axis(second)), (2, -1)).T
    heights = np.where(region.excess(mesh) <= 0, output(mesh), np.nan).reshape(AXIS_POINTS, AXIS_POINTS)
    moved = np.tile(center, (len(measured), 1))
    moved[:, pair] = model.points[:, pair]
    levels = measured - output(model.points) + output(moved)
    x, y = model.points[:, pair].T
    traces = [
        go.Surface(x=_axis(first), y=_axis(second), z=heights, colorscale="Viridis", showscale=False),
        go.Scatter3d(x=x, y=y, z=levels, mode="markers", marker={"size": 1.8, "color": RED}, name="measured"),
    ]
    titles = label(first.name, first.unit), label(second.name, second.unit), name
    scene: dict[str, Any] = {
        f"{axis}axis_title_text": title for axis, title in zip("xyz", titles, strict=True)
    }
    scene |= {
        "aspectmode": "cube",
        "camera": {"eye": {"x": -1.5, "y": -1.5, "z": 0.7}, "center": {"z": -0.2}},
    }
    margin = {"l": 0, "r": 0, "t": 25, "b": 0}
    return chart(
        f"Over {first.name} and {second.name}", "", "", traces, scene=scene, margin=margin, font_size=10
    )


def _slice(
    model: SteadyModel, output: OutputMap, name: str, region: DataRegion, center: Floats, j: int
) -> go.Figure:
    signal = model.inputs[j]
    x = _axis(signal)
    line = np.tile(center, (AXIS_POINTS, 1))
    line[:, j] = x
    y, deviation = output.with_deviation(line)
    band = np.append(y + 2 * deviation, (y - 2 * deviation)[::-1])
    traces = [
        go.Scatter(x=np.append(x, x[::-1]), y=band, mode="none", fill="toself", fillcolor=BLUE, opacity=0.2),
        go.Scatter(x=x, y=y, mode="lines", line={"color": BLUE, "dash": "dot", "width": 1}),
        go.Scatter(x=x, y=np.where(region.excess(line) <= 0, y, np.nan), mode="lines", line_color=BLUE),
    ]
    return chart(f"Along {signal.name}", label(signal.name, signal.unit), name, traces, showlegend=False)
