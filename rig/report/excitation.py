"""The excitation's sections of a run's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Ints
from hcci.base.pages.charts import BLUE, RED, chart, label
from hcci.base.pages.page import Section, Table
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.coverage import Coverage
from hcci.rig.planners.excitation.coverage_grid import MIN_CELL_CYCLES, CoverageGrid
from hcci.rig.planners.excitation.drift import CONFIDENCE, MIN_RETURNS, drift_trends

MAX_ROWS = 2000
ACROSS = 4
"""Slices of the envelope in a row."""


def report_sections(run: RunFolder, config: Config) -> list[Section]:
    """Those of coverage, passed-over steps, noise and drift, and sufficiency for which the run has data."""
    if (found := Coverage.of(run, config)) is None:
        return []
    parts = (
        (_coverage, True),
        (_passed_over, found.passed_over),
        (_noise_and_drift, found.references),
        (_sufficiency, found.checks),
    )
    return [section(found, config) for section, has_data in parts if has_data]


def _actuators(config: Config) -> list[str]:
    return [label(name, actuator.unit) for name, actuator in config.actuators.items()]


def _cells(grid: CoverageGrid, events: Sequence[Mapping[str, Any]]) -> Ints:
    levels = np.reshape([list(event["levels"].values()) for event in events], (-1, len(grid.names)))
    return grid.cell(grid.box.to_unit(levels))


def _coverage(found: Coverage, config: Config) -> Section:
    grid, missed = found.grid, found.missed
    cells = int(grid.inside.sum())
    blocks: list[str | Table | go.Figure] = [
        f"Each actuator's range is cut into {grid.divisions} parts. Of the {cells} cells whose center "
        f"lies in the envelope, {cells - len(missed)} have at least {MIN_CELL_CYCLES} usable cycles. The mean "
        f"step was {found.mean_step:.2f}, with each actuator's range counted as 1.",
        _slices(found, config),
    ]
    if len(missed):
        tried = grid.visits(found.steps)
        cells_of = _cells(grid, found.passed_over).tolist()
        reasons = (f"passed over: {event['reason']}" for event in found.passed_over)
        refusals = dict(zip(cells_of, reasons, strict=True))
        rows = [
            (
                *grid.levels(grid.centers[cell]),
                int(found.visits[cell]),
                "its steps were cut short"
                if tried[cell]
                else refusals.get(cell, "no step was planned there"),
            )
            for cell in missed.tolist()
        ]
        blocks += [
            "The envelope was not reached in these cells, so a model knows them only from their neighbors:",
            Table([*_actuators(config), "usable cycles", "why"], rows),
        ]
    return Section("Coverage", blocks)


def _slices(found: Coverage, config: Config) -> go.Figure:
    """The last two actuators span each panel, and the others choose it."""
    grid, names = found.grid, _actuators(config)
    cells = np.flatnonzero(grid.inside)
    levels, visits = grid.levels(grid.centers[cells]), found.visits[cells]
    across = max(len(names) - 2, 0)
    x, y = levels[:, across], levels[:, -1] * (len(names) > 1)
    # With every row and column named, a panel with few cells draws them at the same size.
    ticks = grid.levels(np.unique(grid.centers)[:, None])
    xs, ys = ticks[:, across], ticks[:, -1] if len(names) > 1 else np.zeros(1)
    fixed, panel_of = np.unique(levels[:, :-2], axis=0, return_inverse=True)
    traces, titles = [], []
    axes: dict[str, dict[str, object]] = {}
    for panel, values in enumerate(fixed):
        suffix = str(panel + 1) if panel else ""
        place = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        here = panel_of.ravel() == panel
        z = np.full((len(ys), len(xs)), np.nan)
        z[np.searchsorted(ys, y[here]), np.searchsorted(xs, x[here])] = visits[here]
        traces.append(go.Heatmap(x=xs, y=ys, z=z, coloraxis="coloraxis", xgap=1, ygap=1, name="", **place))
        gap = here & (visits < MIN_CELL_CYCLES)
        marker = {"symbol": "x", "color": RED, "size": 9}
        traces.append(
            go.Scatter(
                x=x[gap],
                y=y[gap],
                mode="markers",
                marker=marker,
                name="not reached",
                showlegend=False,
                **place,
            )
        )
        text = ", ".join(f"{name} {value:.4g}" for name, value in zip(names, values, strict=False))
        titles.append(
            {
                "text": text,
                "xref": f"x{suffix} domain",
                "yref": f"y{suffix} domain",
                "x": 0.5,
                "y": 1,
                "yanchor": "bottom",
                "showarrow": False,
            }
        )
    rows = max(-(-len(fixed) // ACROSS), 1)
    figure = chart(
        "Usable cycles in each cell of the envelope; a cross marks too few",
        "",
        "",
        traces,
        grid={"rows": rows, "columns": ACROSS, "pattern": "independent", "ygap": 0.4, "xgap": 0.28},
        annotations=titles,
        coloraxis={
            "colorscale": [[0, "#e3f0f8"], [1, BLUE]],
            "cmin": 0,
            "cmax": float(np.quantile(np.r_[visits, MIN_CELL_CYCLES], 0.95)),
        },
        height=90 + 250 * rows,
    )
    limits = [(actuator.min, actuator.max) for actuator in config.actuators.values()]
    for panel in range(len(fixed)):
        suffix = str(panel + 1) if panel else ""
        axes[f"xaxis{suffix}"] = {"title_text": names[across], "range": limits[across]}
        axes[f"yaxis{suffix}"] = (
            {"title_text": names[-1], "range": limits[-1]} if len(names) > 1 else {"visible": False}
        )
    return figure.update_layout(axes)


def _passed_over(found: Coverage, config: Config) -> Section:
    grid, events = found.grid, found.passed_over
    covered = found.visits[_cells(grid, events)] >= MIN_CELL_CYCLES
    rows = [
        (
            event["cycle"],
            *event["levels"].values(),
            event["reason"],
            "by a stepping stone" if event["detour"] and reached else "by another step" if reached else "no",
        )
        for event, reached in zip(events[:MAX_ROWS], covered, strict=False)
    ]
    rest = f" The first {MAX_ROWS:,} are listed; events.jsonl has all." if len(events) > MAX_ROWS else ""
    text = (
        f"{len(events):,} times, the step that would have taught the most was not made, because the way "
        f"there was predicted to be unsafe. {covered.mean():.0%} of them led to a cell that was covered "
        f"all the same.{rest}"
    )
    return Section(
        "Steps passed over", [text, Table(["cycle", *_actuators(config), "reason", "cell covered"], rows)]
    )


def _noise_and_drift(found: Coverage, config: Config) -> Section:
    visits, steady = found.references, drift_trends(found.references)
    rows = [
        (
            label(name, config.units[name]),
            *(value.mean, value.noise, value.change, value.uncertainty),
            None if value.change is None else "yes" if value.drifts else "no",
        )
        for name, value in steady.items()
    ]
    figures = []
    for name in filter(steady.__contains__, config.model.outputs):
        at, means, noises = zip(
            *((v["at"], v["mean"][name], v["noise"][name]) for v in visits if name in v["mean"]), strict=True
        )
        trace = go.Scatter(
            x=at, y=means, error_y={"array": noises, "thickness": 1}, mode="lines+markers", name=name
        )
        figures.append(
            chart(
                f"{name} at the safe point, with its noise", "cycle", label(name, config.units[name]), [trace]
            )
        )
    text = (
        f"The safe point was measured {len(visits)} times. Noise is the standard deviation from cycle "
        "to cycle: no model that sees only the inputs can do better there. A change along the run counts as "
        f"drift if it is larger than both the noise and its own {CONFIDENCE:.1%} interval, which "
        f"takes {MIN_RETURNS} returns."
    )
    header = ["measurement", "mean", "noise", "change", "± interval", "drift"]
    return Section("Noise and drift", [text, Table(header, rows), *figures])


def _sufficiency(found: Coverage, config: Config) -> Section:
    checks, settings = found.checks, config.excitation
    cycles = [check["cycles"] for check in checks]
    coverage = go.Scatter(x=cycles, y=[100 * check["coverage"] for check in checks], name="coverage")
    gains = [None if check["gain"] is None else 100 * check["gain"] for check in checks]
    figures = [
        chart("Coverage", "cycles of excitation", "%", [coverage]),
        chart(
            "Validation error taken off by doubling the data",
            "cycles of excitation",
            "%",
            [go.Scatter(x=cycles, y=gains, name="gain")],
        ),
    ]
    for figure, enough in zip(figures, (settings.enough_coverage, settings.enough_gain), strict=True):
        figure.add_hline(100 * enough, line={"color": RED, "dash": "dot", "width": 1})
    first = next((check["cycles"] for check in checks if check["enough"]), None)
    text = (
        "During the run, a quick model was scored in a free run on each block of new cycles, beside one "
        f"fitted on half as much. The data is enough once coverage is {settings.enough_coverage:.0%} and "
        f"doubling takes less than {settings.enough_gain:.1%} off the error of every output. "
        + (f"That was first so after {first:,} cycles." if first else "That was never so in this run.")
    )
    return Section("Was the data enough?", [text, *figures])
