"""The excitation's sections of a run's report."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Ints
from hcci.base.pages.charts import BLUE, RED, chart, label
from hcci.base.pages.page import Section, Table
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.coverage import Coverage, describe_sufficiency
from hcci.rig.planners.excitation.coverage_grid import MIN_CELL_CYCLES, CoverageGrid
from hcci.rig.planners.excitation.drift import CONFIDENCE, MIN_RETURNS, drift_trends

MAX_ROWS = 2000
PANELS_PER_ROW = 4


def report_sections(run: RunFolder, config: Config) -> list[Section]:
    """The sections on coverage, passed-over steps, drift and convergence, if the run has their data."""
    coverage = Coverage.of(run, config)
    if coverage is None:
        return []
    sections = [_coverage(coverage, config)]
    if coverage.passed_over:
        sections.append(_passed_over(coverage, config))
    if coverage.references:
        sections.append(_noise_and_drift(coverage, config))
    if coverage.checks:
        sections.append(_convergence(coverage, config))
    return sections


def _actuator_labels(config: Config) -> list[str]:
    return [label(name, actuator.unit) for name, actuator in config.actuators.items()]


def _cells(grid: CoverageGrid, events: Sequence[Mapping[str, Any]]) -> Ints:
    """[events, projections]"""
    levels = np.reshape([list(event["levels"].values()) for event in events], (-1, len(grid.region.names)))
    return grid.cells(grid.region.limits.to_unit(levels))


def _coverage(coverage: Coverage, config: Config) -> Section:
    grid, missed = coverage.grid, coverage.missed
    cells = int(grid.inside.sum())
    pairs = ", and each pair of actuators gives a grid" if len(grid.projections) > 1 else ""
    blocks: list[str | Table | go.Figure] = [
        f"Each actuator's range is cut into {grid.divisions} parts{pairs}. Of the {cells:,} cells "
        f"in the envelope, {cells - len(missed):,} have at least {MIN_CELL_CYCLES} usable cycles. "
        f"The mean step was {coverage.mean_step:.2f}, with each actuator's range counted as 1.",
        _panels(coverage, config),
    ]
    if len(missed):
        tried = grid.visits(coverage.steps)
        reasons: dict[int, str] = {}
        for its_cells, event in zip(_cells(grid, coverage.passed_over), coverage.passed_over, strict=True):
            reasons |= dict.fromkeys(its_cells.tolist(), f"passed over: {event['reason']}")
        rows = []
        for cell, center in zip(missed.tolist(), grid.region.levels(grid.centers(missed)), strict=True):
            why = (
                "its steps were cut short" if tried[cell] else reasons.get(cell, "no step was planned there")
            )
            levels = [None if math.isnan(level) else level for level in center]
            rows.append((*levels, int(coverage.visits[cell]), why))
        table = Table([*_actuator_labels(config), "usable cycles", "why"], rows)
        blocks += [
            "The envelope was not reached in these cells, so a model knows them only from their neighbors:",
            _by_pair(rows, list(config.actuators)) if pairs else table,
        ]
    return Section("Coverage", blocks)


def _by_pair(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> Table:
    """The cells that were not reached, counted by pair of actuators: they can be thousands."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for *levels, _, why in rows:
        pair = " and ".join(name for name, level in zip(names, levels, strict=True) if level is not None)
        reasons[pair][why.partition(":")[0]] += 1
    counted = [
        (pair, whys.total(), ", ".join(f"{why} ({count})" for why, count in whys.most_common()))
        for pair, whys in reasons.items()
    ]
    return Table(["actuators", "cells", "why"], counted)


def _panels(coverage: Coverage, config: Config) -> go.Figure:
    """A panel for each pair of actuators. With three, the last two span each and the first chooses it."""
    grid, names = coverage.grid, _actuator_labels(config)
    cells = np.flatnonzero(grid.inside)
    levels = grid.region.levels(grid.centers(cells))
    # With every row and column named, a panel with few cells draws them at the same size.
    ticks = grid.region.levels(
        grid.extent.from_unit((np.arange(grid.divisions)[:, None] + 0.5) / grid.divisions)
    )
    ends = grid.region.levels(np.array([grid.extent.low, grid.extent.high]))
    if len(names) == 3:
        panels = [(f"{names[0]} {x:.4g}", [1, 2], levels[:, 0] == x) for x in np.unique(levels[:, 0])]
    else:
        panels = [("", list(axes), np.isfinite(levels[:, axes]).all(axis=1)) for axes in grid.projections]

    traces, titles = [], []
    layout: dict[str, Any] = {}
    title_style = {"standoff": 4, "font": {"size": 12}}
    cross = {"mode": "markers", "marker": {"symbol": "x", "color": RED, "size": 7}, "showlegend": False}
    for panel, (title, axes, rows) in enumerate(panels):
        suffix = str(panel + 1) if panel else ""
        layout[f"yaxis{suffix}"] = {"visible": False}
        for letter, axis in zip("xy", axes, strict=False):
            layout[f"{letter}axis{suffix}"] = {
                "title": title_style | {"text": names[axis]},
                "range": ends[:, axis].tolist(),
            }
        on_panel = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        x, x_ticks = levels[rows, axes[0]], ticks[:, axes[0]]
        y, y_ticks = (levels[rows, axes[1]], ticks[:, axes[1]]) if len(axes) > 1 else (0 * x, np.zeros(1))
        visits = coverage.visits[cells[rows]]
        z = np.full((len(y_ticks), len(x_ticks)), np.nan)
        z[np.searchsorted(y_ticks, y), np.searchsorted(x_ticks, x)] = visits
        missed = visits < MIN_CELL_CYCLES
        traces += [
            go.Heatmap(x=x_ticks, y=y_ticks, z=z, coloraxis="coloraxis", xgap=1, ygap=1, name="", **on_panel),
            go.Scatter(x=x[missed], y=y[missed], name="not reached", **cross, **on_panel),
        ]
        above = {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "x": 0.5, "y": 1}
        titles.append({"text": title, "yanchor": "bottom", "showarrow": False, **above})

    height = max(math.ceil(len(panels) / PANELS_PER_ROW), 1)
    darkest = float(np.quantile(np.r_[coverage.visits[cells], MIN_CELL_CYCLES], 0.95))
    figure = chart(
        "Usable cycles in each cell of the envelope; a cross marks too few",
        "",
        "",
        traces,
        grid={"rows": height, "columns": PANELS_PER_ROW, "pattern": "independent", "ygap": 0.4, "xgap": 0.45},
        annotations=[title for title in titles if title["text"]],
        coloraxis={"colorscale": [[0, "#e3f0f8"], [1, BLUE]], "cmin": 0, "cmax": darkest},
        height=90 + 250 * height,
    )
    return figure.update_layout(layout)


def _passed_over(coverage: Coverage, config: Config) -> Section:
    grid, events = coverage.grid, coverage.passed_over
    covered = coverage.visits[_cells(grid, events)].min(axis=1) >= MIN_CELL_CYCLES
    rows = []
    for event, reached in zip(events[:MAX_ROWS], covered, strict=False):
        how = "by a stepping stone" if event["detour"] else "by another step"
        rows.append((event["cycle"], *event["levels"].values(), event["reason"], how if reached else "no"))
    rest = f" The first {MAX_ROWS:,} are listed; events.jsonl has all." if len(events) > MAX_ROWS else ""
    text = (
        f"{len(events):,} times, the step that would have taught the most was not made, because the way "
        f"there was predicted to be unsafe. {covered.mean():.0%} of them led to a cell that was covered "
        f"all the same.{rest}"
    )
    return Section(
        "Steps passed over",
        [text, Table(["cycle", *_actuator_labels(config), "reason", "cell covered"], rows)],
    )


def _noise_and_drift(coverage: Coverage, config: Config) -> Section:
    visits, trends = coverage.references, drift_trends(coverage.references)
    rows = []
    for name, trend in trends.items():
        drifts = "yes" if trend.drifts else "no"
        numbers = trend.mean, trend.noise, trend.change, trend.uncertainty
        rows.append((label(name, config.units[name]), *numbers, None if trend.change is None else drifts))
    figures = []
    for name in config.model.outputs:
        if name not in trends:
            continue
        measured = [visit for visit in visits if name in visit["mean"]]
        trace = go.Scatter(
            x=[visit["at"] for visit in measured],
            y=[visit["mean"][name] for visit in measured],
            error_y={"array": [visit["noise"][name] for visit in measured], "thickness": 1},
            mode="lines+markers",
            name=name,
        )
        title = f"{name} at the safe point, with its noise"
        figures.append(chart(title, "cycle", label(name, config.units[name]), [trace]))
    text = (
        f"The safe point was measured {len(visits)} times. Noise is the standard deviation from cycle "
        "to cycle: no model that sees only the inputs can do better there. A change along the run counts as "
        f"drift if it is larger than both the noise and its own {CONFIDENCE:.1%} interval, which "
        f"takes {MIN_RETURNS} returns."
    )
    header = ["measurement", "mean", "noise", "change", "± interval", "drift"]
    return Section("Noise and drift", [text, Table(header, rows), *figures])


def _convergence(coverage: Coverage, config: Config) -> Section:
    checks, settings = coverage.checks, config.excitation
    cycles = [check["cycles"] for check in checks]
    shares = [100 * check["coverage"] for check in checks]
    gains = [None if check["gain"] is None else 100 * check["gain"] for check in checks]
    figures = [
        chart("Coverage", "cycles of excitation", "%", [go.Scatter(x=cycles, y=shares, name="coverage")]),
        chart(
            "What twice the data would take off the error",
            "cycles of excitation",
            "%",
            [go.Scatter(x=cycles, y=gains, name="gain")],
        ),
    ]
    for figure, enough in zip(figures, (settings.enough_coverage, settings.enough_gain), strict=True):
        figure.add_hline(100 * enough, line={"color": RED, "dash": "dot", "width": 1})
    text = (
        "During the run, a quick model was cross-validated in a free run. The gap between its validation and "
        "training errors shows what more data would gain. The data is enough once coverage is "
        f"{settings.enough_coverage:.0%} and twice as much would take less than {settings.enough_gain:.1%} "
        "off the error of every output."
    )
    sufficiency = coverage.sufficiency(config)
    if sufficiency["enough"]:
        since = next((one for one in reversed(checks) if not one["enough"]), None)
        text += f" It last fell short after {since['cycles']:,} cycles." if since else ""
    return Section("Was the data enough?", [*describe_sufficiency(sufficiency), text, *figures])
