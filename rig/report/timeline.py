"""Figures of a run over its cycles: set values, combustion against its limits, and every incident."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Ints
from hcci.base.pages.charts import BLUE, GRAY, GREEN, ORANGE, PURPLE, RED, SKY, chart, label, thinned
from hcci.data.limits import Interval
from hcci.rig.config.limits import combustion_limits
from hcci.rig.report.run_summary import RunSummary

CYLINDERS = BLUE, SKY, PURPLE, GRAY
STRIP_PIXELS = 125
MOST_MARKERS = 1500
"""A browser draws each marker apart. Beyond this many, misfires show only in their own lane."""


def timeline(found: RunSummary, title: str, rows: slice) -> go.Figure:
    """A strip for each signal over some rows, under lanes for misfires, skips and cycles left out."""
    config, table = found.config, found.run.cycles[rows]
    cycles, misfired = table["cycle"].to_numpy(np.int32), found.misfired[rows]
    skips = np.array([event["cycle"] for event in found.events("skip")], np.int32)
    span = [int(cycles[0]), int(cycles[-1]) + 1]
    lanes = {
        "left out": (cycles[~found.usable[rows]], GRAY),
        "skips": (skips[(skips >= cycles[0]) & (skips <= cycles[-1])], ORANGE),
        "misfires": (cycles[misfired], RED),
    }
    traces = [
        _lane(name, marked, span, color, at) for at, (name, (marked, color)) in enumerate(lanes.items())
    ]
    counts = [f"{name}: {len(marked):,}" for name, (marked, _) in lanes.items()]
    axes: list[dict[str, Any]] = [
        {"tickvals": [0.4, 1.4, 2.4], "ticktext": counts, "range": [-0.1, 3], "showgrid": False}
    ]
    limits, shapes, titles = combustion_limits(config), [], []
    for name in (*limits, *config.actuators):
        axes.append({})
        axis = f"y{len(axes)}"
        corner = {"xref": "paper", "x": 0, "yref": f"{axis} domain", "y": 1, "yanchor": "bottom"}
        titles.append({"text": label(name, config.units[name]), "showarrow": False, **corner})
        columns = list(config.sources(name)) if name in limits else [name]
        colors = CYLINDERS if len(columns) > 1 else [BLUE if name in limits else GREEN]
        for number, column in enumerate(columns):
            values = table[column].to_numpy(np.float32)
            shown = thinned(values, 6000 // len(columns))
            line = {
                "width": 1,
                "color": colors[number % len(colors)],
                "shape": "linear" if name in limits else "hv",
            }
            traces.append(
                go.Scatter(x=cycles[shown], y=values[shown], name=column, yaxis=axis, line=line, mode="lines")
            )
            if name in config.cleaning.misfire and 0 < misfired.sum() * len(columns) <= MOST_MARKERS:
                marks = {"mode": "markers", "marker": {"color": RED, "size": 5}, "name": "misfire"}
                traces.append(go.Scatter(x=cycles[misfired], y=values[misfired], yaxis=axis, **marks))
        for limit in limits.get(name, Interval()).ends:
            if limit is not None:
                ends = {"xref": "paper", "x0": 0, "x1": 1, "yref": axis, "y0": limit, "y1": limit}
                shapes.append({"type": "line", "line": {"color": RED, "width": 1, "dash": "dash"}, **ends})
    if len(survey := cycles[found.surveying[rows]]):
        ends = {"x0": int(survey[0]), "x1": int(survey[-1]), "yref": "paper", "y0": 0, "y1": 1}
        text = {"text": "survey", "textposition": "top left", "yanchor": "bottom"}
        shapes.append({"fillcolor": "#f1f3f5", "line_width": 0, "layer": "below", "label": text, **ends})

    height = STRIP_PIXELS * len(axes) + 100
    figure = chart(
        title, "cycle", "", traces, height=height, showlegend=False, shapes=shapes, annotations=titles
    )
    for number, options in enumerate(axes):
        domain = [1 - (number + 0.78) / len(axes), 1 - number / len(axes)]
        figure.update_layout({f"yaxis{number + 1}": {"domain": domain, **options}})
    return figure.update_xaxes(anchor=f"y{len(axes)}", range=span, tickformat=",d")


def _lane(name: str, cycles: Ints, span: list[int], color: str, at: int) -> go.Scatter:
    """One outline with a tooth for each row of marked cycles: quick to draw, and exact at any zoom."""
    cycles = np.unique(cycles)
    starts = cycles[np.diff(cycles, prepend=-2) > 1]
    ends = cycles[np.diff(cycles, append=cycles.max(initial=0) + 2) > 1] + 1
    x = np.r_[span[0], np.column_stack([starts, starts, ends, ends]).ravel(), span[1]].astype(np.int32)
    y = (at + np.r_[0, np.tile([0, 0.8, 0.8, 0], len(starts)), 0]).astype(np.float32)
    style = {"mode": "lines", "line": {"color": color, "width": 1}, "hoverinfo": "x+name"}
    return go.Scatter(x=x, y=y, name=name, **style)
