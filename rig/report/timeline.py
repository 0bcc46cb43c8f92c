"""Figures of a run over its cycles: set values, combustion against its limits, and every incident."""

import itertools

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Ints
from hcci.base.pages.charts import BLUE, GRAY, GREEN, ORANGE, PURPLE, RED, SKY, chart, label, thinned
from hcci.data.limits import Interval
from hcci.data.run_files import target_column
from hcci.rig.config.limits import combustion_limits
from hcci.rig.report.run_summary import CleanedRun

CYLINDER_COLORS = BLUE, SKY, PURPLE, GRAY
STRIP_PIXELS = 125
MAX_POINTS = 6000
"""In one strip, shared among its cylinders."""
MAX_MARKERS = 1500
"""A browser draws markers one by one. Beyond this many, misfires show only in their own lane."""


def timeline(run: CleanedRun, title: str, rows: slice) -> go.Figure:
    """A strip for each signal over some rows, under lanes for misfires, skips and cycles left out."""
    config = run.config
    cycles = run.folder.cycles["cycle"][rows].to_numpy(np.int32)
    span = [int(cycles[0]), int(cycles[-1]) + 1]
    skips = np.array([event["cycle"] for event in run.events("skip")], np.int32)
    lanes = [
        ("left out", cycles[~run.usable[rows]], GRAY),
        ("skips", skips[(skips >= cycles[0]) & (skips <= cycles[-1])], ORANGE),
        ("misfires", cycles[run.misfired[rows]], RED),
    ]
    traces = [_lane(name, marked, span, color, level) for level, (name, marked, color) in enumerate(lanes)]

    limits = combustion_limits(config)
    signals = list(dict.fromkeys([*run.tracked, *limits, *config.actuators]))
    shapes, titles = [], []
    for number, name in enumerate(signals, 2):  # the lanes have the first axis
        axis = f"y{number}"
        traces += _strip(run, name, rows, axis)
        corner = {"xref": "paper", "x": 0, "yref": f"{axis} domain", "y": 1, "yanchor": "bottom"}
        titles.append({"text": label(name, config.units[name]), "showarrow": False, **corner})
        for limit in limits.get(name, Interval()).ends:
            if limit is not None:
                ends = {"xref": "paper", "x0": 0, "x1": 1, "yref": axis, "y0": limit, "y1": limit}
                shapes.append({"type": "line", "line": {"color": RED, "width": 1, "dash": "dash"}, **ends})
    survey = cycles[run.surveying[rows]]
    if len(survey):
        ends = {"x0": int(survey[0]), "x1": int(survey[-1]), "yref": "paper", "y0": 0, "y1": 1}
        text = {"text": "survey", "textposition": "top left", "yanchor": "bottom"}
        shapes.append({"fillcolor": "#f1f3f5", "line_width": 0, "layer": "below", "label": text, **ends})

    strips = 1 + len(signals)
    height = STRIP_PIXELS * strips + 100
    figure = chart(
        title, "cycle", "", traces, height=height, showlegend=False, shapes=shapes, annotations=titles
    )
    for index in range(strips):
        domain = [1 - (index + 0.78) / strips, 1 - index / strips]
        figure.update_layout({f"yaxis{index + 1}": {"domain": domain}})
    counts = [f"{name}: {len(marked):,}" for name, marked, _ in lanes]
    figure.layout.yaxis.update(tickvals=[0.4, 1.4, 2.4], ticktext=counts, range=[-0.1, 3], showgrid=False)
    return figure.update_xaxes(anchor=f"y{strips}", range=span, tickformat=",d")


def _strip(run: CleanedRun, name: str, rows: slice, axis: str) -> list[go.Scatter]:
    """An actuator as a staircase, or a measurement as a line for each cylinder with its misfires marked."""
    table = run.folder.cycles[rows]
    cycles = table["cycle"].to_numpy(np.int32)
    misfired = run.misfired[rows]
    if name in run.config.actuators:
        columns, colors, shape = [name], [GREEN], "hv"
    else:
        columns, colors, shape = (
            list(run.config.sources(name) if name in run.config.measurements else [name]),
            list(CYLINDER_COLORS),
            "linear",
        )
    traces = []
    for column, color in zip(columns, itertools.cycle(colors)):
        values = table[column].to_numpy(np.float32)
        shown = thinned(values, MAX_POINTS // len(columns))
        line = {"width": 1, "color": color, "shape": shape}
        traces.append(
            go.Scatter(x=cycles[shown], y=values[shown], name=column, yaxis=axis, line=line, mode="lines")
        )
        if name in run.config.cleaning.misfire and 0 < misfired.sum() * len(columns) <= MAX_MARKERS:
            style = {"mode": "markers", "marker": {"color": RED, "size": 5}, "name": "misfire"}
            traces.append(go.Scatter(x=cycles[misfired], y=values[misfired], yaxis=axis, **style))
    if name in run.tracked:
        targets = table[target_column(name)].to_numpy(np.float32)
        shown = thinned(targets, MAX_POINTS)
        style = {"mode": "lines", "line": {"width": 1.5, "color": ORANGE, "shape": "hv"}, "name": "target"}
        traces.append(go.Scatter(x=cycles[shown], y=targets[shown], yaxis=axis, **style))
    return traces


def _lane(name: str, cycles: Ints, span: list[int], color: str, level: int) -> go.Scatter:
    """One line with a pulse for each stretch of marked cycles: quick to draw, and exact at any zoom."""
    cycles = np.unique(cycles)
    starts = np.setdiff1d(cycles, cycles + 1)
    ends = np.setdiff1d(cycles + 1, cycles)
    x = np.r_[span[0], np.column_stack([starts, starts, ends, ends]).ravel(), span[1]].astype(np.int32)
    y = (level + np.r_[0, np.tile([0, 0.8, 0.8, 0], len(starts)), 0]).astype(np.float32)
    return go.Scatter(
        x=x, y=y, name=name, mode="lines", line={"color": color, "width": 1}, hoverinfo="x+name"
    )
